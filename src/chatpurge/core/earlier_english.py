"""Reads the English that earlier releases stored and signed, where this one has phrases.

It is in editions of the terms, in discovery's findings, in a confirmed request's `remaining`, and in signed
files. Nothing is lost here: what matches no phrase is kept whole, as text.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import Annotated

from pydantic import BeforeValidator

from chatpurge.core.phrases import Phrase, Say, store_named, text

# The former English of each phrase that has been reworded. The others are known by their present English.
_REWORDED = {"Its deletion is still being tried.": Say.not_deleted_yet}
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


@cache
def _patterns() -> list[tuple[re.Pattern[str], Say]]:
    """A pattern for each phrase's English, with its code. The longest come first, as the most specific."""
    table = {code.value: code for code in Say if code not in (Say.text, Say.function, Say.provider)}
    patterns = []
    for english, code in sorted((table | _REWORDED).items(), key=lambda row: -len(row[0])):
        groups = {name: f"(?P<{name}>{'[a-z_ ]' if name == 'kind' else '.'}+?)" for name in code.parameters}
        patterns.append((re.compile(re.sub(r"\\([{}])", r"\1", re.escape(english)).format(**groups)), code))
    return patterns


@lru_cache(maxsize=1024)
def phrase(english: str) -> Phrase:
    nested: dict[str, Callable[[str], Phrase]] = {"what": phrase, "store": store_named}
    nested |= dict.fromkeys(("area", "home", "kind", "terms"), text)
    for pattern, code in _patterns():
        if match := pattern.fullmatch(english):
            return code(**{n: nested[n](one) if n in nested else one for n, one in match.groupdict().items()})
    return text(english)


def notes(note: str | None) -> Iterator[Phrase]:
    """A note joined several phrases. Sentences in a row that match none were one piece of text."""
    sentences = map(phrase, _SENTENCE_END.split(note) if note else ())
    for is_text, run in groupby(sentences, key=lambda one: one.code is Say.text):
        phrases = list(run)
        yield from [text(" ".join(map(str, phrases)))] if is_text else phrases


# For a stored field that was English in earlier releases.
StoredPhrase = Annotated[Phrase, BeforeValidator(lambda one: phrase(one) if isinstance(one, str) else one)]
