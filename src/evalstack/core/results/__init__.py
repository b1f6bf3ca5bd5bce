"""What the work of a run gives: scores, calls, batches and progress, and how each is to be read."""
