"""Checks of one part of a spec against the rest of it."""
