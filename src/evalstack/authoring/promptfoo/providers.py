"""A provider, as a model or as a request to a service."""

import re
from typing import Any

from evalstack.authoring.promptfoo import javascript
from evalstack.authoring.promptfoo.files import Config
from evalstack.authoring.promptfoo.nunjucks import jinja
from evalstack.core.cases import as_text
from evalstack.core.json_values.cells import structure
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.secret_names import names_a_secret

Provider = dict[str, Any]

_UNCHANGED = (
    *("anthropic", "azure", "bedrock", "cerebras", "cohere", "deepseek", "groq"),
    *("mistral", "ollama", "openai", "openrouter", "perplexity", "xai"),
)
_PREFIXES = {name: f"{name}/" for name in _UNCHANGED} | {
    "azureopenai": "azure/",
    "bedrock:converse": "bedrock/converse/",
    "fireworks": "fireworks_ai/",
    "google": "gemini/",
    "ollama:chat": "ollama_chat/",
    "togetherai": "together_ai/",
    "vertex": "vertex_ai/",
}
_ID = re.compile(r"(?P<host>[\w-]+):(?:(?P<api>chat|messages|responses|completion|converse):)?(?P<name>.+)")
_NO_TEXT_MODEL = re.compile(r"(embeddings?|image|video|assistant|realtime|moderation|agents?|kb|live|codex-sdk)(:|$)")
_PARAMETERS = {
    name: name
    for name in (
        *("frequency_penalty", "max_completion_tokens", "max_tokens", "presence_penalty", "reasoning_effort"),
        *("response_format", "seed", "stop", "temperature", "thinking", "tool_choice", "top_k", "top_p"),
    )
} | {
    **dict.fromkeys(("num_predict", "maxOutputTokens", "max_output_tokens", "maxTokens"), "max_tokens"),
    "topP": "top_p",
    "topK": "top_k",
}
_WHOLE_VARIABLE = re.compile(r"\$\{\w+\}")


def provider_of(config: Config, given: Any) -> Provider:
    """A provider in one form.

    It may be given as an id, a mapping with `id`, or a mapping from its id to its settings.
    """
    provider: Provider = given if isinstance(given, dict) else {"id": given}
    if len(provider) == 1 and "config" not in provider:
        [(name, settings)] = provider.items()
        provider = settings | {"id": name} if isinstance(settings, dict) else provider
    return dict(config.with_variables(provider | {"id": as_text(provider.get("id"))}))


def is_service(provider: Provider) -> bool:
    """Whether a provider is an HTTP service, and no model."""
    return provider["id"].startswith("http") or bool(_settings(provider).keys() & {"url", "body"})


def usual_name(provider: Provider) -> str:
    """The name of a provider that has no label."""
    found = _ID.fullmatch(provider["id"])
    return "service" if is_service(provider) or not found else found["name"].rpartition("/")[2]


def model_of(config: Config, provider: Provider) -> dict[str, Any] | None:
    """A provider as an entry under `models`. None where it is no hosted model."""
    found, settings = _ID.fullmatch(provider["id"]), _settings(provider)
    where = f"provider {secrets.without_credentials(provider['id'])}"
    if not found or found["host"] not in _PREFIXES or _NO_TEXT_MODEL.match(found["name"]):
        config.leave_out(where, "Only hosted models and HTTP can be converted. Wrap this one as a `python` target.")
        return None
    host, name = found["host"], found["name"]
    known = {*_PARAMETERS, "apiBaseUrl", "apiHost", "apiKeyEnvar", "apiKey", "tools"}
    own = (
        {"region": "aws_region_name"} if host == "bedrock" else {"apiVersion": "api_version"} if "azure" in host else {}
    )
    config.unknown_keys(where, settings, known | own.keys())
    key = settings.get("apiKeyEnvar") and f"${{{settings['apiKeyEnvar']}}}"
    if _WHOLE_VARIABLE.fullmatch(as_text(settings.get("apiKey"))):
        key = settings["apiKey"]
    elif "apiKey" in settings:
        config.leave_out(where, "`apiKey` is not copied. Put the provider's key in .env.")
    params = {ours: settings[theirs] for theirs, ours in (_PARAMETERS | own).items() if theirs in settings}
    if host == "openai" and not re.match(r"o\d|gpt-[5-9]", name):
        params = {"temperature": 0} | ({} if "max_completion_tokens" in params else {"max_tokens": 1024}) | params
    if isinstance(form := params.get("response_format"), str):
        params["response_format"] = next(config.listed(form, where), None)
    address = settings.get("apiHost") and f"https://{settings['apiHost']}{'/v1' if host == 'openai' else ''}"
    model = {
        "model": _PREFIXES.get(f"{host}:{found['api']}", _PREFIXES[host]) + name,
        "api_base": settings.get("apiBaseUrl") or address,
        "api_key": key,
        "params": params,
    }
    return {option: value for option, value in model.items() if value}


def service_of(config: Config, provider: Provider, prompt: str) -> dict[str, Any]:
    """A provider as an HTTP target that sends this prompt."""
    settings, where = _settings(provider), "the HTTP provider"
    config.unknown_keys(where, settings, {"url", "method", "headers", "body", "transformResponse", "responseParser"})

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        return re.sub(r"\{\{\s*prompt\s*\}\}", lambda _: prompt, jinja(value)) if isinstance(value, str) else value

    headers = {name: filled(value) for name, value in (settings.get("headers") or {}).items()}
    for name, value in headers.items():
        if names_a_secret(name) and "${" not in as_text(value):
            variable = re.sub(r"[^A-Z0-9]", "_", name.upper())
            headers[name] = f"${{{variable}}}"
            config.leave_out(where, f"The header {name} is not copied. Set {variable} in .env.")
    transform = as_text(settings.get("transformResponse") or settings.get("responseParser") or "json").strip()
    if not (path := "$" if transform == "text" else javascript.path_of(transform)):
        path = "path.to.the.answer"  # the whole reply would be scored otherwise
        config.leave_out(where, "`transformResponse` is JavaScript. Give the answer's path under `fields`.")
    http = {"url": filled(settings.get("url") or provider["id"]), "method": settings.get("method"), "headers": headers}
    http |= {"body": filled(structure(settings.get("body"))), "fields": {"output": path.removeprefix("$.")}}
    return {"http": {option: value for option, value in http.items() if value}}


def _settings(provider: Provider) -> dict[str, Any]:
    return provider.get("config") or {}
