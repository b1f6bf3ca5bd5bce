"""Columns that a spec reads as numbers."""
