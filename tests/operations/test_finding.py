"""Searching, listing requests and naming what matched nothing, through the API and the CLI."""

import os
from types import SimpleNamespace

import pytest

from chatpurge.cli import client
from chatpurge.core import keys
from chatpurge.store.connecting import NoDeployment
from tests.operations.sample import QUICK, as_json, chats, purge, stored_chats


@pytest.fixture
def world(make_world):
    world = make_world(web=True, **QUICK)
    chats(world, "c1")
    chats(world, "c2", user="u2")
    return world


def test_a_user_who_has_only_folder_files_is_found(world, monkeypatch):
    account = world.account()
    account.create_folder(folder_id="f1", name="Empty")
    account.create_folder(folder_id="f2", name="Plans").attach("a.csv", b"1", user="filer")
    hit = {"kind": "user", "account_id": "acme", "id": "filer", "ticket": None}
    assert as_json(world.cli("search", "filer", "--json")) == {"hits": [hit], "folders_unread": []}
    assert "Nothing was found" in world.cli("search", "nobody").out

    monkeypatch.setattr("chatpurge.operations.searching._MOST_FOLDERS", 0)
    assert as_json(world.cli("search", "filer", "--json")) == {"hits": [hit], "folders_unread": []}

    # As in an account from before the upgrade, until its user entries are filled in.
    world.stores.db.commit(world.stores.ledger.update(keys.account("acme"), {"entries_for": None}))
    assert "Not every work folder was searched in acme" in world.cli("search", "filer").out
    assert world.api("GET", "/v1/search", text="filer", account_id="acme")["hits"] == [hit]


def test_requests_are_in_order_though_each_call_can_read_only_a_few(world, monkeypatch):
    made = ["m", "z", "a", "k", "b"]
    for request_id in made:
        world.advance(seconds=1)
        purge(world, chat_ids=["none"], request_id=request_id)
    whole = type(world.stores.ledger).pages
    monkeypatch.setattr(type(world.stores.ledger), "pages", lambda *all_, **how: whole(*all_, **how, limit=2))
    monkeypatch.setattr("chatpurge.operations.listing_requests.PAGE_SECONDS", 0)
    monkeypatch.setattr("chatpurge.operations.listing_requests._A_PAGE", 2)
    assert world.api("GET", "/v1/requests", account_id="acme")["requests"] == []
    for last in (3, 20):
        listed = as_json(world.cli("requests", "acme", "--last", last, "--json"))["requests"]
        assert [one["id"] for one in listed] == made[::-1][:last]


@pytest.mark.parametrize(("kind", "known", "flags"), [("chat", "c1", []), ("user", "u1", ["--users"])])
def test_what_matched_nothing_is_written_before_a_purge_and_after_it(world, tmp_path, kind, known, flags):
    listed, file = tmp_path / "list.csv", tmp_path / "unmatched.csv"
    listed.write_text(f"{kind}_id\n{known}\nx1\nx2\n")
    command = ["purge", "acme", "--from-file", listed, *flags, "--ticket", "T", "--request-id", "r", "--yes"]
    assert "would overwrite" in world.cli(*command, "--unmatched", listed).err
    assert "2 (x1, x2)" in world.cli(*command, "--unmatched", file).err
    assert file.read_text("utf-8-sig").split() == [f"{kind}_id", "x1", "x2"]
    world.settle()
    file.unlink()

    receipt = ["receipt", "acme", "--request", "r", "--unmatched", file]
    if kind == "user":
        assert ("--from-file" in world.cli(*receipt).err, file.exists()) == (True, False)
        receipt += ["--from-file", listed]
    assert world.cli(*receipt).code == 0
    assert (file.read_text("utf-8-sig").split(), stored_chats(world)) == ([f"{kind}_id", "x1", "x2"], {"c2"})


def test_the_receipt_after_waiting_names_the_user(world):
    result = world.cli("purge", "acme", "--user", "u1", "--ticket", "T", "--yes", "--wait", "--json")
    assert (as_json(result)["user_id"], stored_chats(world)) == ("u1", {"c2"})


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        ("name,user_id\nx,c1\n", [], "Use --users"),
        ("氏名;ユーザーID\nx;c1\n", [], "Use --users"),
        ("chat_id\nu1\n", ["--users"], "Do not use --users"),
    ],
)
def test_a_list_of_the_other_kind_is_refused(world, tmp_path, text, flags, said):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    result = world.cli("purge", "acme", "--from-file", tmp_path / "a.csv", *flags, "--ticket", "T", "--yes")
    world.settle()
    assert (result.code, said in result.err, stored_chats(world)) == (2, True, {"c1", "c2"})


def test_console_falls_back_on_the_deployment_of_a_running_demo(world, monkeypatch):
    read_config = client.read_config

    def only_the_demo(*arguments):
        if "IN_THE_DEMO" not in os.environ:
            raise NoDeployment("there is no deployment")
        return read_config(*arguments)

    monkeypatch.setattr(client, "read_config", only_the_demo)
    demo = SimpleNamespace(variables={"IN_THE_DEMO": "1", "AWS_DEFAULT_REGION": "us-east-1"})
    for found, code in ((None, 1), (demo, 0)):
        monkeypatch.setattr("chatpurge.local.LocalStack.find", lambda _, found=found: found)
        result = world.cli("console")
        assert (result.code, "/console/sign-in?" in result.out) == (code, not code), result.err
    assert "IN_THE_DEMO" not in os.environ
