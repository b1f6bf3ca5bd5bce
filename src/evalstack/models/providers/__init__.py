"""What is particular to each provider: its addresses and keys, its errors, and how its models differ."""
