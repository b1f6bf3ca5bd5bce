"""The pages of results: specs, runs, cases, scores and comparisons."""
