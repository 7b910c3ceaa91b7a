"""msgpass beside its peers. Run with `make bench`, or `python -m benchmarks [SUITE ...]`."""
