"""From a checked stack to a plan of versioned steps."""
