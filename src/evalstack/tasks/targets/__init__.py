"""Systems under test: a model with a prompt, an HTTP service, a Python function."""
