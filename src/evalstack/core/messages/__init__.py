"""One typed model of a message: read from any provider's or framework's form, and written out for any provider."""

from evalstack.core.messages.calls import tool_call
from evalstack.core.messages.model import Attachment, Image, Message, Part, Role, ToolCall, UnknownForm
from evalstack.core.messages.reading import is_conversation, messages_to_show, read_messages, text_of
from evalstack.core.messages.writing import Chat, as_chat, as_log, as_transcript, transcript

__all__ = [
    "Attachment",
    "Chat",
    "Image",
    "Message",
    "Part",
    "Role",
    "ToolCall",
    "UnknownForm",
    "as_chat",
    "as_log",
    "as_transcript",
    "is_conversation",
    "messages_to_show",
    "read_messages",
    "text_of",
    "tool_call",
    "transcript",
]
