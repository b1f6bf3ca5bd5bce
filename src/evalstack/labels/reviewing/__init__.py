"""People at work on a queue: how far they are, what the judge was sent, and sheets out and back."""
