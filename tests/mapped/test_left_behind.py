"""Rows and files whose root the app deleted go with a purge of their id, user or account."""

# ruff: noqa: F811
import pytest

from chatpurge.core import clock
from chatpurge.core.phrases import Say
from tests.library.kit import offboard, place_hold, release_hold
from tests.mapped.apps import without
from tests.mapped.test_ownerless_copies import builtin, scene  # noqa: F401
from tests.mapped.test_shared_rows import BY_ID, BY_USER, MESSAGES, chats, left, make_app  # noqa: F401

FILES = [{"prefix": "chats/{chat}/"}, {"rows": "messages", "keys": "file"}, {"prefix": "own/{user}/{chat}/"}]


@pytest.fixture
def app(make_app):
    """The app has deleted the root of c1, and nothing else of it. c10 lives."""
    app = make_app(BY_ID, MESSAGES, FILES)
    app.put(pk="chat#c10", sk="root", owner="u1", at=clock.now())
    app.put(pk="settings", sk="1")
    for chat in ("c1", "c10"):
        app.put(pk=f"chat#{chat}", sk="1", file=[f"named/{chat}", "named/both"])
        app.upload(f"named/{chat}"), app.upload(f"chats/{chat}/files/a")
    app.upload("named/both")
    return app


C1 = {"rows": [("chat#c1", "1")], "keys": ["named/c1", "chats/c1/files/a"]}


def test_a_purge_by_id_takes_what_no_other_chat_needs(world, app, purge, finish):
    before = app.state()
    request = purge("c1")
    finish()
    assert (app.state(), world.rows()) == (without(before, **C1), {})
    receipt = world.receipt(request_id=request)
    assert (receipt["state"], chats(world, "c1")) == ("confirmed", [("confirmed", "", True)])


def test_files_alone_are_found_by_id(app, purge, finish):
    app.upload("chats/c2/a")
    before = app.state()
    purge("c2")
    finish()
    assert app.state() == without(before, keys=["chats/c2/a"])


def test_an_offboarding_takes_it(world, app):
    offboard(world)
    world.run_for(hours=5)
    assert (left(app), world.receipt()["state"]) == ({("settings", "1")}, "confirmed")


@pytest.mark.parametrize("by", ["user", "date", "expiry"])
def test_nothing_takes_it_by_a_user_or_a_date_that_it_does_not_have(world, app, purge, finish, by):
    world.advance(days=90)
    if by == "expiry":
        world.sweep()
    else:
        purge(**{"user_id": "u1"} if by == "user" else {"created_before": world.now.isoformat()})
    finish()
    assert left(app) == {("settings", "1"), *C1["rows"], *C1["keys"]}


def test_a_users_receipt_says_that_it_exists_until_it_is_erased(world, app, purge, finish):
    placed = place_hold(world, chat_id="c1")
    purge("c1")
    request = purge(user_id="u1")
    finish()
    receipt = world.receipt(request_id=request)
    assert (receipt["state"], receipt["stayed"]["of_unknown_user"]) == ("confirmed", ["chats"])
    assert left(app) == {("settings", "1"), *C1["rows"], *C1["keys"], "named/both"}
    release_hold(world, placed)
    finish()
    assert left(app) == {("settings", "1")}
    assert world.receipt(request_id=request)["stayed"]["of_unknown_user"] == []


@pytest.mark.parametrize("hold", [{"user_id": "anybody"}, {"chat_id": "c1"}])
def test_a_hold_that_may_be_its_owners_keeps_it(world, app, purge, finish, hold):
    placed, before = place_hold(world, **hold), app.state()
    purge("c1")
    finish()
    assert (app.state(), chats(world, "c1")) == (before, [("hidden", "hold", False)])
    release_hold(world, placed)
    finish()
    assert app.state() == without(before, **C1)


@pytest.mark.parametrize("then", ["lives", "is hidden and held"])
def test_it_stays_if_its_root_was_only_late(world, app, purge, finish, then):
    purge("c1")
    app.put(pk="chat#c1", sk="root", owner="u2", at=clock.now())
    if then != "lives":
        world.advance(minutes=10)
        purge(user_id="u2")
    before = app.state()
    world.run_for(minutes=8)
    assert app.state() == before
    finish()
    gone = {"rows": [], "keys": []} if then == "lives" else C1
    assert (app.state(), world.rows()) == (without(before, **gone), {})


def test_it_stays_under_a_row_that_the_mapping_leaves_out(world, make_app, purge, finish):
    app = make_app(BY_ID | {"where": "!pinned"}, MESSAGES)
    app.put(pk="chat#c1", sk="root", pinned=True, at=clock.now()), app.put(pk="chat#c1", sk="1")
    before = app.state()
    purge("c1")
    finish()
    assert (app.state(), chats(world, "c1")) == (before, [])


@pytest.mark.parametrize("named", ["c10/files", "settings", "named", "c2"])
def test_an_id_that_only_looks_like_part_of_a_key_takes_nothing(
    world, app, make_app, purge, finish, attach, named
):
    mapping = app.source["mapping"]
    bare = {"rows": MESSAGES | {"bare": {"partition": "{chat}"}}, "objects": [*FILES, {"prefix": "{chat}/"}]}
    before = attach(app, mapping=mapping | bare).state()
    purge(named)
    finish()
    assert (app.state(), chats(world, named)) == (before, [])


def test_rows_that_name_no_account_are_no_accounts_to_purge(world, make_app, purge, finish):
    rows = MESSAGES | {"drafts": {"partition": "drafts#{account}#{chat}"}}
    app = make_app(BY_ID | {"values": {"account": "org"}}, rows, account=None)
    world.deployment.create_account("north")
    for partition in ("chat#c1", "drafts#north#c1", "drafts#south#c1"):
        app.put(pk=partition, sk="1")
    purge("c1", account="north")
    finish()
    assert left(app) == {("chat#c1", "1"), ("drafts#south#c1", "1")}


@pytest.mark.parametrize("by", ["id", "user"])
def test_rows_that_name_their_user_go_with_that_user(world, bedrock, purge, finish, by):
    rows = [(user, f"{user}#RELATED_DOCUMENT#gone#1") for user in ("ann", "bob")]
    for partition, sort in rows:
        bedrock.put(PK=partition, SK=sort)
        bedrock.upload(f"{partition}/gone/message_map.json")
    bedrock.put(PK="ann", SK="ann#BOT#gone#1")
    before = bedrock.state()
    purge(**{"chat_ids": ["gone"]} if by == "id" else {"user_id": "ann"})
    finish()
    gone = rows if by == "id" else rows[:1]
    assert bedrock.state() == without(before, rows=gone, keys=[f"{u}/gone/message_map.json" for u, _ in gone])


def test_a_chat_that_moved_to_another_user_keeps_what_is_filed_by_its_id(make_app, purge, finish):
    drafts = {"drafts": {"partition": "user#{user}", "sort_prefix": "draft#{chat}#"}}
    app = make_app(BY_USER | {"unique_ids": True}, MESSAGES | drafts)
    app.put(pk="user#u2", sk="chat#c1", at=clock.now())
    app.put(pk="chat#c1", sk="1"), app.put(pk="user#u1", sk="draft#c1#1")
    purge(user_id="u1")
    finish()
    assert left(app) == {("user#u2", "chat#c1"), ("chat#c1", "1")}


def test_a_receipt_says_that_rows_with_no_known_root_key_stay(world, make_app, purge, finish):
    app = make_app(BY_USER, MESSAGES)
    app.put(pk="chat#c1", sk="1")
    request = purge("c1")
    finish()
    assert left(app) == {("chat#c1", "1")}
    assert Say.left_by_the_app.value in str(world.receipt(request_id=request))


def test_the_receipt_of_copies_that_outlived_their_chat_says_so_too(scene):
    scene.chat("c1")
    scene.world.sweep()
    scene.delete("c1")
    scene.days(3)
    receipt = scene.world.receipt(chat_id="c1")
    assert (receipt["state"], Say.left_by_the_app.value in str(receipt)) == ("confirmed", True)


@pytest.fixture
def bookmarked(make_app):
    """The app has deleted the root of u2's chat. The only row that names a user is u1's bookmark of it."""
    app = make_app(BY_ID, MESSAGES | {"bookmarks": {"partition": "user#{user}", "sort": "bookmark#{chat}"}})
    app.put(pk="chat#c1", sk="1"), app.put(pk="user#u1", sk="bookmark#c1")
    return app


def test_guarantee_2_one_row_that_names_a_user_does_not_make_the_chat_theirs(bookmarked, purge, finish):
    before = bookmarked.state()
    purge(user_id="u1")
    finish()
    assert bookmarked.state() == before


def test_guarantee_5_a_hold_on_any_user_keeps_rows_that_name_none(world, bookmarked):
    hold, before = place_hold(world, user_id="u2"), bookmarked.state()
    offboard(world)
    world.run_for(hours=5)
    assert bookmarked.state() == before
    release_hold(world, hold)
    world.run_for(hours=5)
    assert (left(bookmarked), world.receipt()["state"]) == (set(), "confirmed")


def test_guarantee_5_a_former_users_purge_waits_for_a_hold_on_any_user(world, make_app, purge, finish):
    """The chat moved from u1 to u2, and the app then deleted its root."""
    drafts = {"drafts": {"partition": "user#{user}", "sort_prefix": "draft#{chat}#"}}
    app = make_app(BY_USER, MESSAGES | drafts)
    app.put(pk="chat#c1", sk="1"), app.put(pk="user#u1", sk="draft#c1#1")
    hold, before = place_hold(world, user_id="u2"), app.state()
    purge(user_id="u1")
    finish()
    assert app.state() == before
    release_hold(world, hold)
    finish()
    assert left(app) == set()
