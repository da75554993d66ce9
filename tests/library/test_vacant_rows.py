"""Most appends fill a vacant row with a plain write. These are its races and its readers."""

import asyncio
import json
from datetime import timedelta

import pytest

from chatpurge import Gone, NotFound, aio
from chatpurge.core import clock, keys
from chatpurge.store import backdating
from tests.races.scene import meanwhile, naming, record

ROW = keys.chat("acme", "c")
FILL, MAKE = naming("'role'"), naming("chat_dates")


@pytest.fixture
def chat(world):
    world.advance(seconds=1)
    chat = world.account().create_chat("u1", chat_id="c")
    for number in range(3):
        chat.append("user", number)
    return chat


def said(chat, **options):
    return [message.content for message in chat.messages(**options)]


def vacant(world):
    return [int(key[1][-10:]) for key, row in sorted(world.rows().items()) if "vacant" in row]


def calls_of(world, work):
    with world.hook("*", lambda _: None) as every, world.hook("TransactWriteItems", lambda _: None) as dear:
        work()
    return every.calls, dear.calls


def test_a_turn_takes_no_transaction(world, chat):
    def turn():
        opened = world.account().chat("c")
        opened.messages()
        opened.append("user", "question")
        opened.append("assistant", "answer")

    assert calls_of(world, turn) == (10, 0)
    world.advance(minutes=5)
    assert calls_of(world, turn) == (11, 0)
    assert (said(chat), vacant(world)) == ([0, 1, 2, *["question", "answer"] * 2], [7])


def test_a_chat_of_one_turn_or_with_its_own_ids_has_no_vacant_row(world):
    short, named = (world.account().create_chat("u1") for _ in range(2))
    for number in range(5):
        named.append("user", number, f"m{number}")
    short.append("user", "question")
    short.append("assistant", "answer")
    assert vacant(world) == []


def test_no_reader_takes_a_vacant_row_for_a_message(world, chat):
    first, _, last = chat.messages()
    assert (said(chat, last=1), said(chat, first=9), said(chat, after=last.id)) == ([2], [0, 1, 2], [])
    assert len(json.loads(chat.export("json"))["messages"]) == 3
    with pytest.raises(NotFound):
        chat.delete_message("msg-3-00000000")
    chat.truncate(first.id)
    world.settle()
    chat.append("user", "anew")
    assert (said(chat), vacant(world)) == (["anew"], [4])


@pytest.mark.parametrize("way", ["deleted", "expired", "offboarded"])
def test_guarantee_4_an_append_to_a_chat_that_is_gone_writes_nothing(world, chat, way):
    if way == "expired":
        world.advance(days=28, seconds=-2)
        chat.append("user", "in time")
        world.advance(seconds=2)
    elif way == "deleted":
        world.account().chat("c").delete()
    else:
        world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    before = world.content()
    with pytest.raises(Gone):
        chat.append("user", "late")
    assert world.content() == before


def test_guarantee_4_a_stalled_writer_cannot_fill_the_row_that_another_stalled_writer_made(world, chat):
    made = []
    with world.hook("PutItem", made.append, when=MAKE):
        chat.append("user", 3)

    def land_again():
        item = made[0]["Item"] | {"vacant": {"S": "another token"}}
        world.stores.db.client.put_item(TableName="chats", Item=item)

    with meanwhile(world, "PutItem", chat.delete, world.settle, land_again, when=FILL), pytest.raises(Gone):
        chat.append("user", "late")
    assert vacant(world) == [4, 5]
    assert len(world.rows()) == 2
    assert record(world, "chat", "c")["state"] == "hidden"
    world.settle()
    assert world.content() == {}


@pytest.mark.parametrize("change", ["nothing", "edit twice", "edit and delete"])
def test_a_request_that_is_sent_twice_appends_once(world, chat, change):
    other = world.account().chat("c")

    def send_first(params):
        world.stores.db.client.put_item(**params)
        [message] = other.messages(last=1)
        if change != "nothing":
            other.edit_message(message.id, "edited")
            other.edit_message(message.id, "again") if "twice" in change else other.delete_message(message.id)

    with world.hook("PutItem", send_first, when=FILL, times=1):
        chat.append("user", "once")
    assert said(chat)[3:] == {"nothing": ["once"], "edit twice": ["again"], "edit and delete": []}[change]


@pytest.mark.parametrize("message_id", [None, "m1"])
def test_two_writers_of_the_same_words_at_the_same_instant_both_append(world, chat, message_id):
    other = world.account().chat("c")
    with meanwhile(world, "PutItem", lambda: other.append("user", "same", message_id), when=FILL):
        chat.append("user", "same")
    assert said(chat) == [0, 1, 2, "same", "same"]


@pytest.mark.parametrize("reads", [False, True])
def test_a_vacant_row_that_lands_where_a_message_was_erased_is_never_filled(world, chat, reads):
    other = world.account().chat("c")

    def append_and_erase():
        other.delete_message(other.append("user", "deleted").id)
        other.append("user", 4)
        world.settle()

    with meanwhile(world, "PutItem", append_and_erase, when=MAKE):
        chat.append("user", 3)
    assert vacant(world) == [4, 6]
    if reads:
        chat.messages()
    chat.append("user", 5)
    assert said(chat) == [0, 1, 2, 3, 4, 5]


def test_an_append_works_although_no_vacant_row_can_be_made(world, chat):
    with world.hook("PutItem", lambda _: {"Error": {"Code": "InternalFailure"}}, when=MAKE):
        chat.append("user", 3)
        chat.append("user", 4)
    assert (said(chat), vacant(world)) == ([0, 1, 2, 3, 4], [])


@pytest.mark.parametrize("seconds", [0, 299, 300, 5000])
def test_the_chats_row_is_never_older_than_an_acknowledged_append(world, chat, seconds):
    with meanwhile(world, "PutItem", lambda: world.advance(seconds=seconds), when=FILL):
        chat.append("user", 3)
    assert 0 <= world.rows()[ROW]["active_at"] - clock.now() <= 300_000


def test_a_stalled_writer_does_not_move_the_activity_back(world, chat):
    def write_later():
        world.advance(hours=1)
        world.account().chat("c").append("user", "later")

    world.advance(minutes=5)
    with meanwhile(world, "UpdateItem", write_later):
        chat.append("user", "earlier")
    assert world.rows()[ROW]["active_at"] >= clock.now()


@pytest.mark.parametrize("call", [lambda chat: chat.append("user", "late"), said], ids=["append", "read"])
def test_guarantee_1_a_handle_learns_that_its_chat_was_backdated(world, chat, call):
    backdating.backdate(world.stores, "acme", "c", clock.now() - 28 * clock.DAY + 10 * clock.SECOND)
    world.advance(seconds=10)
    with pytest.raises(Gone):
        call(chat)
    assert "late" not in repr(world.rows())


def test_the_time_of_activity_is_exact_and_a_quiet_chat_is_looked_up_once(world, chat):
    world.advance(seconds=20)
    chat.append("user", 3)
    fetched, written = world.account().chat("c"), world.now
    world.advance(seconds=20)
    chat.append("user", 4)
    assert fetched.active_at == written

    def sidebar():
        [listed] = world.account().chats(user="u1", order="activity", limit=5)
        assert listed.active_at == written + timedelta(seconds=20)

    assert calls_of(world, sidebar) == (5, 0)
    world.advance(minutes=7)
    assert [calls_of(world, sidebar) for _ in range(2)] == [(6, 0), (4, 0)]
    chat.append("user", 5)
    assert (said(chat), world.account().chat("c").active_at) == ([*range(6)], world.now)


def test_with_asyncio_the_time_of_activity_calls_nothing_on_the_loop(world, chat):
    async def fetched():
        account = aio.Account(world.account())
        return [await account.chat("c"), await account.open_chat("c", user="u1"), *await account.chats()]

    world.advance(seconds=20)
    chat.append("user", 3)
    chats = asyncio.run(fetched())
    assert calls_of(world, lambda: [one.active_at for one in chats]) == (0, 0)
    assert {one.active_at for one in chats} == {world.now}


@pytest.mark.parametrize("edits", [False, True])
def test_guarantee_1_a_handle_that_never_saw_an_edit_reads_no_old_content_after_a_restore(world, chat, edits):
    backup, [message] = world.rows(), chat.messages(last=1)
    other = world.account().chat("c")
    other.edit_message(message.id, "new") if edits else other.delete_message(message.id)
    world.stores.chats.put_many({keys.Key(*key): row for key, row in backup.items()})
    assert said(chat) == [0, 1]
    chat.append("user", 3)
    assert said(world.account().chat("c")) == [0, 1, 3]


@pytest.mark.parametrize("call", [lambda chat: chat.append("user", "late"), said], ids=["append", "read"])
@pytest.mark.parametrize("count", [1, 3])
def test_guarantee_2_an_old_handle_does_not_reach_a_new_chat_with_its_id(make_world, call, count):
    world = make_world(receipt_days=1)
    old = world.account().create_chat("u1", chat_id="c")
    for number in range(count):
        old.append("user", number)
    old.delete()
    world.settle()
    world.advance(days=10)
    world.lapse()
    world.account().create_chat("u2", chat_id="c").append("user", "another user's")
    before = world.content()
    with pytest.raises(Gone):
        call(old)
    assert world.content() == before
