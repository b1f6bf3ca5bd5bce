"""A tool call in any of its forms."""

import json
from typing import Any

from evalstack.core import limits
from evalstack.core.cases import as_text, excerpt
from evalstack.core.json_values.json_paths import within_depth
from evalstack.core.messages.keys import Logged, first, first_text, plain_keys
from evalstack.core.messages.model import ToolCall, UnknownForm

WRAPPERS = ("function", "custom", "function_call", "tool_use", "tool_call", "tool_invocation")
_ARGUMENTS = ("arguments", "args", "input", "input_parameters", "kwargs", "parameters", "params", "tool_input")
_NAMES = ("name", "tool_name", "function_name", "function", "tool", "tool_type")
_IDS = ("call_id", "tool_call_id", "tool_use_id", "id")

# The tools that OpenAI runs or defines are logged as `<tool>_call`, with their arguments under these keys.
BUILT_IN_TOOLS = {
    "web_search": ("action",),
    "file_search": ("queries",),
    "code_interpreter": ("code",),
    "image_generation": ("revised_prompt",),
    "computer": ("action", "actions"),
    "local_shell": ("action",),
    "shell": ("action",),
    "apply_patch": ("operation",),
    "tool_search": ("arguments",),
}


def tool_call(raw: Any) -> ToolCall:
    """Read a tool call in any known form.

    A bare name stands for a call whose arguments are not given. Raises UnknownForm where no tool is named.
    """
    if isinstance(raw, list):
        raise UnknownForm(f"`{excerpt(as_text(raw), 60)}` is a list, where one tool call should be.")
    if not isinstance(raw, dict):
        return ToolCall(as_text(raw), None)
    outer = plain_keys(raw)
    body = _body(outer)
    kind, call_id = as_text(outer.get("type")), first_text(outer, *_IDS) or first_text(body, *_IDS)
    if kind.endswith("_call") and (tool := kind.removesuffix("_call")) in BUILT_IN_TOOLS:
        return ToolCall(tool, _built_in_arguments(tool, outer), id=call_id)
    name = first_text(body, *_NAMES)
    if name is None and kind.startswith("tool-") and "state" in outer:  # the Vercel AI SDK's UI messages
        name = kind.removeprefix("tool-")
    if name is None:
        raise UnknownForm(f"The tool call `{excerpt(as_text(raw), 60)}` names no tool. Give it a `name`.")
    arguments = first(body, *_ARGUMENTS)
    if isinstance(arguments, str) and kind in ("custom", "custom_tool_call"):  # such a tool takes free text
        return ToolCall(name, {"input": arguments}, id=call_id)
    if isinstance(arguments, str):
        try:
            arguments = _parsed(arguments)
        except (ValueError, RecursionError):
            return ToolCall(name, arguments, broken=True, id=call_id)
    return ToolCall(name, arguments, id=call_id)


def further_keys(raw: Any) -> Logged:
    """What a call has beside the name of its tool, within its wrapper or around it."""
    outer = plain_keys(raw)
    return {key: value for key, value in {**outer, **_body(outer)}.items() if key not in (*_NAMES, *WRAPPERS)}


def _body(call: Logged) -> Logged:
    for key in WRAPPERS:
        if isinstance(call.get(key), dict):
            return plain_keys(call[key])
    return call


def _parsed(arguments: str) -> Any:
    """Raises ValueError or RecursionError where they are no JSON, or are nested past the limit."""
    value = json.loads(arguments) if arguments.strip() else {}
    return within_depth(value) if arguments.count("[") + arguments.count("{") >= limits.NESTING else value


def _built_in_arguments(tool: str, item: Logged) -> Any:
    given = {key: item[key] for key in BUILT_IN_TOOLS[tool] if key in item}
    return next((value for value in given.values() if isinstance(value, dict)), given)
