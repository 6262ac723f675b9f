"""Softmax, whose k outputs make one problem. x has a column for each class."""
