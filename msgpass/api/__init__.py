"""The calls that users make. Each checks its arguments and hands over to the layers before it."""
