"""Values learned from whole records: the optimiser, Laplace's approximation and model reduction."""
