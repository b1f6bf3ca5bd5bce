"""Comparing the words of many texts at once, in arrays. NumPy is imported only when a metric scores."""
