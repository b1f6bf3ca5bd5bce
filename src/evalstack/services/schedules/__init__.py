"""Runs that recur on a schedule."""
