"""The commands. Each parses its arguments, calls a service and hands the result to a view."""
