"""What `Flow` does where no gain is stated: each state unit takes its gain from the model's own uncertainty."""
