"""Metrics and targets: cases in, results out."""
