"""How one request gets to a model or a service, and its reply back."""
