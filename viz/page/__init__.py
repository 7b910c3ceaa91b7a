"""The markup, styles and script of the replay page."""
