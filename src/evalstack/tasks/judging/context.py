"""What a judge needs beside a question and its answer: the turns that came before, and the images."""

from collections.abc import Sequence

from evalstack.core.messages import Chat, Image, Message, Part, as_transcript
from evalstack.core.messages.image_parts import with_parts
from evalstack.core.templating.templates import fence


def with_turns(chat: Chat, turns: Sequence[Message]) -> Chat:
    """They are added to the filled prompt, so that one prompt serves single questions and conversations."""
    at = next((at for at in reversed(range(len(chat))) if chat[at]["role"] == "user"), None)
    if not turns or at is None:
        return chat
    content = f"The conversation so far:\n{fence(as_transcript(turns), 'conversation')}\n{chat[at]['content']}"
    return [*chat[:at], chat[at] | {"content": content}, *chat[at + 1 :]]


def with_images(chat: Chat, images: Sequence[Image], caption: str) -> Chat:
    """They are numbered as a transcript numbers them."""
    parts: list[Part] = [part for number, image in enumerate(images, 1) for part in (f"{caption} {number}:", image)]
    return with_parts(chat, parts)
