"""What is done with a run's failures: grouping them, and keeping them as cases."""
