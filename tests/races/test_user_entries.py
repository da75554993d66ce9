"""A user's chats and files are found by their entries, whatever an index, a restore or a slow writer does."""

import json
from contextlib import contextmanager
from datetime import timedelta

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import members, records, user_entries
from chatpurge.purge.repair import entries_backfill
from chatpurge.store import backdating
from tests import tables
from tests.library.kit import place_hold, release_hold
from tests.operations.sample import deliver, event
from tests.races.scene import DECISION, hold, meanwhile, naming, offboard, track

BYSTANDERS = {"other0", "other1"}
DENIED = {"Error": {"Code": "AccessDeniedException"}}


@pytest.fixture(autouse=True)
def bystanders(account, monkeypatch):
    monkeypatch.setattr(user_entries, "PAGE", 2)
    for chat_id in BYSTANDERS:
        account.create_chat(user="u10", chat_id=chat_id)


def create(account, *ids):
    return [account.create_chat(user="u1", chat_id=chat_id) for chat_id in ids]


def stored(world, prefix="CHAT#"):
    return {
        row["id"] for (_, sk), row in world.rows(world.config.chats_table).items() if sk.startswith(prefix)
    }


def entries(world, *, lasting):
    rows = world.rows("ledger").items()
    own = [(sk, row) for (pk, sk), row in rows if pk == user_entries.partition("acme")]
    return {sk.rpartition("#")[2] for sk, row in own if lasting != ("expires_at" in row)}


def purge(world, **selection):
    return world.api("POST", "/v1/purges", **DECISION, request_id="r1", **selection or {"user_id": "u1"})


def items(world):
    receipt = world.receipt(request_id="r1")
    return receipt["state"], {item["id"] for item in receipt["items"]}


def delete(world, table, key):
    world.dynamodb.delete_item(TableName=table, Key=marshal(key._asdict()))


def indexes_of_users_are_empty(world):
    return world.hook(
        "Query", lambda _: {"Items": [], "Count": 0}, when=lambda p: p.get("IndexName") == "by_user"
    )


@contextmanager
def without_reading_the_account(world):
    def reads_it(params):
        values = params.get("ExpressionAttributeValues", {}).values()
        return params["TableName"] == "chats" and {"S": "A#acme"} in values

    with world.hook("Query", lambda _: None, when=reads_it) as hook:
        yield
    assert hook.calls == 0


@pytest.mark.parametrize("users", [{"user_id": "u1"}, {"user_ids": ["nobody", "u1", "u2"]}])
def test_a_purge_with_files_needs_neither_the_account_nor_an_index(world, account, users):
    folder = account.create_folder("work", "f1")
    erased = account.create_chat("u1", chat_id="erased", folder_id="f1")
    files = {erased.attach("a", b"a").id, folder.attach("b", b"b", user="u1").id}
    staying = {folder.attach("c", b"c", user="u10").id, folder.attach("d", b"d").id}
    erased.delete()
    world.settle()
    create(account, "c1", "c2", "hidden")[2].delete()
    world.account("acme1").create_chat(user="u1", chat_id="elsewhere")
    with without_reading_the_account(world), indexes_of_users_are_empty(world):
        counts = world.api("POST", "/v1/previews", account_id="acme", with_files=True, **users)
        assert (counts["chats"], counts["files"]) == (3, 2)
        assert purge(world, with_files=True, **users)["all_hidden"]
        world.advance(seconds=1)
        create(account, "later")
        world.run_for(hours=3)
        assert items(world) == ("confirmed", {"c1", "c2", "hidden", *files})
    assert (stored(world), stored(world, "FILE#")) == (BYSTANDERS | {"elsewhere", "later"}, staying)
    assert entries(world, lasting=True) == BYSTANDERS | staying | {"later"}
    assert "u1'" not in repr(world.rows("ledger"))


def test_looking_a_user_up_does_not_read_the_account(world, account, tmp_path):
    file = account.create_folder("work", "f1").attach("b", b"b", user="u1")
    create(account, "erased")[0].delete()
    world.settle()
    create(account, "living")
    with without_reading_the_account(world), indexes_of_users_are_empty(world):
        receipt = world.receipt(user_id="u1")
        places = world.api("GET", "/v1/places", account_id="acme", user_id="u1")["places"]
        world.api("GET", "/v1/signed-receipts", account_id="acme", user_id="u1")
    assert {one["id"]: one["outcome"] for one in receipt["items"]} == {"erased": "purged", "living": "living"}
    assert (receipt["stayed"]["folder_files"], receipt["stayed"]["of_unknown_user"]) == (1, [])
    assert {one for place in places for one in place["ids"]} == {"living", file.id}


def test_a_request_waits_for_an_erased_chat_that_the_index_lacks(world, account):
    [chat] = create(account, "erased")
    track(world, "stuck", chat_id="erased")
    world.provider.failing.add("stuck")
    chat.delete()
    world.first_pass()
    with indexes_of_users_are_empty(world):
        purge(world)
        world.run_for(hours=3)
        assert items(world) == ("erased", set())


def test_entries_lapse_after_their_chats_and_their_folders_files(world, account):
    folder = account.create_folder("work", "f1")
    chat = account.create_chat("u1", chat_id="c1", folder_id="f1")
    going = {"c1", chat.attach("a", b"a").id, folder.attach("b", b"b").id}
    folder.delete()
    with world.hook("BatchWriteItem", lambda _: DENIED, when=naming("#users"), times=1) as failed:
        world.settle()
    assert (failed.calls, entries(world, lasting=True), entries(world, lasting=False)) == (
        1,
        BYSTANDERS,
        going,
    )
    world.advance(days=world.config.receipt_days)
    world.lapse()
    assert entries(world, lasting=False) == set()


def test_an_id_that_another_user_has_taken_is_left_alone(world, account):
    create(account, "c1")[0].delete()
    world.settle()
    delete(world, "ledger", keys.record("acme", "chat", "c1"))
    account.create_chat("u10", chat_id="c1")
    track(world, "theirs", chat_id="c1")
    purge(world)
    world.run_for(hours=3)
    assert (stored(world), world.provider.copies) == (BYSTANDERS | {"c1"}, {"theirs"})


def test_a_chat_whose_creation_outlasts_the_listing_goes_before_the_request_is_confirmed(world, account):
    create(account, "c1", "c2", "c3")
    with meanwhile(world, "TransactWriteItems", lambda: purge(world), world.first_pass):
        create(account, "z-stalled")
    assert items(world)[0] == "erased"
    while "z-stalled" in stored(world):
        assert items(world)[0] != "confirmed"
        world.run_for(minutes=10)
    world.run_for(hours=3)
    assert items(world) == ("confirmed", {"c1", "c2", "c3", "z-stalled"})
    assert stored(world) == BYSTANDERS


def test_a_request_is_not_erased_while_a_chat_that_its_listing_missed_is_stored(world, account):
    create(account, "c1")
    with meanwhile(world, "TransactWriteItems", lambda: purge(world)):
        create(account, "stalled")
    world.erase()
    # The request is late, so that its receipt is read when only the first chat has had its pass.
    edit_request(world, {"due_at": clock.now() + 20 * 60 * clock.SECOND})
    while "stalled" in stored(world):
        assert items(world)[0] == "hidden"
        world.run_for(minutes=4)
    assert items(world) == ("erased", {"c1", "stalled"})


@pytest.mark.parametrize("other_is_held", [False, True])
def test_a_request_waits_for_a_missed_chat_that_something_else_has_hidden(world, account, other_is_held):
    create(account, "c1")
    with meanwhile(world, "TransactWriteItems", lambda: purge(world)):
        [stalled] = create(account, "stalled")
    hold(world, chat_id="stalled")
    stalled.delete()
    if other_is_held:
        hold(world, chat_id="c1")
    world.run_for(minutes=45)
    assert "stalled" in stored(world)
    assert (request_state(world), items(world)) == ("hidden", ("hidden", {"c1", "stalled"}))


def test_a_request_counts_again_if_another_worker_has_added_a_member_since_its_count(world, account):
    create(account, "c1")
    with meanwhile(world, "TransactWriteItems", lambda: purge(world)):
        [stalled] = create(account, "stalled")
    hold(world, chat_id="stalled")
    stalled.delete()
    request = records.read(world.stores, keys.record("acme", "request", "r1"))
    edit_request(world, {"due_at": clock.now() + 40 * 60 * clock.SECOND})
    world.run_for(minutes=30)

    def link_and_crash():
        members.link(world.stores, request, [(stalled._row.subject, "taken")], clock.now() + 400 * clock.DAY)

    with world.hook("Query", lambda _: link_and_crash(), when=naming("#users"), times=1) as round_began:
        edit_request(world, {"due_at": clock.now()})
        world.erase()
    assert (round_began.calls, request_state(world)) == (1, "hidden")


def request_state(world):
    return world.rows("ledger")[keys.record("acme", "request", "r1")]["state"]


def test_a_hold_on_another_chat_does_not_keep_a_missed_chat_readable(world, account):
    create(account, "held")
    hold(world, chat_id="held")
    with meanwhile(world, "TransactWriteItems", lambda: purge(world)):
        create(account, "stalled")
    world.run_for(hours=3)
    assert stored(world) == BYSTANDERS | {"held"}


@pytest.mark.parametrize("stalls_past_the_first_pass", [False, True])
def test_a_later_round_goes_on_over_several_turns(world, account, monkeypatch, stalls_past_the_first_pass):
    monkeypatch.setattr("chatpurge.purge.erasing.awaiting_members.TURN_SECONDS", 0)
    create(account, *(f"c{number}" for number in range(7)))
    stall = [lambda: purge(world), *[world.first_pass] * stalls_past_the_first_pass]
    with meanwhile(world, "TransactWriteItems", *stall):
        create(account, "z-stalled")
    world.run_for(minutes=45)
    assert ("z-stalled" in stored(world)) == stalls_past_the_first_pass
    world.run_for(hours=3)
    assert (items(world)[0], stored(world)) == ("confirmed", BYSTANDERS)


def test_a_request_with_no_members_is_not_erased_in_the_middle_of_its_round(world, account, monkeypatch):
    monkeypatch.setattr("chatpurge.purge.erasing.awaiting_members.TURN_SECONDS", 0)
    for chat in create(account, *(f"c{number}" for number in range(7))):
        chat.delete()
    world.settle()
    with meanwhile(world, "TransactWriteItems", lambda: purge(world)):
        create(account, "z-stalled")
    states = []

    def note(_):
        if "z-stalled" in stored(world):
            states.append(world.rows("ledger")[keys.record("acme", "request", "r1")]["state"])

    with world.hook("Query", note):
        world.run_for(hours=3)
    assert set(states) == {"hidden"}
    assert (items(world), stored(world)) == (("confirmed", {"z-stalled"}), BYSTANDERS)


def test_a_users_receipt_says_that_a_late_copy_of_an_unknown_chat_is_kept(world, account):
    create(account, "c1")
    purge(world)
    world.settle()
    placed = place_hold(world, user_id="u10")
    track(world, "late", chat_id="forgotten")
    world.run_for(hours=3)
    assert world.provider.copies == {"late"}
    assert world.receipt(user_id="u1")["stayed"]["of_unknown_user"] == ["provider_copies"]
    release_hold(world, placed)
    world.run_for(hours=3)
    assert (world.provider.copies, world.receipt(user_id="u1")["stayed"]["of_unknown_user"]) == (set(), [])
    assert entries(world, lasting=True) == BYSTANDERS


def import_chat(world, chat_id="imported"):
    return world.account().create_chat("u1", chat_id=chat_id, created_at=world.now - timedelta(days=1))


@pytest.mark.parametrize("with_files", [False, True])
def test_a_chat_that_is_imported_or_backdated_after_the_request_stays(world, account, with_files):
    create(account, "c1")
    account.create_folder("work", "f1")
    purge(world, user_id="u1", with_files=with_files)
    world.advance(seconds=30)
    file = import_chat(world).attach("a", b"a").copy_to("f1")
    create(account, "backdated")
    backdating.backdate(world.stores, "acme", "backdated", clock.now() - clock.DAY)
    world.run_for(hours=3)
    assert (items(world), stored(world)) == (("confirmed", {"c1"}), BYSTANDERS | {"imported", "backdated"})
    assert file.read() == b"a"
    world.api("GET", "/v1/signed-receipts", account_id="acme", request_id="r1")


def test_a_late_listing_takes_a_file_that_an_older_chat_made_after_the_request(world, account, monkeypatch):
    monkeypatch.setattr("chatpurge.purge.triggers.inbound_events._HIDING_SECONDS", 0)
    account.create_folder("work", "f1")
    chat = account.create_chat("u1", chat_id="c1", folder_id="f1")
    deliver(world, event(world, "User Offboarded", user_id="u1", with_files=True))
    world.advance(minutes=5)
    chat.attach("a", b"a")
    import_chat(world)
    world.run_for(hours=3)
    assert (stored(world), stored(world, "FILE#")) == (BYSTANDERS | {"imported"}, set())


def test_an_offboardings_receipt_is_signed_after_the_customer_has_returned_with_old_chats(world, account):
    offboard(world)
    world.settle()
    world.api("POST", "/v1/reopenings", **DECISION)
    import_chat(world)
    world.api("GET", "/v1/signed-receipts", account_id="acme")


def test_a_receipt_is_not_signed_while_a_chat_from_before_the_request_is_stored(world, account):
    create(account, "c1")
    with meanwhile(world, "TransactWriteItems", lambda: purge(world), world.settle):
        create(account, "stalled")
    world.api("GET", "/v1/signed-receipts", 409, account_id="acme", request_id="r1")


def edit_request(world, changes):
    world.stores.db.commit(world.stores.ledger.update(keys.record("acme", "request", "r1"), changes))


def test_a_late_event_that_155f999_received_leaves_the_chats_from_after_its_time(world, account):
    import_chat(world, "old")
    create(account, "recent")
    deliver(world, event(world, "User Offboarded", user_id="u1", at=world.now - timedelta(hours=1)))
    [key] = (keys.Key(*key) for key in world.rows("ledger") if key[1].startswith("request#"))
    # That release kept the date only in the selection, which it dropped after the listing.
    world.stores.db.commit(world.stores.ledger.update(key, {"created_before": None}))
    world.run_for(hours=3)
    assert (world.rows("ledger")[key]["state"], stored(world)) == ("confirmed", BYSTANDERS | {"recent"})


@pytest.mark.parametrize("reopened_by_c48d418", [False, True])
def test_a_late_copy_does_not_make_a_finished_purge_take_more_chats(world, account, reopened_by_c48d418):
    create(account, "c1")
    purge(world)
    world.settle()
    # An older library writes no entry, so nothing says that this chat came after the request.
    delete(world, "ledger", user_entries.key(import_chat(world)._row.subject))
    world.api("POST", "/v1/checks", repair=True, ticket="T-1")
    track(world, "late", chat_id="c1")
    if reopened_by_c48d418:
        edit_request(world, {"asked_again_at": None})
    world.run_for(hours=3)
    assert (items(world), stored(world)) == (("confirmed", {"c1"}), BYSTANDERS | {"imported"})
    assert not world.provider.copies


def test_a_backfill_lets_an_entry_lapse_whose_id_another_user_has_taken(world, account):
    [chat] = create(account, "c1")
    delete(world, "chats", keys.chat("acme", "c1"))
    theirs = account.create_chat("u10", chat_id="c1")
    world.stores.db.commit(world.stores.ledger.update(keys.account("acme"), {"entries_for": "former"}))
    entries_backfill.advance(world.stores, Deadline(60))
    rows = world.rows("ledger")
    lapsing = [one for one in (chat, theirs) if "expires_at" in rows[user_entries.key(one._row.subject)]]
    assert lapsing == [chat]


def test_a_chat_whose_row_a_restore_lost_is_found_for_its_copies(world, account):
    create(account, "lost")
    for chat_id in (*BYSTANDERS, "lost"):
        track(world, f"resp-{chat_id}", chat_id=chat_id)
    delete(world, "chats", keys.chat("acme", "lost"))
    purge(world)
    world.run_for(hours=3)
    assert world.provider.copies == {f"resp-{chat_id}" for chat_id in BYSTANDERS}


def test_the_check_enters_a_row_that_was_copied_back_from_before_the_upgrade(world, account):
    [chat] = create(account, "c1")
    delete(world, "ledger", user_entries.key(chat._row.subject))
    world.api("POST", "/v1/checks", repair=True, ticket="T-1")
    assert entries(world, lasting=True) == BYSTANDERS | {"c1"}


def test_a_restored_table_is_read_until_its_backfill_has_ended(world, account):
    old, _ = create(account, "from-before-the-upgrade", "lost")
    delete(world, "ledger", user_entries.key(old._row.subject))
    delete(world, "chats", keys.chat("acme", "lost"))
    world.config = world.config.model_copy(update={"chats_table": "restored"})
    world.dynamodb.create_table(**tables.definition("restored", keys.CHATS_INDEXES))
    for row in world.rows().values():
        world.dynamodb.put_item(TableName="restored", Item=marshal(row))
    world.stores = Stores(world.config, world.stores.clients, threads=1)
    world.pipeline = Pipeline(world.stores, world.settings)

    steps = 0
    while world.api("GET", "/v1/status")["migration"]:
        assert world.api("POST", "/v1/previews", account_id="acme", user_id="u1")["chats"] == 1
        entries_backfill.advance(world.stores, Deadline(0))
        steps += 1
    assert steps > 2
    assert user_entries.are_complete(world.stores, "acme")
    assert (entries(world, lasting=True), entries(world, lasting=False)) == (BYSTANDERS | {old.id}, {"lost"})


IN_AN_INDEX = json.dumps(["builtin", json.dumps([0, json.dumps([1, None])])])


@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize(
    "progress",
    [
        {"phase": "listing", "cursor": IN_AN_INDEX},
        {"phase": "relisting", "relist_after": 1},
        {"phase": "counting", "look_again_at": 1},
    ],
)
def test_a_purge_that_c48d418_began_by_index_takes_what_the_index_missed(world, account, progress, migrated):
    create(account, "c1")
    with meanwhile(world, "TransactWriteItems", lambda: purge(world)):
        create(account, "missed")
    row = world.rows("ledger")[keys.record("acme", "request", "r1")]
    selection = {"user": "u1", "created_before": row["created_before"]}
    row["progress"] |= {"by_index": True, "witness": "c1", "selection": selection, **progress}
    world.dynamodb.put_item(TableName="ledger", Item=marshal(row))
    if not migrated:
        world.stores.db.commit(world.stores.ledger.update(keys.account("acme"), {"closed_at": None}))
    world.run_for(hours=4)
    assert (items(world), stored(world)) == (("confirmed", {"c1", "missed"}), BYSTANDERS)
    assert "u1'" not in repr(world.rows("ledger"))
