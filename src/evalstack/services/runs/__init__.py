"""Making runs, and reading, exporting and comparing them."""
