"""Whole fits, and what they return."""
