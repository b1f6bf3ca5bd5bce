"""The built-in metrics, one module a family."""
