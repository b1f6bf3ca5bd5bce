# A provider's model, shared by name. It reads OPENAI_API_KEY from the environment or from .env.
model: openai/gpt-5.4-mini
concurrency: 32
params: {seed: 1}
