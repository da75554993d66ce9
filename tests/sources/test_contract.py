"""What the pipeline asks of any source. The same tests run on those that ship and on one more."""

from datetime import timedelta

import pytest
import time_machine

from chatpurge.aws.dynamo import marshal
from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.core.model import Selection
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import accounts, records
from tests.library.kit import offboard, place_hold, release_hold
from tests.mapped.apps import schema
from tests.mapped.test_other_apps import TENANTS, app_of
from tests.sources.notes import NotesSource
from tests.tables import read_bucket

# Account, id, user and age in days. One id starts another, and one is used in both accounts.
CHATS = [
    ("acme", "c1", "ann", 20),
    ("acme", "c10", "ann", 1),
    ("acme", "c2", "bob", 10),
    ("acme", "c3", "bob", 1),
    ("other", "c1", "cy", 1),
]


def builtin(world):
    def add(account, chat_id, user, created):
        world.account(account).create_chat(user, chat_id=chat_id, created_at=created).append("user", "hello")

    return "builtin", add, world.content


def mapped(world):
    app = app_of(TENANTS, {"pk": "S", "sk": "S"}, bucket="example-app").create(world.dynamodb, world.s3)
    world.settings = Settings.from_context({"sources": {"app": app.source | {"mode": "enforce"}}})
    world.pipeline = Pipeline(world.stores, world.settings)

    def add(account, chat_id, user, created):
        accounts.ensure(world.stores, account, attached=True)
        root = {"entity": "chat", "tenantId": account, "created": int(created.timestamp())}
        app.put(pk=f"USER#{user}", sk=f"CHAT#{chat_id}", **root)
        app.put(pk=f"USER#{user}", sk=f"CHAT#{chat_id}#MSG#1", text="hello")
        app.upload(f"{account}/{user}/{chat_id}/a.txt")

    return "app", add, lambda: app.state() | world.content()


def bucket(world):
    world.s3.create_bucket(Bucket="sessions")
    source = {"preset": "strands", "bucket": "sessions", "prefix": "{account}/{user}", "mode": "enforce"}
    world.settings = Settings.from_context({"sources": {"app": source}})
    world.pipeline = Pipeline(world.stores, world.settings)

    def add(account, chat_id, user, created):
        accounts.ensure(world.stores, account, attached=True)
        with time_machine.travel(created, tick=False):
            for name in ("session.json", "agents/agent_a/agent.json"):
                world.s3.put_object(Bucket="sessions", Key=f"{account}/{user}/session_{chat_id}/{name}")

    return "app", add, lambda: read_bucket(world.s3, "sessions") | world.content()


def notes(world):
    world.dynamodb.create_table(**schema("notes", pk="S", sk="S"))
    world.pipeline.sources["notes"] = NotesSource(world.stores)

    def add(account, chat_id, user, created):
        accounts.ensure(world.stores, account, attached=True)
        row = {"pk": account, "sk": chat_id, "user": user, "created_at": int(created.timestamp() * 1000)}
        world.dynamodb.put_item(TableName="notes", Item=marshal(row | {"hidden": False}))

    return "notes", add, lambda: world.rows("notes")


class Filled:
    """A source that holds `CHATS`, with what each of them stored."""

    def __init__(self, world, kind):
        name, add, self._state = kind(world)
        self.source, self._own = world.pipeline.sources[name], {}
        for account, chat_id, user, days in CHATS:
            before = self._state()
            add(account, chat_id, user, world.now - timedelta(days=days))
            self._own[account, chat_id] = self._state().keys() - before.keys()
        self._before = self._state()

    def has_lost_exactly(self, *chat_ids):
        gone = set().union(*(self._own["acme", one] for one in chat_ids))
        left = {key: value for key, value in self._before.items() if key not in gone}
        return self.content(self._state()) == self.content(left)

    @staticmethod
    def content(state):
        """Without the built-in store's markers of an open account, which belong to no chat."""
        return {key: value for key, value in state.items() if not str(key[1]).startswith("OPEN")}

    def find(self, **selection):
        targets, cursor = [], None
        while True:
            page = self.source.find("acme", Selection(**selection), cursor)
            assert not page.errors
            targets += page.targets
            if (cursor := page.cursor) is None:
                return {target.subject.id: target for target in targets}


@pytest.fixture(params=[builtin, mapped, bucket, notes])
def filled(request, world):
    return Filled(world, request.param)


def purge(world, **selector):
    return world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", **selector)["request_id"]


def test_finding_gives_exactly_the_selected_and_changes_nothing(filled):
    assert filled.find(chat_ids=("c1", "absent")).keys() == {"c1"}
    assert filled.find(user="bob").keys() == {"c2", "c3"}
    assert filled.find(created_before=clock.now() - 5 * clock.DAY).keys() == {"c1", "c2"}
    assert filled.find(folder_id="c1") == {}
    everything = filled.find(everything=True)
    assert everything.keys() == {"c1", "c10", "c2", "c3"}
    assert {(one.subject.account, one.subject.source) for one in everything.values()} == {
        ("acme", filled.source.name)
    }
    assert filled.has_lost_exactly()


def test_a_hidden_chat_is_found_until_it_is_erased_and_needs_no_more_hiding(world, filled):
    purge(world, chat_ids=["c1"])
    world.erase()
    assert {name: bool(one.writes) for name, one in filled.find(user="ann").items()} == {
        "c1": False,
        "c10": True,
    }
    world.first_pass()
    assert filled.find(user="ann").keys() == {"c10"}


def test_erasing_says_what_it_found_and_may_be_repeated(world, filled):
    purge(world, chat_ids=["c1"])
    world.erase()
    [record] = records.of_subject(world.stores, "acme", "chat", "c1")
    passes = [filled.source.erase([record], [], Deadline(60))[record.key] for _ in range(2)]
    assert [(one.found, one.rows + one.objects > 0, one.empty, one.wait) for one in passes] == [
        (True, True, True, None),
        (False, False, True, None),
    ]
    assert filled.has_lost_exactly("c1")


def test_a_sweep_erases_exactly_the_expired(world, filled):
    world.advance(days=10)
    world.settle()
    assert filled.has_lost_exactly("c1")
    assert world.receipt(chat_id="c1")["state"] == "confirmed"


def test_a_request_is_confirmed_only_once_its_held_chat_has_gone(world, filled):
    hold = place_hold(world, chat_id="c3")
    request = purge(world, user_id="bob")
    world.run_for(hours=3)
    assert filled.find(user="bob").keys() == {"c3"}
    assert world.receipt(request_id=request)["state"] == "hidden"
    release_hold(world, hold)
    world.run_for(hours=4)
    assert filled.has_lost_exactly("c2", "c3")
    assert world.receipt(request_id=request)["state"] == "confirmed"


def test_a_store_that_refuses_to_delete_keeps_the_purge_open(world, filled):
    def deletes_content(params):
        return "ledger" not in (params.get("TableName"), *params.get("RequestItems", ()))

    request, refusal = purge(world, chat_ids=["c1"]), {"Error": {"Code": "AccessDeniedException"}}
    with (
        world.hook("BatchWriteItem", lambda _: refusal, when=deletes_content),
        world.hook("DeleteItem", lambda _: refusal, when=deletes_content),
        world.hook("DeleteObjects", lambda _: refusal, when=lambda params: params["Bucket"] == "sessions"),
    ):
        world.first_pass()
    assert world.receipt(request_id=request)["state"] == "hidden"
    world.run_for(hours=4)
    assert filled.has_lost_exactly("c1")


def test_offboarding_erases_one_account_and_no_other(world, filled):
    offboard(world)
    world.run_for(hours=4)
    assert filled.has_lost_exactly("c1", "c10", "c2", "c3")
    assert world.receipt()["state"] == "confirmed"


def test_a_hidden_chat_is_still_stored_and_gets_a_signed_receipt_once_it_is_erased(world, filled):
    request = purge(world, user_id="bob")
    world.erase()
    subjects = [one.subject for one in filled.find(user="bob").values()]
    assert sorted(one.id for one in filled.source.still_stored(subjects)) == ["c2", "c3"]
    world.run_for(hours=3)
    assert filled.source.still_stored(subjects) == []
    for subject in ({"request_id": request}, {"chat_id": "c2"}, {"user_id": "bob"}):
        part = world.api("GET", "/v1/signed-receipts", account_id="acme", **subject)
        assert ('"state":"confirmed"' in part["text"], len(part["signature"])) == (True, 86)
