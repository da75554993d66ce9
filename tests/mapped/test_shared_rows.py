"""What several roots reach stays while one of them lives, is in its cooldown or is held."""

import pytest

from chatpurge.core import clock
from chatpurge.ledger import records
from chatpurge.sources.mapped import erasing, finding, hidden_rows
from tests.library.kit import place_hold, release_hold
from tests.mapped.apps import without
from tests.mapped.test_other_apps import app_of

CREATED = {"value": "at", "format": "epoch_milliseconds"}
BY_USER = {"match": {"pk": "user#{user}", "sk": "chat#{chat}"}, "created": CREATED}
BY_ID = {"match": {"pk": "chat#{chat}", "sk": "root"}, "values": {"user": "owner"}, "created": CREATED}
MESSAGES = {"messages": {"partition": "chat#{chat}"}}


@pytest.fixture
def make_app(attach):
    def make(chat, rows, objects=(), **source):
        mapping = {"keys": {"partition": "pk", "sort": "sk"}, "chat": chat, "rows": rows, "objects": objects}
        source = {"account": "acme"} | source | ({"bucket": "example-app"} if objects else {})
        return attach(app_of(mapping, {"pk": "S", "sk": "S"}, **source))

    return make


def ago(days):
    return clock.now() - days * clock.DAY


def left(app):
    return {name[1] for name in app.state()}


def chats(world, chat_id, account="acme"):
    found = records.of_subject(world.stores, account, "chat", chat_id)
    return sorted((one.state, one.waiting_on or "", bool(one.left_to_others)) for one in found)


@pytest.mark.parametrize("other", ["lives", "is held", "is hidden and held", "is not understood"])
def test_two_roots_with_one_id_lose_their_messages_with_the_last(world, genu, purge, finish, other):
    chat = genu.chats[1]
    twin = {"id": "user#u2", "createdDate": "soon" if other == "is not understood" else str(ago(1))}
    genu.put(**twin, chatId=f"chat#{chat.id}")
    hold = place_hold(world, user_id="u2") if "held" in other else None
    if "hidden" in other:
        purge(user_id="u2")
    before = genu.state()

    world.sweep()
    finish()

    own_root = [key for key in chat.rows if key[0].startswith("user#")]
    expired = [one for one in genu.older_than(28) if one is not chat]
    assert genu.state() == without(before, *expired, rows=own_root)
    assert ("confirmed", "", True) in chats(world, chat.id)
    if other != "is not understood":
        if hold:
            release_hold(world, hold)
        purge(user_id="u2")
        finish()
        assert genu.state() == without(before, chat, *expired, rows=[tuple(twin.values())])
        assert world.rows() == {}


@pytest.fixture
def twins(make_app):
    objects = [{"prefix": "{chat}/"}, {"prefix": "own/{user}/{chat}/"}]
    objects.append({"rows": "messages", "keys": "file", "shared": False})
    app = make_app(BY_USER, MESSAGES | {"drafts": {"partition": "drafts#{user}#{chat}"}}, objects)
    for user in ("u1", "u2"):
        app.put(pk=f"user#{user}", sk="chat#c1", at=ago(1))
        app.put(pk=f"drafts#{user}#c1", sk="1")
        app.upload(f"own/{user}/c1/a")
    for number in range(12):
        app.put(pk="chat#c1", sk=f"{number:02d}", file=f"files/{number}")
        app.upload(f"files/{number}")
    app.upload("c1/a")
    return app


U1_ALONE = {"rows": [("user#u1", "chat#c1"), ("drafts#u1#c1", "1")], "keys": ["own/u1/c1/a"]}


@pytest.mark.parametrize("short_turns", [False, True])
def test_what_only_one_of_them_reaches_goes_with_it(world, twins, purge, finish, monkeypatch, short_turns):
    if short_turns:
        monkeypatch.setattr(erasing, "ROWS", 3)
        monkeypatch.setattr(erasing, "SECONDS", 0)
    before = twins.state()
    request = purge(user_id="u1")
    finish()
    assert twins.state() == without(before, **U1_ALONE)
    receipt = world.receipt(request_id=request)
    assert receipt["state"] == "confirmed"
    assert [one["bound"] for one in receipt["remaining_copies"] if "also reaches" in one["what"]] == [
        "until_deleted"
    ]

    purge(user_id="u2")
    finish()
    assert twins.state() == {}
    assert chats(world, "c1") == [("confirmed", "", False), ("confirmed", "", True)]


def test_two_that_go_together_leave_nothing(world, twins, purge, finish):
    purge("c1")
    finish()
    assert (twins.state(), chats(world, "c1")) == ({}, [("confirmed", "", False)] * 2)


def test_one_in_its_cooldown_keeps_the_rows_and_then_takes_them(world, twins, purge, finish):
    purge(user_id="u1")
    world.advance(minutes=10)
    purge(user_id="u2")
    before = twins.state()
    world.run_for(minutes=8)
    assert twins.state() == without(before, **U1_ALONE)
    finish()
    assert twins.state() == {}


def test_a_mapping_that_says_what_is_not_shared_reads_no_table(world, make_app, purge, finish):
    rows = {"messages": {"partition": "chat#{chat}", "values": {"run": "run"}}}
    rows["runs"] = {"via": "messages", "partition": "run#{run}", "shared": False}
    app = make_app(BY_USER | {"unique_ids": True}, rows, [{"prefix": "{chat}/"}])
    app.put(pk="run#r1", sk="1")
    app.put(pk="user#u1", sk="chat#c1", at=ago(1))
    app.put(pk="chat#c1", sk="1", run="r1")
    app.upload("c1/a")
    with world.hook("Scan", pytest.fail):
        purge(user_id="u1")
        finish()
    assert app.state() == {}


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("other", ["abcd", "abcd#b"])
def test_roots_in_one_partition_are_compared_without_a_scan(world, make_app, purge, finish, other, hidden):
    root = {"match": {"pk": "{user}", "sk": "at#{*}", "id": "{chat}"}, "created": CREATED}
    app = make_app(root, {"messages": {"partition": "{user}", "sort_prefix": "msg#{chat}#"}})
    app.put(pk="u1", sk="at#2", id=other, at=ago(1))
    app.put(pk="u1", sk=f"msg#{other}#1")
    app.put(pk="u1", sk="at#1", id="abcd", at=ago(2))
    app.put(pk="u1", sk="msg#abcd#0")
    purge(created_before=clock.to_datetime(ago(1) - clock.HOUR).isoformat())
    world.advance(minutes=10)
    if hidden:
        purge(user_id="u1")
    with world.hook("Scan", pytest.fail):
        world.run_for(minutes=8)
        staying = {("u1", f"msg#{other}#1"), *[("u1", "msg#abcd#0")] * (other == "abcd")}
        assert left(app) - {("u1", "at#2")} == staying
        purge(user_id="u1")
        finish()
    assert app.state() == {}


@pytest.mark.parametrize("first", ["parent", "fork"])
@pytest.mark.parametrize("sort", [None, "{message}"], ids=["all messages", "one message"])
def test_a_fork_and_its_parent_keep_what_the_other_reaches(make_app, purge, finish, first, sort):
    root = BY_ID | {"values": {"user": "owner", "parent": "parent", "message": "message"}}
    app = make_app(root, MESSAGES | {"inherited": {"partition": "chat#{parent}", "sort": sort}})
    app.put(pk="chat#parent", sk="root", owner="u1", at=ago(1))
    app.put(pk="chat#fork", sk="root", owner="u1", at=ago(1), parent="parent", message="m1")
    for key in (("chat#parent", "m1"), ("chat#parent", "m2"), ("chat#fork", "m3")):
        app.put(pk=key[0], sk=key[1])
    before = app.state()
    purge(first)
    finish()

    going = [("chat#fork", "m3")] if first == "fork" else [("chat#parent", "m2")] * bool(sort)
    assert app.state() == without(before, rows=[(f"chat#{first}", "root"), *going])
    purge("parent", "fork")
    finish()
    assert app.state() == {}


def test_a_row_that_two_chats_point_to_goes_with_the_last(helpdesk, world, purge, finish):
    old, young, *_ = helpdesk.chats
    helpdesk.put(ref="T/t10", seq=3, runs=[{"id": "t1-b"}])
    world.cli("source", "plan", "app")
    before = helpdesk.state()
    purge(old, account="north")
    finish()

    shared = {("R/t1-b", "1"), ("B/t1-out", "1")}
    assert helpdesk.state() == without(before, rows=old.rows - shared, keys=old.keys - {"parts/t1.bin"})
    purge(young, account="north")
    finish()
    assert helpdesk.state() == without(before, old, young, rows=[("T/t10", "3")])


def test_a_hidden_row_that_a_held_chat_also_reaches_waits_for_the_release(world, make_app, purge, finish):
    app = make_app(BY_USER, {"links": {"partition": "links#{chat}", "hide": True}})
    for user in ("u1", "u2"):
        app.put(pk=f"user#{user}", sk="chat#c1", at=ago(1))
    app.put(pk="links#c1", sk="the-link")
    hold = place_hold(world, user_id="u2")
    purge(user_id="u1")
    finish()
    assert chats(world, "c1") == [("hidden", "hold", False)]
    assert "the-link" in str(world.rows())

    release_hold(world, hold)
    finish()
    assert (left(app), world.rows()) == ({("user#u2", "chat#c1")}, {})


@pytest.fixture
def reused(world, make_app, purge):
    """The purge of u1's chat is open, and the app has given its key to u2."""
    app = make_app(BY_ID, MESSAGES, [{"prefix": "{user}/{chat}/"}])
    for user, days in (("u1", 1), ("u2", 40)):
        app.put(pk="chat#c1", sk="root", owner=user, at=ago(days))
        app.put(pk="chat#c1", sk=f"by {user}")
        app.upload(f"{user}/c1/a")
        if user == "u1":
            purge(user_id="u1")
    return app


@pytest.mark.parametrize(("held", "other"), [("u1", "u2"), ("u2", "u1")])
def test_each_user_of_a_reused_key_has_a_purge_and_a_hold_of_their_own(world, reused, finish, held, other):
    hold = place_hold(world, user_id=held)
    world.first_pass()
    world.sweep()
    finish()

    assert left(reused) == {("chat#c1", "by u1"), ("chat#c1", "by u2"), f"{held}/c1/a"}
    assert chats(world, "c1") == [("confirmed", "", True), ("hidden", "hold", False)]
    assert (f'"{held}"' in str(world.rows()), f'"{other}"' in str(world.rows())) == (True, False)
    release_hold(world, hold)
    finish()
    assert (reused.state(), world.rows()) == ({}, {})


def test_two_users_roots_that_were_hidden_as_one_chat_both_count(world, reused, finish, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(finding.App, "as_recorded", lambda app, roots: roots)
        world.sweep()
    (subject,), _ = hidden_rows.page(world.stores, "app", "", None)
    assert len(hidden_rows.read(world.stores, subject).rows) == 2
    hold, before = place_hold(world, user_id="u2"), reused.state()
    finish()
    assert (reused.state(), chats(world, "c1")) == (before, [("hidden", "hold", False)])

    release_hold(world, hold)
    world.run_for(days=1)
    assert (reused.state(), world.rows()) == ({}, {})


@pytest.mark.parametrize(("held", "other"), [("north", "south"), ("south", "north")])
def test_a_hold_counts_in_each_account_that_had_the_key(world, make_app, purge, finish, held, other):
    app = make_app(BY_ID | {"values": {"account": "org"}}, MESSAGES, account=None)
    app.put(pk="chat#c1", sk="message")
    for account in ("north", "south"):
        world.deployment.create_account(account)
        app.put(pk="chat#c1", sk="root", org=account, at=ago(1))
        purge("c1", account=account)
    hold = world.api("POST", "/v1/holds", account_id=held, ticket="L-1")
    finish()
    assert (left(app), chats(world, "c1", other)) == ({("chat#c1", "message")}, [("confirmed", "", True)])

    world.api("POST", "/v1/holds/release", id=hold["id"])
    finish()
    assert app.state() == {}


def test_a_key_that_another_account_reused_gets_its_cooldown(world, make_app, purge, finish):
    app = make_app(BY_ID | {"values": {"account": "org"}}, MESSAGES, account=None)
    for account in ("north", "south"):
        world.deployment.create_account(account)
        app.put(pk="chat#c1", sk="root", org=account, at=ago(1))
        app.put(pk="chat#c1", sk=account)
        world.first_pass()
        purge("c1", account=account)
    world.run_for(minutes=14)
    assert left(app) == {("chat#c1", "north"), ("chat#c1", "south")}
    finish()
    assert app.state() == {}


@pytest.mark.parametrize("values", [{}, {"user": "owner"}], ids=["no user is mapped", "the root has none"])
def test_a_chat_that_names_no_user_is_kept_by_a_hold_on_any(world, make_app, finish, values):
    app = make_app(BY_ID | {"values": values}, MESSAGES)
    app.put(pk="chat#c1", sk="root", at=ago(40))
    app.put(pk="chat#c1", sk="message")
    hold = place_hold(world, user_id="u1")
    world.sweep()
    finish()
    assert left(app) == {("chat#c1", "message")}
    assert world.pipeline.sources["app"].of_unknown_user("acme") == ["chats"] * bool(values)

    release_hold(world, hold)
    finish()
    assert app.state() == {}
