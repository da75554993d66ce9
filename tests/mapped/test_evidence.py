"""A user's receipt, its signature and `show`, on attached apps."""

import re

import pytest

from chatpurge.core import clock
from chatpurge.ledger import records
from tests.guarantees.test_7_changes_of_settings import redeploy
from tests.mapped.apps import without
from tests.operations.sample import as_json, outcomes
from tests.operations.test_receipts import Page
from tests.operations.test_signatures import signed


@pytest.mark.parametrize("name", ["genu", "bedrock"])
def test_a_users_receipt_follows_their_chats_and_no_others(request, world, name, purge, finish, tmp_path):
    app, file = request.getfixturevalue(name), tmp_path / "receipt.jws"
    before, user = app.state(), app.chats[0].user
    theirs = [chat for chat in app.chats if chat.user == user]
    living = {chat.id: "living" for chat in theirs}

    def read():
        receipt = signed(world, file, "--user", user)
        assert receipt == as_json(world.cli("receipt", "acme", "--user", user, "--json"))
        return receipt["state"], outcomes(receipt)

    assert (read(), 1 < len(theirs) < len(app.chats)) == (("hidden", living), True)
    purge(theirs[0])
    assert read() == ("hidden", living | {theirs[0].id: "pending"})
    finish()
    assert read() == ("hidden", living | {theirs[0].id: "purged"})
    purge(user_id=user)
    finish()
    assert read() == ("confirmed", dict.fromkeys(living, "purged"))
    assert app.state() == without(before, *theirs)


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize("fields", [{}, {"variant": "", "source": "builtin"}, {"variant": "other"}])
def test_a_forged_record_of_a_hidden_chat_is_not_signed(world, bedrock, purge, tmp_path, fields, is_removed):
    chat, now = bedrock.chats[0], clock.now()
    world.pipeline.terms.refresh()
    request = purge(chat)
    [record] = records.of_subject(world.stores, "acme", "chat", chat.id)
    forged = record.but(state="confirmed", erased_at=now, confirmed_at=now, **fields)
    world.stores.db.commit(world.stores.ledger.put(record.key, forged.row()))
    if is_removed:
        redeploy(world)
    for subject in (("--chat", chat.id), ("--request", request)):
        result = world.cli("receipt", "acme", *subject, "--signed", tmp_path / "receipt.jws")
        assert (result.code, "not signed" in result.err) == (1, True), subject


def test_show_does_not_say_that_all_has_gone_once_a_source_is_removed(world, bedrock, purge):
    purge(bedrock.chats[0])
    redeploy(world)
    for chat in bedrock.chats[:2]:
        [place] = as_json(world.cli("show", "acme", "--chat", chat.id, "--json"))["places"]
        assert (place["holder"], place["goes_at"]) == ("Source app", None)


def test_a_page_has_none_of_the_operators_words_for_an_attached_app(world, bedrock, attach, purge, tmp_path):
    def page(request):
        world.run_for(hours=5)
        assert world.cli("receipt", "acme", "--request", request, "--html", tmp_path / "page").code == 0
        return " ".join(Page((tmp_path / "page").read_text("utf-8")).text.split())

    attach(bedrock, mode="observe")
    pages = [page(purge(user_id=bedrock.chats[0].user))]
    attach(bedrock)
    stuck = purge(user_id=bedrock.chats[0].user)
    redeploy(world)
    world.run_for(hours=1)
    world.api("POST", "/v1/waivers", account_id="acme", source="app", ticket="T-9")
    pages += [page(stuck), page(purge(user_id="nobody"))]
    for text in pages:
        assert bedrock.table in text
        assert not re.search(r"(?i)\b(source|observe|attached|deployment)\b", text)
