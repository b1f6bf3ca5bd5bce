"""The SQL store: versions, runs, cases, outputs, calls and scores."""
