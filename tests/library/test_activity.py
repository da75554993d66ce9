"""Ordering by activity, opening a chat by id, and keeping a file past the period."""

import random

import pytest

from chatpurge import Conflict, Gone, InvalidInput
from chatpurge.core import keys


def ids(chats):
    return [chat.id for chat in chats]


def paged(account, **arguments):
    found, cursor = [], None
    while True:
        page = account.chats(order="activity", cursor=cursor, **arguments)
        found += ids(page)
        if (cursor := page.cursor) is None:
            return found


@pytest.mark.parametrize(
    "arguments", [{"user": "u1", "limit": 1}, {"user": "u1", "limit": 4}, {"user": "u1"}, {"limit": 3}]
)
def test_chats_are_listed_once_each_by_their_last_write(world, arguments):
    account, rng, written = world.account(), random.Random(1), {}
    for _ in range(50):
        world.advance(milliseconds=rng.choice([0, 1, 5000]))
        chat_id = f"c{rng.randrange(16)}"
        chat = account.open_chat(chat_id, user="u1")
        if chat_id in written:
            chat.append("user", "hi")
        written[chat_id] = world.now
    account.chat("c3").delete()
    del written["c3"]
    assert paged(account, **arguments) == sorted(written, key=lambda one: (written[one], one), reverse=True)


def test_a_sidebar_costs_the_same_few_calls_and_writing_extends_no_life(world):
    account = world.account()
    chats = [world.advance(seconds=1) or account.create_chat(user="u1") for _ in range(60)]
    world.advance(days=27)
    chats[0].append("user", "hi")
    with world.hook("*", lambda _: None) as calls:
        first = account.chats(user="u1", order="activity", limit=20)[0]
    assert (first.id, first.active_at, first.expires_at) == (chats[0].id, world.now, chats[0].expires_at)
    assert calls.calls == 4
    world.advance(days=1)
    assert account.chats(user="u1", order="activity", limit=20) == []


def test_the_order_holds_while_the_index_is_still_being_filled(world):
    account = world.account()
    old, new = (account.create_chat(user="u1", chat_id=one) for one in "ab")
    world.advance(seconds=1)
    old.append("user", "hi")
    refusal = {"Error": {"Code": "ValidationException", "Message": "backfilling"}}
    with world.hook("Query", lambda _: refusal, when=lambda params: params.get("IndexName") == "by_activity"):
        assert paged(account, user="u1", limit=1) == [old.id, new.id]


def test_open_chat_gets_or_creates_and_never_revives_or_hands_over(world):
    account = world.account()
    with world.hook(
        "TransactWriteItems", lambda _: account.create_chat("u1", "First", "c") and None, times=1
    ):
        assert account.open_chat("c", user="u1", title="Second").title == "First"
    with pytest.raises(Conflict, match="another user's"):
        account.open_chat("c", user="u2")
    account.chat("c").delete()
    world.settle()
    with pytest.raises(Gone):
        account.open_chat("c", user="u1")
    assert world.content() == {}


def test_a_copy_outlives_its_chat_and_a_purge_with_files_still_reaches_it(world):
    account = world.account()
    folder, chat = account.create_folder("Kept"), account.create_chat(user="u1", chat_id="c")
    file = chat.attach("a.csv", b"1,2", "text/csv")
    chat.write_scratch("of the app", b"x").delete()
    world.s3.put_object(Bucket="files", Key=keys.scratch_prefix("acme", "c") + "out/plot.png", Body=b"png!")
    [plot] = chat.sandbox_files()
    assert (plot.name, plot.size, plot.read()) == ("out/plot.png", 4, b"png!")
    with world.hook("GetObject", lambda _: None) as downloads:
        file.copy_to(folder)
        world.advance(seconds=1)
        plot.copy_to(folder.id)
    assert downloads.calls == 0

    world.advance(days=28)
    for late in (plot.read, chat.sandbox_files, lambda: file.copy_to(folder)):
        with pytest.raises(Gone):
            late()
    world.settle()
    kept = [(one.name, one.size, one.content_type, one.read()) for one in folder.files()]
    assert kept == [("a.csv", 3, "text/csv", b"1,2"), ("plot.png", 4, None, b"png!")]
    world.api("POST", "/v1/purges", account_id="acme", user_id="u1", with_files=True, ticket="T-1")
    world.settle()
    assert list(world.content()) == [tuple(keys.folder("acme", folder.id))]


def test_a_copy_whose_source_goes_meanwhile_is_withdrawn(world):
    account = world.account()
    folder, chat = account.create_folder("Kept"), account.create_chat(user="u1")
    file = chat.attach("a", b"1")
    with world.hook("CopyObject", lambda _: chat.delete(), times=1), pytest.raises(Gone):
        file.copy_to(folder)
    world.settle()
    assert list(world.content()) == [tuple(keys.folder("acme", folder.id))]


def test_a_size_is_known_once_the_bytes_are_there(world):
    chat = world.account().create_chat(user="u1")
    upload = chat.upload("a.png", max_bytes=9, content_type="image/png")
    assert ([file.size for file in chat.files()], upload.fields["Content-Type"]) == ([None], "image/png")
    world.s3.put_object(Bucket="files", Key=upload.fields["key"], Body=b"12345")
    assert [file.size for file in chat.files()] == [5]
    with pytest.raises(InvalidInput, match="content_type"):
        chat.attach("a", b"", "text/html\r\nx: y")
