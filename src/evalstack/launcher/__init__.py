"""Resident processes that have done a program's imports, and fork it on request.

Every command loads `client`, `identity` and `messages` first, so those three import only what Python starts quickly.
"""
