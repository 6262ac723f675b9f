"""Methods that use the special form of one kind of problem."""
