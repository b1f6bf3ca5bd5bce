"""A model's thoughts, which are never part of its answer."""

import re
from collections.abc import Mapping
from typing import Any

_NAME = r"(?:\w{1,10}:)?(?:think(?:ing)?|thought)"  # also <seed:think> and <budget:thinking>
_CHANNEL = r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>{}<\|message\|>"  # as gpt-oss writes it
OPENING = rf"(?:<{_NAME}>|\[THINK\]|◁think▷|{_CHANNEL.format('analysis')}|<\|channel>thought)"
CLOSING = rf"(?:</{_NAME}>|\[/THINK\]|◁/think▷|{_CHANNEL.format('final')}|<channel\|>)"
_TAG = re.compile(rf"{OPENING}|(?P<closing>{CLOSING})", re.IGNORECASE)
# Thoughts start a line, and run to the end of a reply that was cut off. A code block is matched so as to be kept.
_BLOCKS = re.compile(
    rf"(?P<code>^```.*?^```)|^[ \t\ufeff\u200b]*(?:{OPENING}.*?(?:{CLOSING}\s*|\Z))+",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
# A tag that a sentence speaks of: in quotes, or as one of its words.
_MENTION = re.compile(rf"(?<=[`'\"]){CLOSING}[`'\"]|(?<=\w ){CLOSING}(?: [a-z]+ |[.,;:)])")
_SIGNS = ("hink", "HINK", "hought>", "|channel", "channel|")  # quicker to look for than a tag
_ANSWERS = ("output", "reference")
_THOUGHTS_OF_A_MESSAGE = ("reasoning_content", "reasoning", "thinking", "thinking_blocks")
_DEEPEST_PART = 8  # levels within a reply
_ASSISTANT = ("assistant", "ai", "model")


def without_thoughts(value: Any) -> Any:
    """A text without its `<think>` blocks. Any other value, and a text without thoughts, is returned as it is."""
    if not isinstance(value, str) or not any(map(value.__contains__, _SIGNS)) or not (first := _TAG.search(value)):
        return value
    text = value
    is_data = text.lstrip().startswith(('{"', "{\n", "```"))
    if first["closing"] and not is_data and not _MENTION.match(text, first.start()):
        text = text[first.end() :]  # some chat templates put the opening tag in the prompt
    text = _BLOCKS.sub(lambda block: block["code"] or "", text)
    return value if text == value else text.strip()


def answers_without_thoughts(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """The fields of a case or of a target's output, with thoughts taken off each answer, also in `messages`."""
    for name in _ANSWERS:
        given = fields.get(name)
        answer = _without_thought_parts(given) if isinstance(given, list | dict) else without_thoughts(given)
        if answer is not given and answer != given:
            fields = {**fields, name: answer}
    if isinstance(messages := fields.get("messages"), list):
        fields = {**fields, "messages": [_said(item) if _is_assistants(item) else item for item in messages]}
    return fields


def _without_thought_parts(value: Any, depth: int = _DEEPEST_PART) -> Any:
    """An answer that is a provider's whole reply, or its list of parts, without those that hold its thoughts."""
    if depth and isinstance(value, list):
        return [_without_thought_parts(item, depth - 1) for item in value if not _is_thought_part(item)]
    if depth and isinstance(value, dict):
        hidden = _THOUGHTS_OF_A_MESSAGE if _is_assistants(value) else ()
        return {key: _without_thought_parts(item, depth - 1) for key, item in value.items() if key not in hidden}
    return value


def _is_thought_part(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kind = item.get("type")
    is_reasoning = kind == "reasoning" and ("summary" in item or item.keys() <= {"type", "text", "reasoning"})
    return is_reasoning or (kind == "thinking" and kind in item) or (item.get("thought") is True and "text" in item)


def _is_assistants(message: Any) -> bool:
    return isinstance(message, dict) and str(message.get("role") or message.get("type")).lower() in _ASSISTANT


def _said(content: Any) -> Any:
    """A message, its list of parts or one part, without thoughts in its text."""
    if isinstance(content, list):
        return [_said(part) for part in content]
    if isinstance(content, dict) and content.get("type") != "tool_result":
        return content | {key: _said(content[key]) for key in ("content", "parts", "text") if key in content}
    return without_thoughts(content)
