"""The ideal observer: exact Gaussian inference on the same circuits."""
