"""What the calls return: NumPy arrays by name, with no engine inside."""
