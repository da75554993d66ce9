"""A document or a trace that names several owners goes with the last of them."""

import pytest

from tests.connectors.stores import DELETED, SHARED, Index, Traces, waiting
from tests.connectors.test_contract import case

USERS = {"opensearch": {"user_field": "user_id", "created_field": "created"}, "langfuse": {"user": "{user}"}}


@pytest.fixture(params=[case(name) for name in USERS])
def app(request, deploy):
    store = Index(request.getfixturevalue("opensearch")) if request.param == "opensearch" else Traces()
    app = deploy(store, **USERS[request.param])
    app.chat("c1", items=0), app.chat("c2", user="u2", items=0)
    return app


def test_guarantee_2_it_stays_while_another_chat_lives_and_the_receipt_says_so(app):
    shared = app.store.share(chats=["c1", "c2"])
    app.chat("c1", items=1)
    assert [one["items"] for one in app.trial(chat_id="c1")["subjects"]] == [1]
    app.delete("c1")
    assert (app.store.stored(), app.outcome("c1")) == ({shared}, SHARED)
    app.delete("c2")
    assert (app.store.stored(), app.outcome("c2")) == (set(), DELETED)
    assert len(app.remains(chat_id="c1") - app.remains(chat_id="c2")) == 1


@pytest.mark.parametrize("held", [{"chat_id": "c2"}, {"user_id": "u2"}])
def test_guarantee_5_it_stays_while_another_chat_is_held(app, held):
    shared = app.store.share(chats=["c1", "c2"])
    hold = app.decide("holds", **held)
    app.delete("c1", "c2")
    assert (app.store.stored(), app.outcome("c1")) == ({shared}, SHARED)
    app.release(hold)
    assert (app.store.stored(), app.outcome("c2")) == (set(), DELETED)


def test_guarantee_2_it_stays_during_another_chats_cooldown(app):
    shared, account = app.store.share(chats=["c1", "c2"]), app.world.account()
    account.chat("c1").delete()
    app.world.advance(seconds=app.world.config.cooldown_seconds)
    account.chat("c2").delete()
    app.world.run_for(seconds=app.world.config.cooldown_seconds - 1)
    assert app.store.stored() == {shared}
    app.world.run_for(hours=4)
    assert app.store.stored() == set()


def test_guarantee_3_two_chats_that_go_together_do_not_leave_it_to_each_other(app):
    app.store.share(chats=["c1", "c2", "long-gone"])
    app.delete("c1", "c2")
    assert (app.store.stored(), app.outcome("c1"), app.outcome("c2")) == (set(), DELETED, DELETED)


def test_guarantee_4_the_second_pass_still_finds_a_late_write(app):
    shared = app.store.share(chats=["c1", "c2"])
    app.world.account().chat("c1").delete()
    app.world.first_pass()
    app.store.put("acme", "c1", "u1")
    app.world.run_for(hours=4)
    assert (app.store.stored(), app.outcome()) == ({shared}, SHARED)


@pytest.mark.parametrize("names", [{"chats": ["c1", "unknown"]}, {"chats": ["c1"], "users": ["u1", "u2"]}])
def test_guarantee_5_it_waits_for_a_hold_whose_owner_has_no_purge_to_come(app, names):
    shared = app.store.share(**names)
    app.chat("c1", items=1)
    hold = app.decide("holds", user_id="u2")
    app.delete("c1")
    assert (app.store.stored(), app.outcome()) == ({shared}, waiting("SharedWithHeld"))
    assert app.world.receipt(chat_id="c1")["waiting_on"] == "hold"
    app.release(hold)
    assert (app.store.stored(), app.outcome()) == (set(), DELETED)


def test_it_goes_with_the_last_user_even_after_the_first_ones_receipt_has_lapsed(app):
    shared = app.store.share(users=["u1", "u2"])
    app.world.advance(seconds=1)
    app.decide("purges", user_id="u1")
    assert app.store.stored() == {shared}
    app.store.mock.visible_days = None
    app.world.advance(days=500)
    app.world.lapse()
    # The first user's id is in use again, and this one is theirs too.
    later = app.store.share(users=["u1", "u2"])
    app.world.advance(seconds=1)
    app.decide("purges", user_id="u2")
    assert app.store.stored() == {later}
    assert "u1" not in str([row for row in app.world.rows("ledger") if "PURGED_USERS" in str(row)])


def test_two_users_who_go_together_do_not_leave_it_to_each_other(app):
    app.store.share(users=["u1", "u2"])
    app.world.advance(seconds=1)
    app.world.api("POST", "/v1/purges", account_id="acme", user_id="u1", ticket="T-1")
    app.decide("purges", user_id="u2")
    assert app.store.stored() == set()


def test_it_goes_with_the_last_account(app):
    app.chat("c1", account="acme2", items=0)
    shared = {app.store.share(accounts=["acme", "acme2"], chats=[one]) for one in ("c1", "forgotten")}
    app.decide("offboardings")
    assert app.store.stored() == shared
    app.decide("offboardings", "acme2")
    assert app.store.stored() == set()
