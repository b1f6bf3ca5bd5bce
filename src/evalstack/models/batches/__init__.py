"""Requests that wait in providers' batches, at a lower price. Callers of the gateway see only a slow reply."""
