"""A metric's failing cases, grouped into kinds."""
