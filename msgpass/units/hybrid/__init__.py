"""Units that join a categorical state to continuous ones."""
