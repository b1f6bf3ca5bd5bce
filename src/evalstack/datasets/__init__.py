"""Readers: files and queries in, cases out."""
