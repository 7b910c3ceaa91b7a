"""Views: functions from a circuit's graph to diagrams."""
