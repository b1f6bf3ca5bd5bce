"""Seals, which show whether a record has changed since it was stored.

A row has a fingerprint, a part lists the fingerprints of some rows, and a seal is the hash of its parts and of the
seal before it.
"""
