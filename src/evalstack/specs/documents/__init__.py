"""A spec as it is given and as it is stored, apart from what it means."""
