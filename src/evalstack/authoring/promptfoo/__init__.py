"""A promptfoo configuration as a spec. What cannot be carried over is listed, never dropped in silence."""
