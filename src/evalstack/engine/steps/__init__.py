"""The work of one step: what is left to do, what can be reused, and where results go."""
