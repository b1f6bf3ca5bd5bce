"""`tune`: candidates are set against the present judge on people's labels."""
