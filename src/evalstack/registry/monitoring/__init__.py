"""What recurring runs remember: their flows and the windows that they have read."""
