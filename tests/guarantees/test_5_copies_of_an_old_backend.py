"""A backend that still runs the released library tracks copies without claiming them."""

import pytest

from chatpurge.core import keys
from chatpurge.core.clock import Deadline
from chatpurge.ledger import claims_backfill
from chatpurge.purge.repair import entries_backfill
from tests.library.kit import place_hold, release_hold
from tests.library.test_old_library import old, publish  # noqa: F401
from tests.world import Crash


@pytest.fixture
def world(connect):
    return connect()


@pytest.fixture
def backends(world, old):  # noqa: F811
    publish(world, version=1, open_markers=True, revisions=True)
    theirs = old.connect(session=world.session)
    publish(world)
    theirs.account("acme").create_chat("u1", chat_id="c1")
    for account in ("acme", "other"):
        theirs.account(account).create_chat("u2", chat_id="held")
    run_schedule(world, days=0)
    return {"old": theirs, "new": world.deployment}


def run_schedule(world, days):
    for day in range(days + 1):
        world.advance(days=min(day, 1))
        claims_backfill.advance(world.stores, Deadline(60))
        entries_backfill.advance(world.stores, Deadline(60))


def track(backend, copy, chat_id, account="acme"):
    backend.account(account).track(connection="main", kind="file", remote_id=copy, chat_id=chat_id)


def migration(world):
    return world.api("GET", "/v1/status")["claims_migration"]


@pytest.mark.parametrize("held_in", ["acme", "other"])
@pytest.mark.parametrize(
    ("of_purged", "of_held", "days"),
    [("old", "old", 0), ("old", "old", 10), ("new", "old", 0), ("new", "old", 6), ("old", "new", 10)],
)
def test_a_shared_file_stays_for_the_held_chat(world, provider, backends, of_purged, of_held, days, held_in):
    shared, own = provider.add("file"), provider.add("file")
    run_schedule(world, days)
    track(backends[of_purged], [shared, own], "c1")
    track(backends[of_held], shared, "held", held_in)
    hold = place_hold(world, held_in, chat_id="held")
    world.account().chat("c1").delete()
    world.settle()
    assert provider.stored() == {shared}
    assert world.receipt(chat_id="c1")["state"] == "confirmed"

    world.account(held_in).chat("held").delete()
    release_hold(world, hold)
    world.settle()
    assert provider.stored() == set()
    assert [key for key in world.rows("ledger") if key[1] == "CLAIMS"] == []


def test_it_stays_for_a_chat_that_tracked_it_while_the_purge_waited(world, provider, backends):
    shared = provider.add("file")
    track(backends["new"], shared, "c1")
    hold = place_hold(world, chat_id="c1")
    world.account().chat("c1").delete()
    run_schedule(world, days=1)
    track(backends["old"], shared, "held")
    world.advance(minutes=6)
    release_hold(world, hold)
    world.settle()
    assert provider.stored() == {shared}


def test_it_stays_when_it_is_tracked_late_for_an_erased_chat_just_after_a_round(world, provider, backends):
    shared = provider.add("file")
    world.account().chat("c1").delete()
    world.settle()
    run_schedule(world, days=1)
    for chat_id in ("held", "c1"):
        track(backends["old"], shared, chat_id)
    world.settle()
    assert provider.stored() == {shared}


def test_a_crash_after_the_first_page_of_a_round_forgets_nothing(world, provider, backends, monkeypatch):
    shared = provider.add("file")
    run_schedule(world, days=10)
    for chat_id in ("c1", "held"):
        track(backends["old"], shared, chat_id)
    world.account().chat("c1").delete()
    monkeypatch.setattr(claims_backfill, "POINTERS_A_PAGE", 1)

    def crash(_):
        raise Crash

    def claims(call):
        return "claim_checked" in str(call)

    with world.hook("*", crash, after=True, when=claims), pytest.raises(Crash):
        world.settle()
    world.settle()
    assert provider.stored() == {shared}


def test_status_shows_it_until_a_week_has_passed_with_no_sign_of_one(world, provider, backends):
    run_schedule(world, days=5)
    track(backends["old"], provider.add("file"), "c1")
    run_schedule(world, days=7)
    assert migration(world)["rounds"] == 13
    assert "Migration: finding the owners of provider copies" in world.cli("status").out
    run_schedule(world, days=1)
    assert migration(world) is None


def test_a_deployment_that_never_had_one_makes_a_single_round(world, provider):
    for chat_id in ("c1", "c2"):
        chat = world.account().create_chat("u1", chat_id=chat_id)
        track(world.deployment, provider.add("file"), chat_id)
        assert migration(world) is None
        chat.delete()
        world.settle()
        run_schedule(world, days=1)
    assert (provider.stored(), world.rows("ledger")[keys.CLAIMS_BACKFILL]["rounds"]) == (set(), 1)
