"""Words, numbers and times in a reader's language and time zone.

Messages are written in English. Each feature has a gettext domain, `translations/LANG/DOMAIN.po`, which is
read as it is, so there is nothing to compile. Its `X-Sources` header names the files that use it.
"""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from functools import cache
from importlib.resources import files
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from babel import dates, lists, numbers
from babel.messages.pofile import read_po

from chatpurge.core.errors import InvalidInput

Language = Literal["en", "ja"]
LANGUAGES: tuple[Language, ...] = get_args(Language)

# British English puts the day first. A locale that is added here must be bundled too: see cdk/bundle.py.
_LOCALES = {"en": "en_GB", "ja": "ja"}


def translatable(message: str) -> str:
    """Marks a message that is kept in a table, and translated where it is used."""
    return message


@cache
def catalogue(domain: str, lang: str) -> Mapping[str, str]:
    """By the English message, or its singular. Japanese has one form for every number."""
    if lang == "en":
        return {}
    with files(__package__).joinpath("translations", lang, f"{domain}.po").open("rb") as file:
        messages = [message for message in read_po(file, abort_invalid=True) if message.id]
    return {_first(message.id): _first(message.string or "") for message in messages}


def _first(forms: str | Iterable[str]) -> str:
    return forms if isinstance(forms, str) else next(iter(forms))


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(f"{name!r} is not a time zone; give one such as Asia/Tokyo") from None


class Translator:
    """Name it `_`, so that its messages are found: `_("Erased on {day}", day=_.day(when))`.

    It gives plain text, which a template escapes like any other.
    """

    def __init__(self, domain: str, lang: str = "en", timezone: str = "UTC") -> None:
        if lang not in LANGUAGES:
            raise InvalidInput(f"the language must be one of {', '.join(LANGUAGES)}, not {lang!r}")
        self.zone = zone_named(timezone)
        self.lang = lang
        self.timezone = timezone
        self._locale = _LOCALES[lang]
        self._messages = catalogue(domain, lang)

    def __call__(self, message: str, /, **values: object) -> str:
        text = self._messages.get(message) or message
        return text.format(**values) if values else text

    def plural(self, one: str, many: str, number: float, /, **values: object) -> str:
        """`{count}` is the number, with its separators."""
        text = self._messages.get(one) or (one if number == 1 else many)
        return text.format(count=self.number(number), **values)

    def number(self, number: float) -> str:
        return numbers.format_decimal(number, locale=self._locale)

    def listed(self, parts: Iterable[str]) -> str:
        return lists.format_list(list(parts), locale=self._locale)

    def in_a_row(self, parts: Iterable[str]) -> str:
        """As `listed`, with no "and"."""
        return ("、" if self.lang == "ja" else ", ").join(parts)

    def sentences(self, sentences: Iterable[str]) -> str:
        return ("" if self.lang == "ja" else " ").join(sentences)

    def day(self, when: date | datetime) -> str:
        """`27 December 2026`, or `2026年12月27日`."""
        local = when.astimezone(self.zone).date() if isinstance(when, datetime) else when
        return dates.format_date(local, "long", locale=self._locale)

    def moment(self, when: datetime) -> str:
        """The day and the minute. A page names its zone once.

        When summer time ends an hour comes twice, so a time in it also has its offset: `01:30 (UTC-0400)`.
        """
        local = when.astimezone(self.zone)
        is_repeated = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
        offset = f" (UTC{local:%z})" if is_repeated else ""
        return f"{self.day(when)}{' ' if self.lang == 'ja' else ', '}{local:%H:%M}{offset}"
