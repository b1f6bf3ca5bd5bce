"""What a user's code reads beside its case, which decides whether its scores may be reused."""
