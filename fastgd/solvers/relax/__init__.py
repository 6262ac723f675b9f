"""Easier problems whose minimum bounds the real one, and often is the real one."""
