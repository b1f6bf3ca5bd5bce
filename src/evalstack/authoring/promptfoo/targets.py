"""A target for each prompt and provider."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from evalstack.authoring.promptfoo import providers
from evalstack.authoring.promptfoo.files import Config
from evalstack.authoring.promptfoo.nunjucks import jinja
from evalstack.core.cases import as_list, as_text
from evalstack.core.json_values.cells import structure

Messages = list[dict[str, str]]

_PROMPT_FILE = re.compile(r"\w+://.+|exec:.+|\S+\.(txt|md|j2|jsonl?|ya?ml|[cm]?js|ts|py)(:[\w.]+)?")
_TO_WRITE = "to_write"  # the name of a prompt that does not exist yet, so that `check` asks for it


@dataclass
class Prompt:
    """A prompt that can be converted."""

    messages: Messages
    known_as: list[str]  # its label and its id

    def is_meant_by(self, reference: str) -> bool:
        """`math:*` and `math` both stand for the group that has `math:easy`."""
        start = reference[:-1] if reference.endswith("*") else f"{reference}:"
        return any(name == reference or name.startswith(start) for name in self.known_as)


@dataclass
class Targets:
    """The sections `models` and `targets` of the new spec."""

    models: dict[str, Any] = field(default_factory=dict)
    targets: dict[str, Any] = field(default_factory=dict)
    transforms: list[Any] = field(default_factory=list)  # of the output, where all providers have the same one


def prompts_of(config: Config) -> dict[str, Prompt]:
    """The prompts that can be converted, by name."""
    prompts: dict[str, Prompt] = {}
    given = config.data.get("prompts") or ["{{prompt}}"]
    if isinstance(given, dict):
        given = [{"id": key, "label": label} for key, label in given.items()]
    for item in given if isinstance(given, list) else [given]:
        entry = item if isinstance(item, dict) else {"raw": item}
        config.unknown_keys("prompts", entry, {"id", "raw", "label"})
        known_as = [as_text(entry.get("label") or entry.get("raw")), as_text(entry.get("id"))]
        for text in _texts(config, entry.get("raw") or entry.get("id")):
            name = unused(slug(entry.get("label")) or f"prompt{len(prompts) + 1}", prompts)
            try:
                prompts[name] = Prompt(_messages(config.with_variables(structure(text))), known_as)
            except ValueError as error:
                config.leave_out(f"prompt {name}", str(error))
    return prompts


def _messages(prompt: Any) -> Messages:
    messages = prompt if isinstance(prompt, list) else [{"role": "user", "content": as_text(prompt)}]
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


def targets_of(config: Config, prompts: dict[str, Prompt]) -> Targets:
    """A target for each provider and each prompt that it takes."""
    given = config.data.get("providers") or config.data.get("targets")
    listed = [providers.provider_of(config, each) for each in config.listed(given, "providers")]
    transforms = {as_text(provider.get("transform")) for provider in listed}
    made = Targets(transforms=list(filter(None, transforms)) if len(transforms) == 1 else [])
    names: set[str] = set()
    for provider in listed:
        name = unused(slug(provider.get("label")) or slug(providers.usual_name(provider)), names)
        names.add(name)
        config.unknown_keys(f"provider {name}", provider, {"id", "label", "config", "prompts", "transform"})
        if provider.get("transform") and not made.transforms:
            config.leave_out(f"provider {name}", "It alone has its `transform`. Wrap it as a `python` target.")
            continue
        if not providers.is_service(provider):
            if not (model := providers.model_of(config, provider)):
                continue
            made.models[name] = model
        if not prompts:
            made.targets[name] = _target(config, provider, name, None)
        for label in _prompts_for(config, provider, name, prompts):
            parts = [part for part, among in ((label, prompts), (name, listed)) if len(among) > 1]
            made.targets["/".join(parts) or name] = _target(config, provider, name, prompts[label].messages)
    return made


def _prompts_for(config: Config, provider: providers.Provider, name: str, prompts: dict[str, Prompt]) -> list[str]:
    """Those that a provider names, or else all."""
    references = list(map(as_text, as_list(provider.get("prompts"))))
    for reference in references if prompts else ():
        if not any(prompt.is_meant_by(reference) for prompt in prompts.values()):
            config.leave_out(f"provider {name}", f"Its prompt `{reference}` is not among those that were converted.")
    return [label for label, prompt in prompts.items() if not references or any(map(prompt.is_meant_by, references))]


def _target(config: Config, provider: providers.Provider, name: str, messages: Messages | None) -> dict[str, Any]:
    if providers.is_service(provider):
        if messages is None:
            config.summary.remark(f"To fill in: the prompt, in place of `{_TO_WRITE}` in the service's request.")
        text = "\n".join(message["content"] for message in messages) if messages else f"{{{{ {_TO_WRITE} }}}}"
        return providers.service_of(config, provider, text)
    if messages is None:
        config.summary.remark(f"To fill in: the prompt, as a template in registry/prompts/{_TO_WRITE}.j2.")
    tools = list(config.listed((provider.get("config") or {}).get("tools"), "tools"))
    return {"model": name, "prompt": _short(messages) if messages else _TO_WRITE} | ({"tools": tools} if tools else {})


def _short(messages: Messages) -> Any:
    """As text where it can be: a single word would be taken for a file's name."""
    text = messages[0]["content"]
    is_plain = len(messages) == 1 and messages[0]["role"] == "user"
    return text if is_plain and (" " in text.strip() or "{{" in text) else messages


def slug(text: Any) -> str:
    """A text as a short name for a file, a target or a metric."""
    return re.sub(r"[^\w.-]+", "-", as_text(text)).strip("-.")[:60].rstrip("-.")


def unused(name: str, taken: Collection[str]) -> str:
    """The name itself or, where that is taken, the name with a number."""
    return next(choice for choice in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if choice not in taken)
