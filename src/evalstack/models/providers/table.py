"""The one table of what is particular to a provider. One that is not listed gets the defaults."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple


class Extra(NamedTuple):
    """An optional part of evalstack, and a module that shows whether it is installed."""

    name: str
    module: str

    def is_installed(self) -> bool:
        try:
            return find_spec(self.module) is not None
        except ModuleNotFoundError:  # of the package above it
            return False


@dataclass(frozen=True)
class BatchRules:
    """What a provider's batch API takes in one batch, and what it bills."""

    rows: int = 50_000
    size_bytes: int = 200_000_000  # also where a provider takes more: a batch is built in memory
    price_share: float = 0.5  # of the live price, for a model whose batch price is not listed
    answers_live: bool = True  # whether a model that takes batches takes single calls too


@dataclass(frozen=True)
class Provider:
    """What sets one provider apart from the defaults."""

    # Where the key in its variable may go.
    domains: tuple[str, ...] = ()
    base_variables: tuple[str, ...] = ()  # in the order in which LiteLLM reads them; by default, PROVIDER_API_BASE
    has_fixed_address: bool = True  # else each customer has an address of their own, and `api_base` is the provider

    is_free: bool = False
    extra: Extra | None = None
    # LiteLLM prepares each call in a thread. Where it only computes there, one thread beats many that contend.
    may_block: bool = True
    chat_prefix: str | None = None  # the prefix under which LiteLLM uses its chat interface, where that is another
    # For a server that cuts a long prompt and reports success: the parameter that sets its window.
    window_parameter: str | None = None
    batches: BatchRules | None = None


_OWN_ADDRESS = Provider(has_fixed_address=False)
_COHERE = Provider(("cohere.com", "cohere.ai"))
# Under `ollama/`, LiteLLM flattens the roles into one text and reports a cut reply as finished.
_OLLAMA = Provider(
    base_variables=("OLLAMA_API_BASE",),
    has_fixed_address=False,
    is_free=True,
    chat_prefix="ollama_chat",
    window_parameter="num_ctx",
)

PROVIDERS: dict[str, Provider] = {
    "anthropic": Provider(
        ("anthropic.com",),
        ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
        may_block=False,
        batches=BatchRules(100_000, 256_000_000),
    ),
    "azure": Provider(has_fixed_address=False, batches=BatchRules(100_000, answers_live=False)),
    "azure_ai": _OWN_ADDRESS,
    "azure_text": _OWN_ADDRESS,
    "bedrock": _OWN_ADDRESS,
    "bedrock_converse": _OWN_ADDRESS,
    "cerebras": Provider(("cerebras.ai",)),
    "cloudflare": _OWN_ADDRESS,
    "codestral": Provider(("mistral.ai",)),
    "cohere": _COHERE,
    "cohere_chat": _COHERE,
    "dashscope": Provider(("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com")),
    "databricks": _OWN_ADDRESS,
    "datarobot": _OWN_ADDRESS,
    "deepinfra": Provider(("deepinfra.com",)),
    "deepseek": Provider(("deepseek.com",)),
    "fireworks_ai": Provider(("fireworks.ai",)),
    "gemini": Provider(("generativelanguage.googleapis.com",), batches=BatchRules()),
    "groq": Provider(("groq.com",)),
    "heroku": _OWN_ADDRESS,
    "hosted_vllm": Provider(has_fixed_address=False, may_block=False),
    "huggingface": Provider(("huggingface.co", "endpoints.huggingface.cloud")),
    "infinity": _OWN_ADDRESS,
    "litellm_proxy": _OWN_ADDRESS,
    "llamafile": _OWN_ADDRESS,
    "lm_studio": _OWN_ADDRESS,
    "minimax": Provider(("minimax.io", "minimaxi.com")),
    "mistral": Provider(("mistral.ai",), batches=BatchRules(100_000)),
    "moonshot": Provider(("moonshot.ai", "moonshot.cn")),
    "nebius": Provider(("nebius.ai", "nebius.com")),
    "nvidia_nim": Provider(("api.nvidia.com",)),
    "oci": _OWN_ADDRESS,
    "ollama": _OLLAMA,
    "ollama_chat": _OLLAMA,
    "openai": Provider(("openai.com",), ("OPENAI_BASE_URL", "OPENAI_API_BASE"), may_block=False, batches=BatchRules()),
    "openai_like": _OWN_ADDRESS,
    "openrouter": Provider(("openrouter.ai",)),
    "perplexity": Provider(("perplexity.ai",)),
    "sagemaker": _OWN_ADDRESS,
    "sagemaker_chat": _OWN_ADDRESS,
    "sambanova": Provider(("sambanova.ai",)),
    "snowflake": _OWN_ADDRESS,
    "together_ai": Provider(("together.xyz", "together.ai")),
    "triton": _OWN_ADDRESS,
    "vertex_ai": Provider(has_fixed_address=False, extra=Extra("vertex", "google.auth")),
    "voyage": Provider(("voyageai.com",)),
    "watsonx": _OWN_ADDRESS,
    "xai": Provider(("x.ai",), batches=BatchRules(price_share=1)),
    "xinference": _OWN_ADDRESS,
}
_UNLISTED = Provider()


def provider_named(name: str) -> Provider:
    """LiteLLM's list divides Vertex into many, such as `vertex_ai-language-models`."""
    return PROVIDERS.get("vertex_ai" if name.startswith("vertex_ai") else name, _UNLISTED)
