"""A chat as a document."""

from collections.abc import Collection, Sequence
from typing import Any

from chatpurge.core import clock
from chatpurge.sources.builtin.rows import ChatRow
from chatpurge.store import encoding, markdown
from chatpurge.store.messages import Message
from chatpurge.store.saved_conversation import Said

EXTENSIONS = {"markdown": "md", "json": "json"}
CONTENT_TYPES = {"markdown": "text/markdown; charset=utf-8", "json": "application/json"}

_USUAL_ROLES = {"user", "assistant", "system", "developer", "tool"}
_TEXT_TYPES = ("text", "input_text", "output_text")


def render(chat: ChatRow, messages: Sequence[Message], format: str, saved: Sequence[Said] = ()) -> str:
    """The chat as Markdown or JSON. `saved` are the messages that an agent framework keeps in its state."""
    if format == "json":
        listed = [*map(message_fields, messages), *map(saved_fields, saved)]
        return _json(chat_fields(chat) | {"messages": listed}) + "\n"
    turns: list[Message | Said] = [*messages, *saved]
    roles = {one.role for one in turns}
    return heading(chat) + "".join(turn(one, roles) for one in turns)


def chat_fields(chat: ChatRow) -> dict[str, Any]:
    return {
        "id": chat.id,
        "title": encoding.label(chat.title, chat.title_json),
        "user": chat.user,
        "created_at": clock.to_datetime(chat.created_at).isoformat(),
    } | ({} if chat.metadata is None else {"metadata": encoding.from_json(chat.metadata)})


def message_fields(message: Message) -> dict[str, Any]:
    later = {"metadata": message.metadata, "edited_at": message.edited_at and message.edited_at.isoformat()}
    always = {"role": message.role, "content": message.content, "created_at": message.created_at.isoformat()}
    return always | {name: value for name, value in later.items() if value is not None}


def saved_fields(said: Said) -> dict[str, Any]:
    """The JSON fields of a framework's message. It has no date, since frameworks save none."""
    return {"role": said.role, "content": said.content, "created_at": None}


def heading(chat: ChatRow) -> str:
    title = markdown.one_line(chat.title) or markdown.one_line(chat.id)
    return f"# {title}\n\nCreated {clock.to_datetime(chat.created_at).isoformat()}\n"


def turn(message: Message | Said, other_roles: Collection[str] = ()) -> str:
    roles = _USUAL_ROLES | {markdown.one_line(role).casefold() for role in (message.role, *other_roles)}
    text = markdown.contained(encoding.printable(_markdown(message.content)), roles)
    return f"\n## {markdown.one_line(message.role)}\n\n{text}\n"


def _json(value: object) -> str:
    return encoding.for_reading(value, indent=2)


def _markdown(said: Any) -> str:
    blocks = said if isinstance(said, list) and any(map(_is_text_block, said)) else [said]
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: Any) -> str:
    if isinstance(block, str):
        return block
    # JSON escapes line breaks, so no line inside it can close the fence.
    return str(block["text"]) if _is_text_block(block) else f"```json\n{_json(block)}\n```"


def _is_text_block(block: object) -> bool:
    """Whether a content block is text. OpenAI and Anthropic give it a type; Bedrock and Gemini do not."""
    return (
        isinstance(block, dict)
        and isinstance(block.get("text"), str)
        and (len(block) == 1 or block.get("type") in _TEXT_TYPES)
    )
