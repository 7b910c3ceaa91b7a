"""Linear algebra and noise, with no knowledge of circuits."""
