"""Prompts and providers, as targets."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from evalstack.authoring.promptfoo.files import Config
from evalstack.core import secrets, templates
from evalstack.core.cases import as_text
from evalstack.core.cells import structure
from evalstack.core.secret_names import names_a_secret

Messages = list[dict[str, str]]

_RENAMED = {"google": "gemini", "vertex": "vertex_ai", "azureopenai": "azure", "togetherai": "together_ai"}
_PROVIDERS = {
    *_RENAMED,
    *("anthropic", "azure", "bedrock", "cerebras", "cohere", "deepseek", "groq"),
    *("mistral", "ollama", "openai", "openrouter", "perplexity", "xai"),
}
_PARAMETERS = {
    *("frequency_penalty", "max_completion_tokens", "max_tokens", "presence_penalty", "reasoning_effort"),
    *("response_format", "seed", "stop", "temperature", "tool_choice", "top_k", "top_p"),
}
_PROMPT_FILE = re.compile(r"\w+://.+|exec:.+|\S+\.(txt|md|j2|json|ya?ml|js|py)(:\w+)?")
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
    if isinstance(given, dict):
        given = [{"id": key, "label": label} for key, label in given.items()]
    for item in given if isinstance(given, list) else [given]:
        entry = item if isinstance(item, dict) else {"raw": item}
        config.unknown_keys("prompts", entry, {"id", "raw", "label"})
        for text in _texts(config, entry.get("raw") or entry.get("id")):
            name = unused(slug(entry.get("label")) or f"prompt{len(prompts) + 1}", prompts)
            try:
                prompts[name] = _messages(text)
            except ValueError as error:
                config.leave_out(f"prompt {name}", str(error))
    return prompts


def _messages(prompt: Any) -> Messages:
    messages = parsed if isinstance(parsed := structure(prompt), list) else [{"role": "user", "content": prompt}]
    if not messages or not all(isinstance(each, dict) and isinstance(each.get("content"), str) for each in messages):
        raise ValueError("Only messages of text can be converted.")
    return [{"role": message.get("role", "user"), "content": jinja(message["content"])} for message in messages]


def _texts(config: Config, prompt: Any) -> Iterator[Any]:
    if not (isinstance(prompt, str) and _PROMPT_FILE.fullmatch(prompt)):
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
        "model": f"{_RENAMED.get(prefix, prefix)}/{name}",
        "api_base": settings.get("apiBaseUrl"),
        "api_key": key,
        "params": params,
    }
    return {option: value for option, value in model.items() if value}


def targets_of(config: Config, prompts: dict[str, Messages]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The models, and a target for each provider and prompt."""
    models: dict[str, Any] = {}
    targets: dict[str, Any] = {}
    given = config.data.get("providers") or config.data.get("targets")
    providers = list(map(_entry, config.listed(given, "providers")))
    for entry in providers:
        provider, settings = as_text(entry.get("id")), entry.get("config") or {}
        is_http = provider.startswith("http")
        usual_name = "service" if is_http else slug(provider.rpartition(":")[2])
        name = unused(slug(entry.get("label")) or usual_name, models | targets)
        config.unknown_keys(f"provider {name}", entry, {"id", "label", "config", "prompts"})
        if not is_http:
            if not (model := model_of(config, entry)):
                continue
            models[name] = model
        for label, messages in prompts.items():
            if label not in map(slug, entry.get("prompts") or [label]):
                continue
            title = "/".join(part for part, among in ((label, prompts), (name, providers)) if len(among) > 1) or name
            tools = {"tools": list(config.listed(settings["tools"], "tools"))} if "tools" in settings else {}
            prompted = {"model": name, "prompt": _short(messages), **tools}
            targets[title] = _service(config, entry, messages) if is_http else prompted
    return models, targets


def _short(messages: Messages) -> Any:
    """As text where it can be: a single word would be taken for a file's name."""
    text = messages[0]["content"]
    is_plain = len(messages) == 1 and messages[0]["role"] == "user"
    return text if is_plain and (" " in text.strip() or "{" in text) else messages


def _service(config: Config, entry: dict[str, Any], messages: Messages) -> dict[str, Any]:
    settings, prompt = entry.get("config") or {}, "\n".join(message["content"] for message in messages)
    config.unknown_keys("the HTTP provider", settings, {"url", "method", "headers", "body", "transformResponse"})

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
            config.leave_out("the HTTP provider", f"The header {name} is not copied. Set {variable} in .env.")
    path = re.fullmatch(r"json\.([\w.\[\]]+);?", transform := as_text(settings.get("transformResponse")).strip())
    if transform and not path:
        config.leave_out(
            "the HTTP provider", "`transformResponse` is JavaScript. Give the answer's path under `fields`."
        )
    http = {"url": filled(settings.get("url") or entry["id"]), "method": settings.get("method"), "headers": headers}
    http |= {"body": filled(structure(settings.get("body"))), "fields": {"output": path[1] if path else "$"}}
    return {"http": {option: value for option, value in http.items() if value}}


def _entry(provider: Any) -> dict[str, Any]:
    """A provider is an id, a mapping with `id`, or a mapping from its id to its settings."""
    if not isinstance(provider, dict):
        return {"id": provider}
    if len(provider) == 1 and "config" not in provider:
        [(name, settings)] = provider.items()
        if isinstance(settings, dict):
            return settings | {"id": name}
    return provider


def slug(text: Any) -> str:
    return re.sub(r"[^\w.-]+", "-", as_text(text)).strip("-.")[:60]


def unused(name: str, taken: Collection[str]) -> str:
    return next(choice for choice in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if choice not in taken)
