"""Units that carry a value and its time derivatives."""
