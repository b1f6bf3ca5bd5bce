"""What stored scores amount to: summaries, gates, comparisons and audits."""
