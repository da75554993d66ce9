"""Provider copies whose chat went without a purge: the app deleted it, or a restore lost its row."""

import json
import time
from types import SimpleNamespace

import pytest

from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.phrases import Say
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import accounts, records
from chatpurge.purge.repair import scheduled_check
from chatpurge.sources.builtin import expiry
from chatpurge.sources.mapped import table
from tests.library.kit import offboard, place_hold, release_hold
from tests.mapped import apps
from tests.provider_mock import ProviderMock

ROOTS = {
    "match": {"pk": "{user}", "sk": "CHAT#{chat}"},
    "created": {"value": "at", "format": "epoch_milliseconds"},
}


class Scene(SimpleNamespace):
    """Tracks as every release does: the marker of an attached chat is put whole, with no user."""

    def source(self, name, mapping=(), **settings):
        shape = apps.schema(f"{name}-table", pk="S", sk="S")
        shape["AttributeDefinitions"].append({"AttributeName": "at", "AttributeType": "N"})
        index = apps.schema("", pk="S", at="N")["KeySchema"]
        shape["GlobalSecondaryIndexes"] = [
            {"IndexName": "by_age", "KeySchema": index, "Projection": {"ProjectionType": "KEYS_ONLY"}}
        ]
        if name not in self.apps:
            self.apps[name] = apps.App(shape, [], [], [], {}).create(self.world.dynamodb, self.world.s3)
        rules = {"keys": {"partition": "pk", "sort": "sk"}, "chat": ROOTS, **dict(mapping)}
        usual = {"mapping": rules, "table": f"{name}-table", "account": "acme", "mode": "enforce"}
        self.sources[name] = usual | {"scan_segments": 1} | settings
        self.deploy()

    def deploy(self):
        self.world.settings = Settings(connections={"main": self.provider.connection()}, sources=self.sources)
        self.world.pipeline = Pipeline(self.world.stores, self.world.settings)

    def track(self, chat_id=None, **owner):
        remote_id = self.provider.add("response")
        self.names[remote_id] = chat_id or owner["folder_id"]
        self.world.account().track(connection="main", remote_id=remote_id, chat_id=chat_id, **owner)

    def write(self, chat_id, user="ann", days=1, source="app", **changes):
        row = {"pk": user, "sk": f"CHAT#{chat_id}", "at": clock.now() - days * clock.DAY}
        self.apps[source].put(**{name: value for name, value in (row | changes).items() if value})

    def chat(self, chat_id, *arguments, **more):
        self.write(chat_id, *arguments, **more)
        self.track(chat_id)

    def delete(self, chat_id, user="ann"):
        self.apps["app"].delete(pk=user, sk=f"CHAT#{chat_id}")

    def lose(self, backup):
        for pk, sk in self.world.rows().keys() - backup.keys():
            self.world.dynamodb.delete_item(TableName="chats", Key={"pk": {"S": pk}, "sk": {"S": sk}})

    def days(self, count):
        for _ in range(count):
            self.world.advance(days=1)
            self.world.settle()

    def purge(self, **selector):
        request = self.world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", **selector)
        self.world.run_for(hours=3)
        return self.world.receipt(request_id=request["request_id"])

    def stored(self):
        return {self.names[remote_id] for remote_id in self.provider.stored()}

    def findings(self):
        found = json.loads(self.world.cli("check", "--json").out)["findings"]
        return {one["id"]: (one["problem"], one["copies"]) for one in found}


@pytest.fixture
def builtin(make_world, monkeypatch):
    with ProviderMock("openai") as provider:
        world = make_world(connections={"main": provider.connection()})
        world.admin.client("secretsmanager").create_secret(Name="provider-key", SecretString=provider.key)
        monkeypatch.setattr(time, "monotonic", time.time)
        yield Scene(world=world, provider=provider, apps={}, sources={}, names={})


@pytest.fixture
def scene(builtin):
    builtin.source("app")
    return builtin


def days_ago(days):
    return clock.to_datetime(clock.now() - days * clock.DAY).isoformat()


@pytest.mark.parametrize("seen", [True, False])
def test_a_purge_by_id_takes_the_copies_of_a_chat_that_the_app_deleted(scene, seen):
    scene.chat("c1"), scene.chat("c10")
    if seen:
        scene.world.sweep()
    scene.delete("c1")
    before = scene.apps["app"].state()
    receipt = scene.purge(chat_ids=["c1"])
    assert (receipt["state"], [one["outcome"] for one in receipt["copies"]]) == ("confirmed", ["deleted"])
    assert (scene.stored(), scene.apps["app"].state()) == ({"c10"}, before)
    assert keys.root_note("acme", "c1") not in scene.world.rows("ledger")


@pytest.mark.parametrize(("by", "left"), [("user", {"bobs"}), ("date", {"new"}), ("account", set())])
def test_a_wider_purge_takes_those_that_it_selects(scene, by, left):
    scene.chat("old", days=9), scene.chat("new"), scene.chat("bobs", "bob", days=9)
    scene.world.sweep()
    # This replaces the marker.
    scene.track("old")
    scene.delete("old"), scene.delete("new"), scene.delete("bobs", "bob")
    if by == "account":
        offboard(scene.world)
        scene.world.run_for(hours=4)
    else:
        scene.purge(**{"user_id": "ann"} if by == "user" else {"created_before": days_ago(5)})
    assert scene.stored() == left
    assert {key[1] for key in scene.world.rows("ledger") if key[0] == "ROOT#acme"} == left


@pytest.mark.parametrize("index", [None, {"name": "by_age", "partition": "pk", "values": ["ann"]}])
def test_the_sweep_notices_that_the_owner_is_gone(scene, index, monkeypatch):
    monkeypatch.setattr(table, "PAGE", 1)
    scene.source("app", {"expiry_index": index})
    scene.chat("seen"), scene.chat("lives")
    scene.world.sweep()
    scene.chat("unseen")
    scene.delete("seen"), scene.delete("unseen")
    scene.world.advance(hours=1)
    scene.world.api("POST", "/v1/runs")
    assert scene.findings() == {"seen": ("no_owner", 1), "unseen": ("owner_unknown", 1)}
    scene.days(1)
    assert (scene.stored(), scene.findings()) == ({"lives", "unseen"}, {"unseen": ("owner_unknown", 1)})
    assert scene.world.receipt(chat_id="seen")["reason"] == "deleted"


@pytest.mark.parametrize(("mode", "alarm"), [("enforce", False), ("observe", True)])
def test_the_scheduled_check_alarms_only_for_copies_that_no_sweep_will_purge(scene, mode, alarm):
    scene.chat("c1")
    scene.world.sweep()
    scene.delete("c1")
    scene.world.advance(hours=1)
    scene.world.api("POST", "/v1/runs")
    scene.source("app", mode=mode)
    assert scene.findings() == {"c1": ("no_owner", 1)}
    settings = scene.world.settings.model_copy(update={"check_days": 1})
    assert scheduled_check.run_slice(scene.world.stores, settings, Deadline(60)) == alarm
    scene.days(1)
    assert scene.stored() == ({"c1"} if alarm else set())


def test_an_earlier_record_of_the_id_leaves_a_late_copy_until_the_new_cooldown_ends(scene):
    scene.chat("c1")
    scene.world.sweep()
    del scene.sources["app"]
    scene.deploy()
    scene.purge(chat_ids=["c1"])
    scene.source("app")
    scene.world.api("POST", "/v1/purges", account_id="acme", ticket="T-2", chat_ids=["c1"])
    assert len(records.of_subject(scene.world.stores, "acme", "chat", "c1")) == 2
    scene.track("c1")
    scene.world.run_for(minutes=14)
    assert scene.stored() == {"c1"}
    scene.world.run_for(hours=3)
    assert (scene.stored(), scene.world.receipt(chat_id="c1")["state"]) == (set(), "confirmed")


def test_a_hold_on_one_record_of_an_id_keeps_the_copies_from_the_other(scene):
    scene.chat("c1")
    scene.world.account().create_chat(user="bob", chat_id="c1")
    hold = place_hold(scene.world, user_id="ann")
    assert scene.purge(chat_ids=["c1"])["waiting_on"] == "hold"
    assert scene.stored() == {"c1"}
    release_hold(scene.world, hold)
    scene.world.run_for(hours=3)
    assert (scene.stored(), scene.world.receipt(chat_id="c1")["state"]) == (set(), "confirmed")


def test_each_account_of_a_source_answers_for_its_own_chat_of_an_id(builtin):
    roots = ROOTS | {"match": {"pk": "{account}", "sk": "CHAT#{chat}"}}
    builtin.source("app", {"chat": roots}, account=None)
    accounts.ensure(builtin.world.stores, "acme", attached=True)
    builtin.chat("c1", "acme"), builtin.chat("c2", "acme"), builtin.write("c1", "other")
    builtin.world.sweep()
    builtin.delete("c1", "acme")
    builtin.days(2)
    assert builtin.stored() == {"c2"}


def test_a_chat_that_was_never_seen_goes_by_date_and_not_by_user(scene):
    scene.track("early")
    scene.world.advance(hours=2)
    between = days_ago(0)
    scene.track("late")
    assert Say.unseen_chats.value in scene.purge(user_id="ann")["notes"]
    assert scene.stored() == {"early", "late"}
    scene.purge(created_before=between)
    assert scene.stored() == {"late"}


def test_a_user_that_track_was_told_takes_the_copies_of_a_chat_that_was_never_seen(scene):
    scene.track("anns", user="ann"), scene.track("bobs", user="bob"), scene.track("anybodys")
    receipt = scene.purge(user_id="ann")
    assert (receipt["state"], scene.stored()) == ("confirmed", {"bobs", "anybodys"})
    assert receipt["stayed"]["of_unknown_user"] == ["provider_copies"]

    scene.purge(chat_ids=["anybodys"])
    assert (scene.purge(user_id="bob")["stayed"]["of_unknown_user"], scene.stored()) == ([], set())


def test_with_a_told_user_only_that_users_hold_keeps_the_copies(scene):
    scene.track("anns", user="ann"), scene.track("bobs", user="bob"), scene.track("anybodys")
    place_hold(scene.world, user_id="ann")
    scene.purge(chat_ids=["anns", "bobs", "anybodys"])
    assert scene.stored() == {"anns", "anybodys"}


def test_a_told_user_does_not_take_the_copies_of_a_chat_that_lives_under_another(scene):
    scene.write("c1", "bob")
    scene.track("c1", user="ann")
    scene.purge(user_id="ann")
    assert scene.stored() == {"c1"}


@pytest.mark.parametrize(("held", "waiting_on"), [(True, "hold"), (False, "provider")])
def test_the_copies_of_an_id_stay_while_another_root_has_it(scene, held, waiting_on):
    scene.chat("c1", "ann"), scene.chat("c1", "bob")
    hold = held and place_hold(scene.world, user_id="bob")
    receipt = scene.purge(user_id="ann")
    assert (receipt["state"], receipt["waiting_on"], len(scene.provider.stored())) == (
        "erased",
        waiting_on,
        2,
    )

    if hold:
        release_hold(scene.world, hold)
    scene.purge(user_id="bob")
    scene.days(1)
    assert (scene.world.receipt(request_id=receipt["request_id"])["state"], scene.stored()) == (
        "confirmed",
        set(),
    )


@pytest.mark.parametrize("by_id", [False, True], ids=["keyed by user", "keyed by id"])
def test_a_held_chat_that_uses_a_purged_id_again_keeps_its_copies(builtin, by_id):
    roots = ROOTS | {"match": {"pk": "ann", "sk": "CHAT#{chat}"}, "values": {"user": "owner"}}
    builtin.source("app", {"chat": roots} if by_id else {})
    builtin.write("c1")
    builtin.purge(chat_ids=["c1"])
    hold = place_hold(builtin.world, user_id="bob")
    builtin.chat("c1", "ann" if by_id else "bob", owner="bob")
    builtin.days(1)
    assert builtin.stored() == {"c1"}

    release_hold(builtin.world, hold)
    builtin.purge(user_id="bob")
    builtin.days(1)
    assert builtin.stored() == set()


def test_a_mapping_with_unique_ids_reads_no_table_for_a_chats_copies(builtin):
    builtin.source("app", {"chat": ROOTS | {"unique_ids": True}})
    builtin.chat("c1")
    with builtin.world.hook("Scan", pytest.fail):
        assert builtin.purge(user_id="ann")["state"] == "confirmed"
    assert builtin.stored() == set()


def test_a_chat_that_the_mapping_misses_keeps_its_copies_until_it_would_expire(scene):
    scene.chat("c1", sk="THREAD#c1")
    before = scene.apps["app"].state()
    scene.world.advance(days=26)
    scene.track("c1")
    scene.days(1)
    assert (len(scene.provider.stored()), scene.findings()) == (2, {"c1": ("owner_unknown", 2)})
    scene.days(1)
    assert (scene.stored(), scene.apps["app"].state()) == (set(), before)


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("scope", [{}, {"chat_id": "c1"}, {"user_id": "ann"}])
def test_holds_win(scene, scope, seen):
    scene.chat("c1")
    if seen:
        scene.world.sweep()
    scene.delete("c1")
    hold = place_hold(scene.world, **scope)
    scene.days(3)
    assert (scene.purge(chat_ids=["c1"])["waiting_on"], scene.stored()) == ("hold", {"c1"})
    release_hold(scene.world, hold)
    scene.world.run_for(hours=3)
    assert scene.stored() == set()


def test_a_row_that_comes_late_comes_back_or_moves_keeps_its_copies(scene):
    scene.track("late"), scene.chat("back"), scene.chat("moves")
    scene.world.settle()
    scene.write("late"), scene.delete("back"), scene.delete("moves"), scene.write("moves", "bob")
    scene.days(1)
    scene.write("back")
    scene.days(3)
    assert (scene.stored(), scene.findings()) == ({"late", "back", "moves"}, {})


def test_a_mapping_that_reads_other_ids_takes_no_living_chats_copies(scene):
    scene.chat("c1")
    scene.world.sweep()
    scene.source("app", {"chat": ROOTS | {"match": {"pk": "{user}", "sk": "CHAT{chat}"}}})
    scene.days(3)
    assert (scene.stored(), scene.findings()) == ({"c1"}, {"c1": ("owner_unknown", 1)})
    scene.source("app")
    scene.days(1)
    assert (scene.stored(), scene.findings()) == ({"c1"}, {})


def test_a_purge_of_a_user_leaves_the_copies_of_a_chat_that_has_moved_to_another(scene):
    scene.chat("moves"), scene.chat("gone")
    scene.world.sweep()
    scene.delete("moves"), scene.write("moves", "bob"), scene.delete("gone")
    assert (scene.purge(user_id="ann")["state"], scene.stored()) == ("confirmed", {"moves"})


def test_the_receipt_of_a_chat_whose_source_was_removed_says_so(scene):
    scene.chat("c1")
    scene.world.account().create_chat(user="ann", chat_id="own")
    scene.world.pipeline.terms.refresh()
    scene.days(1)
    del scene.sources["app"]
    scene.deploy()
    scene.world.pipeline.terms.refresh()
    scene.days(1)
    scene.purge(chat_ids=["c1", "own"])
    notes = {one: " ".join(scene.world.receipt(chat_id=one)["notes"]) for one in ("c1", "own")}
    assert [one for one in notes if "(table app-table) was removed" in notes[one]] == ["c1"]


def test_a_row_that_is_no_longer_a_chat_keeps_its_copies_until_its_user_is_purged(scene):
    scene.source("app", {"chat": ROOTS | {"match": ROOTS["match"] | {"kind": "chat"}}})
    scene.chat("c1", kind="chat")
    scene.world.sweep()
    scene.write("c1")
    scene.days(2)
    scene.purge(created_before=days_ago(0))
    assert (scene.stored(), scene.findings()) == ({"c1"}, {"c1": ("owner_unknown", 1)})
    assert (scene.purge(user_id="ann")["state"], scene.stored()) == ("confirmed", set())


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("change", ["observe", "removed"])
def test_a_source_that_cannot_be_asked_keeps_its_copies(scene, change, seen):
    scene.source("other")
    scene.world.sweep()
    scene.chat("c1")
    scene.days(seen)
    if change == "observe":
        scene.source("app", mode="observe")
    else:
        del scene.sources["app"]
        scene.deploy()
    scene.world.advance(days=30)
    scene.days(1)
    scene.purge(user_id="ann"), scene.purge(created_before=days_ago(0))
    assert scene.stored() == {"c1"}
    assert change == "observe" or scene.findings() == {"c1": ("owner_unknown", 1)}
    hold = place_hold(scene.world, user_id="ann")
    scene.purge(chat_ids=["c1"])
    assert scene.stored() == {"c1"}
    release_hold(scene.world, hold)
    scene.world.run_for(hours=3)
    assert scene.stored() == ({"c1"} if change == "observe" else set())


def test_an_offboarding_that_passed_a_chat_by_leaves_its_copies_until_its_own_cooldown_is_over(builtin):
    scene, world = builtin, builtin.world
    scene.source("app", mode="observe")
    scene.write("c1")
    offboard(world)
    world.run_for(minutes=70)
    scene.source("app")
    scene.track("c1")
    world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", chat_ids=["c1"])

    world.run_for(minutes=14)
    assert scene.stored() == {"c1"}

    world.run_for(hours=3)
    assert (scene.stored(), world.receipt()["state"]) == (set(), "confirmed")


def test_a_chat_of_another_source_or_of_the_built_in_store_keeps_its_copies(scene):
    scene.source("other")
    scene.chat("first"), scene.chat("second", source="other"), scene.track("own"), scene.track("nobodys")
    scene.world.advance(days=27)
    scene.world.account().create_chat("ann", chat_id="own")
    scene.write("first"), scene.write("second", source="other")
    scene.days(2)
    assert scene.stored() == {"first", "second", "own"}


def test_a_scan_that_fails_half_way_proves_nothing(scene, monkeypatch):
    monkeypatch.setattr(table, "PAGE", 1)
    scene.chat("c1"), scene.chat("c2"), scene.chat("c3")
    scene.world.advance(days=28)
    scene.write("c1"), scene.write("c2"), scene.write("c3")
    refusal = {"Error": {"Code": "AccessDeniedException"}}
    with scene.world.hook("Scan", lambda _: refusal, when=lambda params: "ExclusiveStartKey" in params):
        scene.days(3)
    scene.days(2)
    assert scene.stored() == {"c1", "c2", "c3"}


@pytest.fixture
def restored(builtin):
    account = builtin.world.account()
    account.create_folder("Q3", folder_id="f")
    account.create_chat("cat", chat_id="kept")
    backup = builtin.world.rows()
    account.create_chat("ann", chat_id="anns")
    account.create_chat("bob", chat_id="filed", folder_id="f")
    builtin.track("anns"), builtin.track("filed"), builtin.track("kept")
    builtin.lose(backup)
    builtin.world.advance(hours=1)
    return builtin


@pytest.mark.parametrize(
    ("selector", "left"),
    [
        ({"user_id": "ann"}, {"filed", "kept"}),
        ({"folder_id": "f"}, {"anns", "kept"}),
        ({"created_before": "2026-06-01T12:30:00Z"}, set()),
        ({"created_before": "2026-06-01T11:00:00Z"}, {"anns", "filed", "kept"}),
    ],
)
def test_a_purge_takes_the_copies_of_chats_that_a_restore_lost(restored, selector, left):
    assert (restored.purge(**selector)["state"], restored.stored()) == ("confirmed", left)


def test_they_are_reported_until_they_expire_and_a_hold_wins(restored, monkeypatch):
    monkeypatch.setattr(expiry, "POINTERS_A_SWEEP", 1)
    place_hold(restored.world, user_id="bob")
    restored.world.advance(days=25)
    restored.days(2)
    assert restored.findings() == {"anns": ("no_owner", 1), "filed": ("no_owner", 1)}
    restored.days(8)
    assert (restored.stored(), restored.findings()) == ({"filed"}, {})


def test_the_sweep_reads_no_row_of_a_living_chat_and_a_fixed_number_of_pointers(builtin, monkeypatch):
    monkeypatch.setattr(expiry, "POINTERS_A_SWEEP", 3)
    calls = []
    for batch in range(2):
        for number in range(4):
            builtin.track(builtin.world.account().create_chat("ann", chat_id=f"c{batch}{number}").id)
        with builtin.world.hook("*", calls.append):
            builtin.world.sweep()
    assert not [call for call in calls if "chats" in call.get("RequestItems", ())]
    walks = [call for call in calls if "tracked_at" in call.get("ExpressionAttributeNames", {}).values()]
    assert [call["Limit"] for call in walks] == [3, 3]
