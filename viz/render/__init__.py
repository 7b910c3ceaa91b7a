"""From diagrams to files."""
