"""Calls to models, and the batches in which they wait."""
