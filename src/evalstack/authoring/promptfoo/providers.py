"""Prompts and providers, as targets."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from evalstack.authoring.promptfoo.files import Config
from evalstack.core import secrets, templates
from evalstack.core.cases import as_text
from evalstack.core.cells import structure

Messages = list[dict[str, str]]

_PROVIDERS = {"google": "gemini", "vertex": "vertex_ai", "azureopenai": "azure", "togetherai": "together_ai"}
_PROVIDERS |= {
    name: name
    for name in (
        "openai",
        "anthropic",
        "azure",
        "bedrock",
        "mistral",
        "groq",
        "ollama",
        "openrouter",
        "cohere",
        "deepseek",
        "xai",
        "perplexity",
        "cerebras",
    )
}
_PARAMETERS = {
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "max_completion_tokens",
    "seed",
    "stop",
    "reasoning_effort",
}
_PARAMETERS |= {"presence_penalty", "frequency_penalty", "response_format", "tool_choice"}
_JAVASCRIPT = re.compile(r"\{[{%][^}]*\.(trim|toUpperCase|toLowerCase|slice|includes|join|length|map|substring)\b")


def jinja(nunjucks: str) -> str:
    """Raises ValueError where it cannot be rendered here."""
    if _JAVASCRIPT.search(nunjucks):
        raise ValueError("Its template calls JavaScript.")
    text = re.sub(r"\|\s*dump\b", "| tojson", nunjucks.replace("${", "$${"))
    text = re.sub(r"\{\{\s*env\.(\w+)\s*\}\}", r"${\1}", text)
    templates.names_in(text)
    return text


def prompts_of(config: Config) -> dict[str, Messages]:
    prompts: dict[str, Messages] = {}
    given = config.data.get("prompts") or ["{{prompt}}"]
    for item in (
        [{"id": key, "label": label} for key, label in given.items()]
        if isinstance(given, dict)
        else given
        if isinstance(given, list)
        else [given]
    ):
        entry = item if isinstance(item, dict) else {"raw": item}
        config.unknown_keys("prompts", entry, {"id", "raw", "label"})
        for text in _texts(config, entry.get("raw") or entry.get("id")):
            name = unused(slug(entry.get("label")) or f"prompt{len(prompts) + 1}", prompts)
            messages = structure(text) if isinstance(structure(text), list) else [{"role": "user", "content": text}]
            try:
                if not messages or not all(
                    isinstance(message, dict) and isinstance(message.get("content"), str) for message in messages
                ):
                    raise ValueError("Only messages of text can be converted.")
                prompts[name] = [
                    {"role": message.get("role", "user"), "content": jinja(message["content"])} for message in messages
                ]
            except ValueError as error:
                config.leave_out(f"prompt {name}", str(error))
    return prompts


def _texts(config: Config, prompt: Any) -> Iterator[Any]:
    if not (
        isinstance(prompt, str) and re.fullmatch(r"\w+://.+|exec:.+|\S+\.(txt|md|j2|json|ya?ml|js|py)(:\w+)?", prompt)
    ):
        yield prompt
        return
    for content in config.contents(prompt, "prompts"):
        is_divided = isinstance(content, str) and prompt.endswith(".txt")
        yield from map(str.strip, re.split(r"(?m)^---\s*$", content)) if is_divided else [content]


def model_of(config: Config, provider: Any) -> dict[str, Any] | None:
    entry = _entry(provider)
    prefix, _, rest = as_text(entry.get("id")).partition(":")
    name, settings = re.sub(r"^(chat|messages|responses|completion):", "", rest), entry.get("config") or {}
    where = f"provider {secrets.without_credentials(as_text(entry.get('id')))}"
    if prefix not in _PROVIDERS or not name:
        config.leave_out(where, "Only hosted models and HTTP can be converted. Wrap this one as a `python` target.")
        return None
    config.unknown_keys(where, settings, _PARAMETERS | {"apiBaseUrl", "apiKeyEnvar", "apiKey", "tools"})
    if "apiKey" in settings:
        config.leave_out(where, "`apiKey` is not copied. Put the provider's key in .env.")
    usual = (
        {"temperature": 0, "max_tokens": 1024} if prefix == "openai" and not re.match(r"o\d|gpt-[5-9]", name) else {}
    )
    params = usual | {key: value for key, value in settings.items() if key in _PARAMETERS}
    key = settings.get("apiKeyEnvar") and f"${{{settings['apiKeyEnvar']}}}"
    model = {
        "model": f"{_PROVIDERS[prefix]}/{name}",
        "api_base": settings.get("apiBaseUrl"),
        "api_key": key,
        "params": params,
    }
    return {option: value for option, value in model.items() if value}


def targets_of(config: Config, prompts: dict[str, Messages]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The models, and a target for each provider and prompt."""
    models: dict[str, Any] = {}
    targets: dict[str, Any] = {}
    providers = list(
        map(_entry, config.listed(config.data.get("providers") or config.data.get("targets"), "providers"))
    )
    for entry in providers:
        is_http, settings = as_text(entry.get("id")).startswith("http"), entry.get("config") or {}
        name = unused(
            slug(entry.get("label")) or ("service" if is_http else slug(as_text(entry.get("id")).rpartition(":")[2])),
            models | targets,
        )
        config.unknown_keys(f"provider {name}", entry, {"id", "label", "config", "prompts"})
        if not is_http and (model := model_of(config, entry)):
            models[name] = model
        chosen = {
            label: messages
            for label, messages in prompts.items()
            if label in map(slug, entry.get("prompts") or [label])
        }
        for label, messages in chosen.items() if is_http or name in models else ():
            title = "/".join([label] * (len(prompts) > 1) + [name] * (len(providers) > 1)) or name
            tools = {"tools": list(config.listed(settings["tools"], "tools"))} if "tools" in settings else {}
            targets[title] = (
                _service(config, entry, messages) if is_http else {"model": name, "prompt": _short(messages), **tools}
            )
    return models, targets


def _short(messages: Messages) -> Any:
    """As text where it can be: a single word would be taken for a file's name."""
    text = messages[0]["content"]
    return (
        text
        if len(messages) == 1 and messages[0]["role"] == "user" and (" " in text.strip() or "{" in text)
        else messages
    )


def _service(config: Config, entry: dict[str, Any], messages: Messages) -> dict[str, Any]:
    settings, prompt = entry.get("config") or {}, "\n".join(message["content"] for message in messages)
    config.unknown_keys("the HTTP provider", settings, {"url", "method", "headers", "body", "transformResponse"})

    def filled(value: Any) -> Any:
        if isinstance(value, dict | list):
            return (
                {key: filled(item) for key, item in value.items()}
                if isinstance(value, dict)
                else list(map(filled, value))
            )
        return re.sub(r"\{\{\s*prompt\s*\}\}", lambda _: prompt, jinja(value)) if isinstance(value, str) else value

    headers = {name: filled(value) for name, value in (settings.get("headers") or {}).items()}
    for name in [
        name for name, value in headers.items() if secrets.SECRET_NAME.search(name) and "${" not in as_text(value)
    ]:
        headers[name] = f"${{{re.sub(r'[^A-Z0-9]', '_', name.upper())}}}"
        config.leave_out("the HTTP provider", f"The header {name} is not copied. Set {headers[name][2:-1]} in .env.")
    path = re.fullmatch(r"json\.([\w.\[\]]+);?", transform := as_text(settings.get("transformResponse")).strip())
    if transform and not path:
        config.leave_out(
            "the HTTP provider", "`transformResponse` is JavaScript. Give the answer's path under `fields`."
        )
    http = {"url": filled(settings.get("url") or entry["id"]), "method": settings.get("method"), "headers": headers}
    http |= {"body": filled(structure(settings.get("body"))), "fields": {"output": path[1] if path else "$"}}
    return {"http": {option: value for option, value in http.items() if value}}


def _entry(provider: Any) -> dict[str, Any]:
    if (
        isinstance(provider, dict)
        and len(provider) == 1
        and isinstance(settings := next(iter(provider.values())), dict)
        and "config" not in provider
    ):
        return settings | {"id": next(iter(provider))}
    return provider if isinstance(provider, dict) else {"id": provider}


def slug(text: Any) -> str:
    return re.sub(r"[^\w.-]+", "-", as_text(text)).strip("-.")[:60]


def unused(name: str, taken: Collection[str]) -> str:
    return next(choice for choice in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if choice not in taken)
