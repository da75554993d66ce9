"""Words a fact's phrases for a reader, in English or Japanese."""

from chatpurge.core.phrases import Phrase, Say, text
from chatpurge.evidence.translation import catalogue

DOMAIN = "receipt_phrases"
# The JSON uses the operator's terms, such as "source". A customer reads these instead.
_PLAIN_ENGLISH = {
    Say.our_services.value: "Our AWS services",
    Say.source.value: "Our app “{name}”",
    Say.observed_chats.value: "Chats in {store}: erasure is not switched on for this app",
    Say.waived_chats.value: (
        "Chats in {store}, and their files: the app was disconnected before they were erased"
    ),
    Say.removed_source.value: (
        "Our app “{name}” ({store}) was disconnected before this erasure, and is not covered."
    ),
    Say.unseen_chats.value: (
        "If an app deleted a chat before we had noted whose it was, its provider copies are not covered. "
        "They are erased when the chat would have expired."
    ),
}


def translated(phrase: Phrase | str, lang: str) -> str:
    """A string is looked up whole. If it has no translation, like an operator's words, it stays as it is."""
    messages = _PLAIN_ENGLISH if lang == "en" else catalogue(DOMAIN, lang)
    phrase = text(phrase) if isinstance(phrase, str) else phrase
    return phrase.worded(lambda english: messages.get(english, english))
