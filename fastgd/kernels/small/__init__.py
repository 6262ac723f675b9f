"""The whole fit of a small dense problem in compiled code. Vectors run across the rows."""
