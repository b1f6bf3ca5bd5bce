"""Runs, and the cases, outputs and scores of each."""
