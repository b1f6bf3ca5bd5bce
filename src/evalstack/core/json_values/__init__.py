"""Values as JSON: writing and reading them, paths into them, and those that a cell holds as text."""
