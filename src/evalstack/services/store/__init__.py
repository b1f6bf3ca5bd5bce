"""Auditing what the store holds, and looking after it."""
