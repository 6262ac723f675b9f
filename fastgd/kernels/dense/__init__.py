"""Loops over dense rows."""
