"""Models: the gateway to providers, through LiteLLM, and models that run on this machine."""
