"""Nunjucks templates as Jinja2, with `env.NAME` as a spec's `${NAME}`."""

import re
from collections.abc import Mapping
from typing import Any

from evalstack.core.templating import templates

_JAVASCRIPT = re.compile(r"\{[{%][^}]*\.(trim|toUpperCase|toLowerCase|slice|includes|join|length|map|substring)\b")
_VARIABLE = re.compile(
    r"""\{\{-?\s*env(?:\.(?P<name>\w+)|\[['"](?P<key>\w+)['"]\])\s*
    (?:(?:or\s|\|\s*d(?:efault)?\()\s*(?P<quote>['"])(?P<default>[^}]*?)(?P=quote)(?:,\s*true)?\)?\s*)?-?\}\}""",
    re.VERBOSE,
)


def reads_environment(value: Any) -> bool:
    """Whether a text, or one in a list, reads an environment variable."""
    if isinstance(value, list):
        return any(map(reads_environment, value))
    return isinstance(value, str) and bool(_VARIABLE.search(value))


def with_variables(value: Any, defaults: Mapping[str, str]) -> Any:
    """A setting as a spec writes it. `defaults` holds for the variables that are not set."""

    def variable(found: re.Match[str]) -> str:
        name = found["name"] or found["key"]
        default = defaults.get(name, found["default"])
        return f"${{{name}}}" if default is None else f"${{{name}:-{default}}}"

    if isinstance(value, dict):
        return {key: with_variables(item, defaults) for key, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, defaults) for item in value]
    return _VARIABLE.sub(variable, re.sub(r"\$\{(?!\{)", "$${", value)) if isinstance(value, str) else value


def jinja(nunjucks: str) -> str:
    """A template as Jinja2. Raises ValueError where it cannot be rendered here."""
    if _JAVASCRIPT.search(nunjucks):
        raise ValueError("Its template calls JavaScript.")
    text = re.sub(r"\|\s*dump\b", "| tojson", nunjucks)
    if "env" in templates.names_in(text) and re.search(r"\benv[.\[]", text):
        raise ValueError("Its template reads `env` where a spec's `${NAME}` cannot stand.")
    return text
