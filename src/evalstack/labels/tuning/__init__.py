"""What `tune` learns from labels, and how it decides between judges. Nothing here runs a judge."""
