"""Writing a spec and looking at it before it is run. Nothing here writes to the store."""
