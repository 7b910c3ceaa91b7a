"""The ideal observer: exact Gaussian inference on the same circuits."""

__all__: list[str] = []
