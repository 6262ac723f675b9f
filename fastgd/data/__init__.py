"""Where rows live, and how a function of a block of them is mapped and merged."""
