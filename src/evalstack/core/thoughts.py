"""A model's thoughts, which are never part of its answer."""

import re
from collections.abc import Mapping
from typing import Any

_NAME = r"(?:\w{1,10}:)?(?:think(?:ing)?|thought)"  # also <seed:think> and <budget:thinking>
_CHANNEL = r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>{}<\|message\|>"  # as gpt-oss writes it
OPENING = rf"(?:<{_NAME}>|\[THINK\]|◁think▷|{_CHANNEL.format('analysis')}|<\|channel>thought)"
CLOSING = rf"(?:</{_NAME}>|\[/THINK\]|◁/think▷|{_CHANNEL.format('final')}|<channel\|>)"
_TAG = re.compile(rf"{OPENING}|(?P<closing>{CLOSING})", re.IGNORECASE)
_THOUGHTS = rf"(?:{OPENING}.*?(?:{CLOSING}\s*|\Z))+"  # they run to the end of a reply that was cut off
_CODE_BLOCK = r"^```.*?^```"  # code is matched so as to be kept
_AT_LINE_START = rf"^[ \t\ufeff\u200b]*{_THOUGHTS}"
_FLAGS = re.IGNORECASE | re.DOTALL | re.MULTILINE
_BLOCKS_IN_DATA = re.compile(rf"(?P<kept>{_CODE_BLOCK})|{_AT_LINE_START}", _FLAGS)
# Within a line, a tag opens thoughts where it cannot be a word of the sentence: after its end, joined to a word, after
# the speaker's label, or at the end of the line.
_OUTSIDE_A_SENTENCE = (
    r"(?:(?<=[\w.!?。！？])|(?<=[.!?] )(?<!e\.g\. )(?<!i\.e\. )|(?<=^answer: )|(?<=^assistant: ))"
    rf"(?!{OPENING}(?:(?-i: [a-z]+ )(?![^<]{{0,2000}}</)|[.,;:)]))|(?={OPENING}\r?\n)"
)
# As in `List<Thought>` and `f<thinking>(3)`, which nothing closes.
_TYPE = rf"\w(?:(?-i:<Th[a-z]{{3,6}}>)|<{_NAME}>(?=[(\[>]))(?![^<]{{0,2000}}</th)"
# No sentence ends with one of these words, so it goes on in the next line.
_AWAITED = rf"\b(?:the|(?-i:a)|an|its|with|within|inside|between|of|as|and|or|uses?|using|writes?) {OPENING}"
_BLOCKS = re.compile(
    rf"(?P<kept>{_CODE_BLOCK}|`[^`\n]{{1,200}}`|{_TYPE}|{_AWAITED})"
    rf"|{_AT_LINE_START}|(?P<within>{_OUTSIDE_A_SENTENCE}){_THOUGHTS}",
    _FLAGS,
)
# These are also ordinary names in XML and in a prompt's own format, so they hold thoughts only ahead of the answer.
_OTHER_NAME = "reasoning|thoughts|scratchpad|inner_monologue|reflection"
_OTHER_OPENING = rf"<(?:{_OTHER_NAME})>(?! (?:is|and|tags?|marks) )|<\|(?:begin_of_thought|START_THINKING)\|>"
_OTHER_CLOSING = rf"</(?:{_OTHER_NAME})>|<\|(?:end_of_thought|END_THINKING)\|>"
_IS_THE_ANSWER = rf"<(reflection|thoughts)>(?:(?!{_OTHER_CLOSING}).)*+</\1>\s*\Z"  # a prompt may ask for just that
_OTHER_THOUGHTS = rf"(?!{_IS_THE_ANSWER})(?:{_OTHER_OPENING}).*?(?:(?:{_OTHER_CLOSING})\s*|\Z)"
_AHEAD_OF_THE_ANSWER = re.compile(rf"[\s\ufeff\u200b]*(?:{_OTHER_THOUGHTS}|{_THOUGHTS})+", _FLAGS)
# A tag that a sentence speaks of: in quotes, or as one of its words.
_MENTION = re.compile(rf"(?<=[`'\"]){CLOSING}[`'\"]|(?<=\w ){CLOSING}(?: [a-z]+ |[.,;:)])")

# The opening and the closing of each form above.
MARKUP = (
    *((f"<{name}>", f"</{name}>") for name in ("think", "thinking", "thought", "seed:think", *_OTHER_NAME.split("|"))),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
)

_ANSWERS = ("output", "reference")
_THOUGHTS_OF_A_MESSAGE = ("reasoning_content", "reasoning", "thinking", "thinking_blocks")
_DEEPEST_PART = 8  # levels within a reply
_ASSISTANT = ("assistant", "ai", "model")


def without_thoughts(value: Any) -> Any:
    """A text without its `<think>` blocks. Any other value, and a text without thoughts, is returned as it is."""
    if not isinstance(value, str) or not ("<" in value or "[THINK]" in value or "◁" in value):
        return value
    text = value
    if first := _TAG.search(text):
        is_data = text.lstrip().startswith(('{"', "{\n", '["', "[{", "```"))
        if first["closing"] and not is_data and not _MENTION.match(text, first.start()):
            text = text[first.end() :]  # some chat templates put the opening tag in the prompt
        text = (_BLOCKS_IN_DATA if is_data else _BLOCKS).sub(_in_place_of, _after_opening_thoughts(text))
    text = _after_opening_thoughts(text)
    return value if text == value else text.strip()


def _after_opening_thoughts(text: str) -> str:
    return text[found.end() :] if (found := _AHEAD_OF_THE_ANSWER.match(text)) else text


def _in_place_of(block: re.Match[str]) -> str:
    """Code as it is. Of thoughts nothing, but for a space where they parted two words."""
    is_joined = block.groupdict().get("within") is not None and block.string[block.start() - 1] != " "
    return block["kept"] or " " * is_joined


def answers_without_thoughts(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """The fields of a case or of a target's output, with thoughts taken off each answer, also in `messages`."""
    for name in _ANSWERS:
        given = fields.get(name)
        answer = _without_thought_parts(given) if isinstance(given, dict) else without_thoughts(given)
        if answer is not given and answer != given:
            fields = {**fields, name: answer}
    if isinstance(messages := fields.get("messages"), list):
        fields = {**fields, "messages": [_said(item) if _is_assistants(item) else item for item in messages]}
    return fields


def _without_thought_parts(value: Any, depth: int = _DEEPEST_PART) -> Any:
    """An answer that has a provider's reply somewhere within it, without the parts that hold its thoughts."""
    if depth and isinstance(value, list):
        return [_without_thought_parts(item, depth - 1) for item in value if not _is_thought_part(item)]
    if depth and isinstance(value, dict):
        hidden = _THOUGHTS_OF_A_MESSAGE if _is_assistants(value) and "content" in value else ()
        return {key: _without_thought_parts(item, depth - 1) for key, item in value.items() if key not in hidden}
    return value


def _is_thought_part(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kind = item.get("type")
    is_reasoning = kind == "reasoning" and (
        isinstance(item.get("summary"), list) or item.keys() == {"type", "reasoning"}
    )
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
