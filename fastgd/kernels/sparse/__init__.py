"""Loops over CSR rows."""
