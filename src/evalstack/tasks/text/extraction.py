"""The answer within a longer output."""

import json
import re
from contextlib import suppress
from typing import Any

from evalstack.core.cases import as_text
from evalstack.core.json_values import json_paths
from evalstack.tasks.text import patterns
from evalstack.tasks.text.json_spans import spans_in

_FENCE = re.compile(
    r"```[^`\n]+```"  # on one line it is a part of the prose
    r"|(?P<fence>`{3,9}|~{3,9}) ?(?P<language>[\w+#-]*+)[^`\n{\[]{0,80}\n(?P<code>.*?)"
    r"(?:(?<=[\n}\]])[ \t]{0,80}(?P=fence)|(?P=fence)[ \t\r]*$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:["{\[\]]|-?[\d.]+\s*(?:,|\]\s*\Z)))')
_OPENING = re.compile(r"[\[{]")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_no_constant)


def check_extract(rule: str) -> str:
    """Validate the option `extract`: `json`, a JSON path or a regular expression. Raises ValueError."""
    if rule == "json":
        return rule
    return json_paths.check_path(rule) if rule.startswith("$") else patterns.check_pattern(rule)


def extracted(rule: str, output: Any, *, for_a_ban: bool = False) -> Any:
    """The part of an output that the option `extract` asks for.

    It is blank where the output has no such part: that is the system's own bad answer. Blank text would pass a ban, so
    a ban then gets the whole output.
    """
    missing = output if for_a_ban else ""
    if rule == "json" or rule.startswith("$"):
        try:
            document = json_within(output)
        except ValueError:
            return missing
        return as_text(document) if rule == "json" else json_paths.value_at(document, rule, missing)
    if (found := patterns.search(rule, as_text(output))) is None:
        return missing
    return next((group for group in found.groups() if group is not None), found[0])


def parse_json(value: Any) -> Any:
    """Text is parsed, strictly, and any other value is JSON already. Raises ValueError."""
    if not (value is None or isinstance(value, str)):
        return value
    try:
        return json_paths.within_depth(_DECODER.decode(value or ""))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def json_within(value: Any) -> Any:
    """The whole text, its last block of JSON, or else the longest object or list in its prose. Raises ValueError.

    A draft is never read in place of a later version, even where that one is broken.
    """
    try:
        return parse_json(value)
    except ValueError:
        text = as_text(value)
        if text.lstrip().startswith("{") and not text.rstrip().endswith("}") and text.count("{") > text.count("}"):
            raise  # cut short: a part of it that parses is not the answer
        blocks = [block for block in _FENCE.finditer(text) if block["fence"]]
        if last := next(filter(_is_json_block, reversed(blocks)), None):
            return _last_version(parse_json(last["code"]), _prose(text[last.end() :]))
        prose = _prose(text)
        if found := max(spans_in(prose, _OPENING, _DECODER), key=lambda span: span.end - span.start, default=None):
            return _last_version(found.content, prose[found.end :])
        for block in reversed(blocks):  # under another language's name
            with suppress(ValueError):
                return parse_json(block["code"])
        raise


def _is_json_block(block: re.Match[str]) -> bool:
    language = block["language"].lower()
    return language.startswith("json") or (not language and bool(_JSON_START.match(block["code"])))


def _prose(text: str) -> str:
    return _FENCE.sub(lambda block: "\n" if block["fence"] else block[0], text)


def _last_version(value: Any, rest: str) -> Any:
    """The last value in `rest` that has the same keys as `value`, which then was a draft; else `value`."""
    if not (keys := _keys(value)):
        return value
    position = 0
    for later, _, end in spans_in(rest, _OPENING, _DECODER):
        if type(later) is type(value) and set(_keys(later)) == set(keys):
            value = later
        position = end
    if re.search(rf'\{{\s*"{re.escape(keys[0])}"\s*:', rest[position:]):
        raise ValueError("its last version is broken")
    return value


def _keys(value: Any) -> list[str]:
    """Of an object, or of the first object of a list."""
    first = value[0] if isinstance(value, list) and value else value
    return list(first) if isinstance(first, dict) else []
