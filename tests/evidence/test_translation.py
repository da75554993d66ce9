from datetime import UTC, datetime
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po

import chatpurge
from chatpurge.core.errors import InvalidInput
from chatpurge.evidence import pages
from chatpurge.evidence.translation import Translator, catalogue

PACKAGE = Path(chatpurge.__file__).parent
CATALOGUES = sorted(PACKAGE.glob("evidence/translations/*/*.po"))
KEYWORDS = {"_": (1,), "plural": (1, 2), "translatable": (1,)}
EXTRACTORS = {".py": "python", ".j2": "jinja2.ext:babel_extract"}


def sources(po):
    patterns = po.read_text("utf-8").partition("X-Sources:")[2].partition("\\n")[0].split()
    return [path for pattern in patterns for path in PACKAGE.glob(pattern) if path.suffix in EXTRACTORS]


def messages(path):
    found = extract_from_file(EXTRACTORS[path.suffix], path, KEYWORDS, options={"silent": "false"})
    return {message if isinstance(message, str) else message[0] for _, message, *_rest in found}


def placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name} - {"count"}


@pytest.mark.parametrize("po", CATALOGUES, ids=lambda po: po.stem)
def test_no_message_lacks_its_translation(po):
    translated = catalogue(po.stem, po.parent.name)
    used = {message for path in sources(po) for message in messages(path)}
    assert sources(po)
    assert sorted(message for message in used if not translated.get(message)) == []
    assert [one for one, text in translated.items() if placeholders(one) != placeholders(text)] == []
    with po.open("rb") as file:
        assert [message.id for message in read_po(file) if message.id and message.fuzzy] == []


@pytest.fixture
def english():
    return Translator("any", "en", "Asia/Tokyo")


def test_a_time_is_told_in_the_zone_that_was_asked_for(english):
    assert english.moment(datetime(2026, 12, 31, 15, 5, tzinfo=UTC)) == "1 January 2027, 00:05"
    assert english.plural("{count} chat", "{count} chats", 1200) == "1,200 chats"


@pytest.mark.parametrize("zone", ["Tokyo", "", "Asia", "../etc/passwd"])
def test_an_unknown_zone_or_language_is_refused(zone):
    with pytest.raises(InvalidInput, match="not a time zone"):
        Translator("any", "en", zone)
    with pytest.raises(InvalidInput, match="en, ja"):
        Translator("any", "fr")


def test_a_page_carries_its_own_style(english):
    page = pages.render("evidence/page.html.j2", english)
    assert '<html lang="en">' in page
    assert "size: A4" in page
