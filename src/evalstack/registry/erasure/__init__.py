"""Removing one person from the store: finding her cases, planning what goes, and carrying that out."""
