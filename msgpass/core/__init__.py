"""The terms in which everything else is written: errors, checks, ports, the unit protocol and the schedule."""
