"""The user's own Python, and installed plugins, as metrics and targets."""
