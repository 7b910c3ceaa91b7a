"""Runs a circuit's schedule in JAX. Nothing here knows any kind of unit."""
