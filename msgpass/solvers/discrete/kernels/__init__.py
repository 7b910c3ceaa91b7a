"""What each sweep changes in the units' rules. A kernel is a tuple of `Variant` classes."""
