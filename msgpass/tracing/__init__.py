"""Exact derivatives of functions that users write in plain NumPy."""
