"""Algorithms that read a circuit as a generative model. Each accounts for all of it, or refuses."""
