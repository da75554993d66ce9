"""A copy's outcome can be replaced after its purge was confirmed. The receipt keeps what it said."""

import pytest

from chatpurge.core import clock, keys
from chatpurge.core.copies import Attempt
from chatpurge.ledger import copies
from chatpurge.purge.erasing import batch
from tests.connectors.conftest import deploy  # noqa: F401
from tests.connectors.stores import DELETED, Function, Provider, Vectors

SHARED = "Vectors whose keys another owner tracked too: they go with the last of their owners"

# ruff: noqa: F811


def lines(app, **subject):
    return {(one["holder"], one["what"]) for one in app.world.receipt(**subject)["remaining_copies"]}


def track(app, key, chat_id, account="acme"):
    app.world.account(account).track(connection="store", kind="vector", remote_id=key, chat_id=chat_id)


def share(app, chat_id):
    """A chat whose one vector another account's chat has tracked too."""
    (key,) = app.chat(chat_id, items=1)
    app.chat("c9", account="other", items=0)
    track(app, key, "c9", "other")
    return key


def test_a_shared_key_that_is_tracked_again_stays_on_the_receipt(deploy):
    app = deploy(Vectors())
    key = share(app, "c1")
    app.delete()
    app.delete("c9", account="other")
    track(app, key, "c1")
    assert SHARED in app.remains(chat_id="c1")
    for _ in range(2):
        app.world.run_for(hours=4)
        assert (app.outcome(), app.remains(chat_id="c1")) == ((True, {("not_found", None)}), {SHARED})
        track(app, key, "c1")


def test_a_waived_copy_that_is_deleted_after_all_stays_on_the_receipt(deploy):
    app = deploy(Provider())
    (file_id,) = app.chat(items=1)
    app.store.go_down()
    app.world.account().chat("c1").delete()
    app.world.first_pass()
    app.decide("waivers")
    said = lines(app, chat_id="c1")
    app.store.heal()
    app.world.account().track(connection="store", kind="file", remote_id=file_id, chat_id="c1")
    app.world.run_for(hours=4)
    assert (app.store.stored(), app.outcome()) == (set(), DELETED)
    assert said <= lines(app, chat_id="c1")


@pytest.mark.parametrize("is_old", [True, False])
def test_a_reopened_accounts_new_copies_neither_hide_a_line_nor_add_one(deploy, is_old):
    app = deploy(Vectors())
    share(app, "c1") if is_old else app.chat()
    app.decide("offboardings")
    # The outcomes lapse, and the account's receipt does not.
    for (pk, sk), _ in app.world.rows("ledger").items():
        if pk == keys.outcomes_partition("acme"):
            app.world.stores.db.commit(app.world.stores.ledger.delete(keys.Key(pk, sk)))
    assert app.remains() == ({SHARED} if is_old else set())
    assert app.world.cli("reopen", "acme", "--ticket", "T-1").code == 0
    app.world.advance(seconds=1)
    share(app, "c2")
    app.delete("c2")
    assert (app.remains(chat_id="c2"), app.remains()) == ({SHARED}, {SHARED} if is_old else set())


@pytest.mark.parametrize("late", [Attempt("not_found"), Attempt("pending", "Timeout")])
def test_a_worker_that_was_overtaken_leaves_the_outcome_alone(deploy, monkeypatch, late):
    app = deploy(Function())
    app.chat()
    app.world.account().chat("c1").delete()
    app.world.advance(seconds=app.world.config.cooldown_seconds + 1)

    def stall(*_, **__):
        stalled.undo()
        app.world.run_for(hours=4)
        assert app.outcome() == DELETED
        return late

    with monkeypatch.context() as stalled:
        stalled.setattr(app.world.pipeline.deleter, "notify", stall)
        batch.erase_batch(app.world.pipeline, [keys.record("acme", "chat", "c1")], clock.Deadline(60))
    app.world.run_for(hours=4)
    assert app.outcome() == DELETED


def test_a_delete_whose_outcome_was_lost_puts_no_summary_line_on_an_accounts_receipt(deploy):
    app = deploy(Provider())
    app.chat(items=1)
    app.store.mock.objects.clear()
    app.decide("offboardings")
    said = app.world.receipt()["remaining_copies"]
    [missed] = copies.outcomes(app.world.stores, "acme", "")
    assert missed.outcome == "not_found"
    # A crash between the two writes leaves this row. A later delete of the same sort would displace it.
    copies.note_usage(app.world.stores, [missed.but(outcome="deleted")])
    assert app.world.receipt()["remaining_copies"] == said


def test_an_accounts_receipt_keeps_an_answer_that_a_call_without_the_users_id_replaced(deploy):
    app = deploy(Function())
    app.chat()
    app.decide("offboardings")
    stores, said = app.world.stores, app.world.receipt()["copies"]
    [before] = (one for one in copies.outcomes(stores, "acme", "") if one.kind == "chat")
    # A store that is added later makes a purge ask again, when only a digest of the user is left.
    unasked = before.but(outcome="undeletable", error="UnknownUser", settled_at=clock.now())
    stores.db.commit(*copies.write_outcome(stores, unasked.but(token=""), before))
    assert [(one["kind"], one["outcome"]) for one in app.world.receipt()["copies"]] == [
        (one["kind"], one["outcome"]) for one in said
    ]
