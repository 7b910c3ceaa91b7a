"""Units that carry one number for each value of a discrete variable."""
