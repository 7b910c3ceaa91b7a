"""The msgpass command."""
