"""Words the English in a receipt's JSON for an outsider: who keeps what, where, and the notes.

These are stored and signed as English, so they are looked up by their text, a sentence at a time. What the
catalogue lacks, such as an operator's own words, stays as it is.
"""

import re
from collections.abc import Mapping
from functools import cache

from chatpurge.core.copies import OUR_SERVICES
from chatpurge.evidence.translation import catalogue

DOMAIN = "receipt_phrases"
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
# In place of the operator's terms, which a customer does not know.
_PLAIN_ENGLISH = {
    OUR_SERVICES: "Our AWS services",
    "Source {name}": "Our app “{name}”",
    "Chats in table {table}: none is erased while the source is in observe mode": (
        "Chats in table {table}: erasure is not switched on for this app"
    ),
    "Chats in {store}, and their files: the source was removed first": (
        "Chats in {store}, and their files: the app was disconnected before they were erased"
    ),
    "Source {name} ({store}) was removed from the deployment before this erasure, and is not covered.": (
        "Our app “{name}” ({store}) was disconnected before this erasure, and is not covered."
    ),
    "If an attached app deleted a chat before we had read it, its user is unknown, and an erasure by user "
    "does not cover its provider copies.": (
        "If an app deleted a chat before we had noted whose it was, its provider copies are not covered."
    ),
}


def _messages(lang: str) -> Mapping[str, str]:
    return _PLAIN_ENGLISH if lang == "en" else catalogue(DOMAIN, lang)


@cache
def _patterns(lang: str) -> list[tuple[re.Pattern[str], str]]:
    """The messages that have placeholders, the most particular first."""
    messages = _messages(lang)
    return [
        (re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(message))), messages[message])
        for message in sorted(messages, key=len, reverse=True)
        if "{" in message
    ]


def _sentence(text: str, lang: str) -> str:
    messages = _messages(lang)
    if text in messages:
        return messages[text]
    for pattern, translation in _patterns(lang):
        if match := pattern.fullmatch(text):
            return translation.format(**{name: messages.get(v, v) for name, v in match.groupdict().items()})
    return text


def translated(text: str, lang: str) -> str:
    return " ".join(_sentence(one, lang) for one in _SENTENCE_END.split(text)).replace("。 ", "。")
