"""A file that a release signed stays valid, so `verify` must accept it and show what it says."""

import json

import pytest
from jwcrypto import jwk, jws

from tests.operations.sample import as_json
from tests.promises import RELEASED

# The first release signed nothing. These were made with `--signed` and `public-key`.
SIGNED = RELEASED / "c48d418" / "signed"
KEY = SIGNED / "key.pem"
RECEIPTS = ("chat.jws", "request.jws", "user.jws")
FILES = (*RECEIPTS, "report.jws")


def payload(name):
    token = jws.JWS()
    token.deserialize((SIGNED / name).read_text().strip(), jwk.JWK.from_pem(KEY.read_bytes()), alg="ES256")
    return json.loads(token.payload)


@pytest.mark.parametrize("name", FILES)
def test_verify_prints_the_json_that_was_signed(world, name):
    assert as_json(world.cli("verify", SIGNED / name, "--key", KEY, "--json")) == payload(name)


@pytest.mark.parametrize(
    ("lang", "last_copy_lapses", "period_ends"),
    [("en", "30 August 2026", "1 June 2026"), ("ja", "2026年8月30日", "2026年6月1日")],
)
@pytest.mark.parametrize("name", FILES)
def test_verify_shows_it_as_text_and_as_a_page(world, tmp_path, name, lang, last_copy_lapses, period_ends):
    command, page = ("verify", SIGNED / name, "--key", KEY, "--lang", lang), tmp_path / "page.html"
    text = world.cli(*command)
    assert (text.code, world.cli(*command, "--html", page).code) == (0, 0)
    facts = ["acme", "Google Cloud", last_copy_lapses] if name in RECEIPTS else ["acme", period_ends]
    for shown in (" ".join(text.out.split()), page.read_text("utf-8")):
        assert [one for one in facts if one not in shown] == []


@pytest.mark.parametrize("name", RECEIPTS)
def test_verify_finds_only_the_chats_that_were_erased(world, name):
    command = ("verify", SIGNED / name, "--key", KEY, "--chat")
    assert [world.cli(*command, chat_id).code for chat_id in ("c1", "c10", "absent")] == [0, 1, 1]
