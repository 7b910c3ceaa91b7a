"""Online learning of parameters and log precisions. A rule is given one of these learners."""
