"""Facts are codes with parameters. Their English is made last, and earlier releases' English still opens."""

import json
import re
from importlib.resources import files

import pytest

from chatpurge.catalogue import model_names
from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.core import earlier_english
from chatpurge.core.facts import Fact, merged
from chatpurge.core.phrases import Say, text
from chatpurge.core.receipt import Receipt, RemainingCopy
from chatpurge.evidence.receipt_phrases import DOMAIN, translated
from chatpurge.evidence.receipt_views import as_text
from chatpurge.evidence.translation import catalogue
from tests.operations.sample import chats
from tests.promises.test_signed_files import RECEIPTS, payload

# These are only a name, or a piece of text that is data.
BARE = (Say.text, Say.function, Say.provider)


def is_english(words):
    return bool(re.search("[a-z] [a-z]", words)) or words.isascii()


def test_every_code_has_its_japanese():
    assert [code.name for code in Say if code not in BARE and code.value not in catalogue(DOMAIN, "ja")] == []


def test_every_text_of_the_catalogue_and_the_presets_has_its_japanese():
    texts = set(model_names._COUNTRIES.values())
    for terms in Catalogue().providers.values():
        texts.add(terms.place)
        for copy in terms.copies.values():
            texts |= {
                copy.what,
                copy.note,
                copy.place,
                copy.if_not_found and copy.if_not_found.note,
            }
    for preset in files("chatpurge.sources.mapped").joinpath("presets").iterdir():
        for copy in json.loads(preset.read_text("utf-8")).get("unreachable", ()):
            texts |= {copy["what"], copy.get("place")}
    phrases = [text(one) for one in texts - {None, "CloudWatch Logs"}]
    for model in ("opaque", "a.b", *(f"{area}.a.b" for area in ("global", *model_names._GEOGRAPHIES))):
        phrases += [model_names.bedrock_place(model, region) for region in (None, "ap-northeast-1")]
    disputes = (copy.disputed for terms in Catalogue().providers.values() for copy in terms.copies.values())
    phrases += [Say.disputed(terms=text(one)) for one in disputes if one]
    phrases += [earlier_english.phrase(str(one)) for one in phrases]
    assert [str(one) for one in phrases if is_english(translated(one, "ja"))] == []


def test_a_name_or_an_operators_words_are_never_taken_for_a_phrase():
    assert translated(Say.replica(table="chat"), "ja") == "テーブル chat のレプリカ"
    for words in ("Source code {of} the app", "Our own words. Two of them."):
        assert [translated(text(words), lang) for lang in ("en", "ja")] == [words, words]


@pytest.mark.parametrize("code", [code for code in Say if code not in BARE], ids=lambda code: code.name)
def test_the_english_of_an_earlier_release_is_read_back_as_its_code(code):
    english = str(code(**dict.fromkeys(code.parameters, "x")))
    phrase = earlier_english.phrase(english)
    assert (phrase.code, str(phrase)) == (code, english)


def test_a_line_that_an_earlier_release_stored_opens_whole_and_is_not_listed_twice():
    note = "It could not be deleted. Ask the vendor. They know. There are 3 more."
    english = {"holder": "search", "what": "Data in this store", "place": "Unknown", "note": note}
    earlier = Fact.model_validate(english | {"bound": "unknown"})
    assert earlier.english() == english
    assert [one.code for one in earlier.notes] == [Say.undeletable, Say.text, Say.more_backups]
    present = earlier.but(holder=Say.function(name="search"))
    assert merged([present, earlier]) == [present]


@pytest.mark.parametrize("name", RECEIPTS)
def test_every_line_that_an_earlier_release_signed_keeps_its_english_and_has_its_japanese(name):
    receipt = Receipt.model_validate(payload(name))
    lines = [copy.line for copy in receipt.remaining_copies]
    signed = [
        copy.model_dump(include={"holder", "what", "place", "note"}) for copy in receipt.remaining_copies
    ]
    assert [line.english() for line in lines] == signed != []
    phrases = [*receipt.phrased_notes, *(one for line in lines for one in (line.what, *line.notes))]
    assert [str(one) for one in phrases if is_english(translated(one, "ja"))] == []


def test_a_code_of_a_later_release_is_shown_by_its_english(world):
    chats(world, "a")[0].delete()
    receipt = world.receipt(chat_id="a")
    later = {"code": "not_invented_yet"}
    receipt["remaining_copies"][0]["phrases"]["what"], receipt["remaining_copies"][0]["what"] = (
        later,
        "A new copy",
    )
    receipt["note_phrases"], receipt["notes"] = [later], ["A new note."]
    shown = as_text(Receipt.model_validate(receipt))
    assert ("A new copy" in shown, "A new note." in shown) == (True, True)


def test_the_json_has_each_line_in_english_and_as_codes():
    fact = Fact(
        holder=Say.our_backups(), what=Say.replica(table="t"), place=text("eu-west-1"), bound="unknown"
    )
    copy = RemainingCopy.of(fact).model_dump(mode="json")
    assert copy["what"] == "A replica of table t"
    assert copy["phrases"]["what"] == {"code": "replica", "params": {"table": "t"}}
