"""Rows from each kind of file, from traces and from queries."""
