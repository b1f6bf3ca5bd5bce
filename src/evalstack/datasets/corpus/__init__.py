"""The documents that cases are written from, as passages."""
