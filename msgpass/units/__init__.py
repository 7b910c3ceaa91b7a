"""The kinds of unit, one to a file."""
