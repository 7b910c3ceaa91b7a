"""Online learning of parameters and log precisions, with no rate to tune."""
