"""Rules: how summed messages move continuous beliefs over one sample."""
