"""Cases written by a model from documents: which passages, what is asked, and what is kept."""
