"""Knowing secrets, and keeping them out of what is stored, shown or sent on."""
