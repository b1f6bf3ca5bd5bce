"""Each provider's batch API, behind one interface. These modules run in LiteLLM's process."""
