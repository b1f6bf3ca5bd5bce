"""The local judge's work: answers against references, and sentences against sources."""
