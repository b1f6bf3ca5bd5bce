"""The one-line JavaScript that has a counterpart: a path into the output, and a search for a text."""

import re
from typing import Any

from evalstack.core.cases import as_text

_STEP = r"""\??\.[A-Za-z_]\w*|\[(?:\d+|'[^']*'|"[^"]*")\]"""
_PATH = re.compile(
    rf"(?:JSON\.parse\((?:output|text)(?:\.trim\(\))?\)|output|json)(?P<path>(?:{_STEP})*)(?P<trim>\.trim\(\))?"
)
_INCLUDES = re.compile(
    r"""(?P<negated>!)?output(?P<lowered>\.toLowerCase\(\))?\.(?P<method>includes|startsWith)"""
    r"""\((?P<quote>['"])(?P<text>[^'"\\]+)(?P=quote)\)"""
)
_TRIMMED = r"(?s)\S(?:.*\S)?"


def path_of(code: Any) -> str | None:
    """`$.answer` for `output.answer`. None for code that does more than follow a path."""
    found = _PATH.fullmatch(_expression(code))
    return None if not found or found["path"].endswith(".length") else "$" + found["path"].replace("?.", ".")


def extraction(transforms: list[Any]) -> dict[str, str] | None:
    """The option that does what these do, one after another. None where one of them has no counterpart."""
    paths = [path for code in transforms if (path := path_of(code))]
    if len(paths) < len(transforms):
        return None
    if path := "".join(path.removeprefix("$") for path in paths):
        return {"extract": f"${path}"}
    return {"extract": _TRIMMED} if any(_expression(code) == "output.trim()" for code in transforms) else {}


def as_plain_assertion(code: Any) -> dict[str, str]:
    """The `type` and `value` of an assertion that does the same, or nothing."""
    found = _INCLUDES.fullmatch(_expression(code))
    if not found or (found["lowered"] and (found["method"] != "includes" or not found["text"].islower())):
        return {}
    kind = "starts-with" if found["method"] == "startsWith" else "icontains" if found["lowered"] else "contains"
    return {"type": f"not-{kind}" if found["negated"] else kind, "value": found["text"]}


def _expression(code: Any) -> str:
    return as_text(code).strip().removeprefix("return ").removesuffix(";").strip()
