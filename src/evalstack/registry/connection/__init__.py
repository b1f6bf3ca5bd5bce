"""Finding, opening and locking the store."""
