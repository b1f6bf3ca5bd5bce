"""The user's files: reading them, hashing them, and the YAML and CSV in them."""
