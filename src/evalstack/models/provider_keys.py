"""Where the key in a provider's variable may go: to that provider, or to the address in its own base variable."""

import os
from urllib.parse import urlsplit

NO_KEY = "none"  # OpenAI's client refuses to call without a key, and LiteLLM looks one up where it is given none

# In the order in which LiteLLM reads them. Other providers have only PROVIDER_API_BASE.
_BASE_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "ollama_chat": ("OLLAMA_API_BASE",),
}
# Each customer has an address of their own, so `api_base` is the provider.
_WITHOUT_FIXED_ADDRESS = frozenset(
    {"azure", "azure_ai", "azure_text", "bedrock", "bedrock_converse", "cloudflare", "databricks", "datarobot"}
    | {"heroku", "hosted_vllm", "infinity", "litellm_proxy", "llamafile", "lm_studio", "oci", "ollama", "ollama_chat"}
    | {"openai_like", "sagemaker", "sagemaker_chat", "snowflake", "triton", "vertex_ai", "watsonx", "xinference"}
)
_DOMAINS = {
    "anthropic": ("anthropic.com",),
    "cerebras": ("cerebras.ai",),
    "codestral": ("mistral.ai",),
    "cohere": ("cohere.com", "cohere.ai"),
    "cohere_chat": ("cohere.com", "cohere.ai"),
    "dashscope": ("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com"),
    "deepinfra": ("deepinfra.com",),
    "deepseek": ("deepseek.com",),
    "fireworks_ai": ("fireworks.ai",),
    "gemini": ("generativelanguage.googleapis.com",),
    "groq": ("groq.com",),
    "huggingface": ("huggingface.co", "endpoints.huggingface.cloud"),
    "minimax": ("minimax.io", "minimaxi.com"),
    "mistral": ("mistral.ai",),
    "moonshot": ("moonshot.ai", "moonshot.cn"),
    "nebius": ("nebius.ai", "nebius.com"),
    "nvidia_nim": ("api.nvidia.com",),
    "openai": ("openai.com",),
    "openrouter": ("openrouter.ai",),
    "perplexity": ("perplexity.ai",),
    "sambanova": ("sambanova.ai",),
    "together_ai": ("together.xyz", "together.ai"),
    "voyage": ("voyageai.com",),
    "xai": ("x.ai",),
}


def address_in_environment(provider: str) -> str | None:
    variables = _BASE_VARIABLES.get(provider, (f"{provider.upper()}_API_BASE",))
    return next(filter(None, map(os.environ.get, variables)), None)


def is_providers_own(provider: str, api_base: str) -> bool:
    if provider in _WITHOUT_FIXED_ADDRESS or provider.startswith("vertex_ai"):
        return True
    if (base := address_in_environment(provider)) and f"{api_base}/".startswith(f"{base.rstrip('/')}/"):
        return True
    address = urlsplit(api_base)
    is_at_home = f".{address.hostname}".endswith(tuple(f".{domain}" for domain in _DOMAINS.get(provider, ())))
    return is_at_home and address.scheme == "https"
