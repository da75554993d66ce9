"""Outside stores know a chat only by its id, and an attached app may give one id to several chats."""

import pytest

from chatpurge.core import clock
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import accounts
from tests.library.kit import place_hold, release_hold
from tests.mapped import test_outside_stores
from tests.mapped.test_other_apps import app_of
from tests.mapped.test_ownerless_copies import builtin, scene  # noqa: F401
from tests.mapped.test_shared_rows import BY_ID, CREATED, MESSAGES, ago, left, make_app  # noqa: F401
from tests.operations.test_signatures import signed

# ruff: noqa: F811

KEYED_BY_ID = {"match": {"pk": "root", "sk": "CHAT#{chat}"}, "values": {"user": "owner"}, "created": CREATED}


@pytest.fixture(params=["by user and id", "by id"])
def write(request, builtin):
    """Writes a user's root of the chat `c1`, under either kind of key."""
    if request.param == "by id":
        builtin.source("app", {"chat": KEYED_BY_ID})
        return lambda user: builtin.write("c1", pk="root", owner=user, at=ago(1))
    builtin.source("app")
    return lambda user: builtin.write("c1", user, at=ago(1))


@pytest.mark.parametrize("is_held", [False, True])
def test_a_file_stays_for_the_second_root_of_a_purged_chat_that_shares_it(scene, is_held):
    file = scene.provider.add("file")
    for chat_id, user in (("c1", "ann"), ("c1", "bob"), ("c2", "cat")):
        scene.write(chat_id, user)
        scene.world.account().track(connection="main", kind="file", remote_id=file, chat_id=chat_id)
    hold = is_held and place_hold(scene.world, user_id="bob")
    scene.purge(user_id="ann")
    scene.purge(user_id="cat")
    assert scene.provider.stored() == {file}

    if hold:
        release_hold(scene.world, hold)
    scene.purge(user_id="bob")
    scene.days(1)
    assert scene.provider.stored() == set()


def test_copies_stay_while_the_apps_table_cannot_be_read(scene):
    scene.chat("c1"), scene.write("c1", "bob")
    place_hold(scene.world, user_id="bob")
    scene.source("app", {"rows": MESSAGES})
    scene.world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", user_id="ann")
    scene.world.run_for(minutes=5)
    denied = {"Error": {"Code": "AccessDeniedException", "Message": ""}}

    def reads_the_app(params):
        return "app-table" in (params.get("TableName"), *params.get("RequestItems", ()))

    with scene.world.hook("*", lambda _: denied, when=reads_the_app):
        scene.world.run_for(minutes=30)
    assert scene.stored() == {"c1"}


def test_a_new_chat_under_a_purged_id_keeps_its_copy_until_it_goes(builtin, write, tmp_path):
    write("ann")
    builtin.purge(user_id="ann")
    write("bob"), builtin.track("c1")
    builtin.world.run_for(hours=3)
    assert builtin.stored() == {"c1"}

    receipt = builtin.purge(user_id="bob")
    assert (builtin.stored(), [one["outcome"] for one in receipt["copies"]]) == (set(), ["deleted"])
    assert signed(builtin.world, tmp_path / "r.jws", "--user", "bob")["state"] == "confirmed"


def test_a_chat_can_be_signed_for_though_an_earlier_one_with_its_id_had_copies(builtin, write, tmp_path):
    write("ann"), builtin.track("c1")
    builtin.purge(user_id="ann")
    write("bob")
    builtin.purge(user_id="bob")
    assert signed(builtin.world, tmp_path / "r.jws", "--user", "bob")["state"] == "confirmed"


def test_so_can_one_whose_id_was_free_again_before_those_outcomes_lapsed(builtin, tmp_path):
    world = builtin.world
    world.account().create_chat("ann", chat_id="c1"), builtin.track("c1")
    builtin.purge(user_id="ann")
    world.advance(days=405)
    world.lapse()
    world.account().create_chat("bob", chat_id="c1").delete()
    world.settle()
    assert signed(world, tmp_path / "r.jws", "--chat", "c1")["state"] == "confirmed"


@pytest.mark.parametrize(
    ("mode", "lives", "stays"), [("enforce", True, True), ("enforce", False, False), ("observe", True, True)]
)
def test_a_backend_that_has_not_heard_of_the_source_loses_no_living_chats_copy(builtin, mode, lives, stays):
    builtin.source("app", {"chat": KEYED_BY_ID | {"values": {"account": "org"}}}, account=None, mode=mode)
    if lives:
        builtin.write("c1", pk="root", org="acme")
    builtin.track("c1")
    assert not accounts.read(builtin.world.stores, "acme").attached
    builtin.world.run_for(hours=3)
    assert builtin.stored() == ({"c1"} if stays else set())

    if mode == "enforce":
        builtin.purge(chat_ids=["c1"])
        assert builtin.stored() == set()


def test_a_connected_store_is_not_told_of_an_id_that_a_held_root_has(world, make_app, purge, finish):
    app = make_app({"match": {"pk": "user#{user}", "sk": "chat#{chat}"}, "created": CREATED}, {})
    store = test_outside_stores.connect(world, app)
    for user in ("u1", "u2"):
        app.put(pk=f"user#{user}", sk="chat#c1", at=ago(1))
    place_hold(world, user_id="u2")
    purge(user_id="u1")
    finish()
    assert [one for batch in store.batches for one in batch if one.kind == "chat"] == []


def test_a_key_that_another_account_reused_unseen_gets_its_cooldown(world, make_app, purge, finish):
    app = make_app(BY_ID | {"values": {"account": "org"}}, MESSAGES, account=None)
    for account in ("north", "south"):
        world.deployment.create_account(account)
        app.put(pk="chat#c1", sk="root", org=account, at=ago(1))
        app.put(pk="chat#c1", sk=account)
        purge("c1", account=account)
        world.run_for(minutes=10)
    assert left(app) == {("chat#c1", "north"), ("chat#c1", "south")}
    finish()
    assert app.state() == {}


def test_two_sources_on_one_table_keep_what_the_others_chats_reach(world, purge, finish):
    def mapping(start, values, rows):
        chat = {"match": {"pk": start + "#{chat}", "sk": "root"}, "values": values, "created": CREATED}
        return {"keys": {"partition": "pk", "sort": "sk"}, "chat": chat, "rows": rows}

    app = app_of(mapping("chat", {}, MESSAGES), {"pk": "S", "sk": "S"}, account="acme")
    app.create(world.dynamodb, world.s3)
    forks = mapping("fork", {"parent": "parent"}, {"inherited": {"partition": "chat#{parent}", "sort": "m1"}})
    source = app.source | {"mode": "enforce"}
    world.settings = Settings.from_context({"sources": {"app": source, "forks": source | {"mapping": forks}}})
    world.pipeline = Pipeline(world.stores, world.settings)
    app.put(pk="chat#c1", sk="root", at=clock.now())
    app.put(pk="fork#f1", sk="root", at=clock.now(), parent="c1")
    app.put(pk="chat#c1", sk="m1"), app.put(pk="chat#c1", sk="m2")
    purge("c1")
    finish()
    assert left(app) == {("fork#f1", "root"), ("chat#c1", "m1")}
    purge("f1")
    finish()
    assert app.state() == {}
