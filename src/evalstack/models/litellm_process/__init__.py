"""What runs in LiteLLM's own process. Nothing else imports it."""
