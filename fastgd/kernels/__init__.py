"""Compiled loops that trust their arguments."""
