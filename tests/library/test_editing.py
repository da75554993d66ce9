"""Old content is unreadable at once, kept by a hold, and erased after the cooldown while its chat lives."""

import time
import zipfile

import pytest

from chatpurge import Gone, InvalidInput, NotFound
from chatpurge.core import keys
from chatpurge.store.messages import SPILL_BYTES

LARGE = "." * SPILL_BYTES


def said(chat, **paging):
    return [message.content for message in chat.messages(**paging)]


def traces(world):
    """The marks of the content that is anywhere in the stores."""
    stored = repr(world.content())
    return {mark for mark in ("OLD", "NEW", "BEFORE", "AFTER", "NEIGHBOUR") if f"<{mark}>" in stored}


CHANGES = {
    "edit": lambda chat, old: chat.edit_message(chat.append("user", old).id, "<NEW>"),
    "metadata of a message": lambda chat, old: chat.edit_message(
        chat.append("user", "x", metadata=old[:5]).id, "x", "<NEW>"
    ),
    "delete": lambda chat, old: (
        chat.delete_message(chat.append("user", old, "m").id),
        chat.append("user", "<NEW>"),
    ),
    "truncate": lambda chat, old: (
        [chat.append("user", old if n % 20 == 0 else "<OLD>", f"m{n}") for n in range(45)],
        chat.truncate("m0"),
        chat.append("user", "<NEW>"),
    ),
    "title": lambda chat, old: (chat.rename(old[:5]), chat.rename("<NEW>")),
    "metadata": lambda chat, old: (chat.set_metadata({"a": old[:5]}), chat.set_metadata({"a": "<NEW>"})),
    # Unlike S3, moto lists the versions of one millisecond oldest first.
    "scratch": lambda chat, old: [
        (time.sleep(0.002), chat.write_scratch("a", text.encode())) for text in (old, old, "<NEW>")
    ],
}
KEPT = {"NEW", "BEFORE", "AFTER", "NEIGHBOUR"}


def change(world, how, old):
    neighbour = world.account().create_chat(user="u1", chat_id="c10", title="<NEIGHBOUR>")
    neighbour.append("user", "<NEIGHBOUR>" + LARGE)
    chat = world.account().create_chat(user="u2", chat_id="c1")
    chat.append("user", "<BEFORE>" + LARGE)
    CHANGES[how](chat, old)
    chat.append("user", "<AFTER>")
    return chat


def readable(world):
    chat = world.account().chat("c1")
    return repr(
        [
            chat.export("json"),
            [file.read() for file in chat.files()],
            [f.read() for f in chat.sandbox_files()],
        ]
    )


@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize("old", ["<OLD>", "<OLD>" + LARGE], ids=["small", "spilled"])
def test_guarantees_1_2_3_old_content_is_unreadable_at_once_and_erased_after_the_cooldown(world, how, old):
    change(world, how, old)
    shown, before = readable(world), world.content()
    assert ("<OLD>" in shown, "<NEW>" in shown) == (False, True)
    world.run_for(seconds=world.config.cooldown_seconds - 1)
    assert world.content() == before

    world.settle()
    doomed = {key for key, value in before.items() if "<OLD>" in repr(value) or key[1].startswith("OLD#")}
    doomed |= {key for key, value in before.items() if isinstance(value, dict) and "deleted" in value}
    assert world.content() == {key: value for key, value in before.items() if key not in doomed}
    assert (traces(world), readable(world)) == (KEPT, shown)
    assert {row["state"] for row in world.rows("ledger").values() if "state" in row} == {"confirmed"}
    assert "<OLD>" not in repr([world.rows("ledger"), world.rows("audit")])
    assert world.cli("check").code == 0


@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize("scope", [{"chat_id": "c1"}, {"user_id": "u2"}])
def test_guarantee_5_a_hold_keeps_old_content_and_only_its_export_has_it(world, tmp_path, how, scope):
    def exported(name, *arguments):
        assert world.cli("export", "acme", *arguments, "--to", tmp_path / name, "--ticket", "T").code == 0
        with zipfile.ZipFile(tmp_path / name) as zipped:
            return b"".join(map(zipped.read, zipped.namelist()))

    change(world, how, "<OLD>" + LARGE)
    hold = world.api("POST", "/v1/holds", account_id="acme", ticket="T-1", **scope)["id"]
    before = world.content()
    world.settle()
    assert world.content() == before
    assert b"<OLD>" in exported("held.zip", "--hold", hold)
    assert b"<OLD>" not in exported("plain.zip")

    world.api("POST", "/v1/holds/release", id=hold)
    world.settle()
    assert traces(world) == KEPT


def test_a_folders_old_name_is_kept_by_a_hold_and_then_erased(world):
    folder = world.account().create_folder("<OLD>", "f")
    hold = world.api("POST", "/v1/holds", account_id="acme", ticket="T-1")["id"]
    folder.rename("<NEW>")
    world.settle()
    assert (traces(world), world.account().folder("f").name) == ({"OLD", "NEW"}, "<NEW>")
    world.api("POST", "/v1/holds/release", id=hold)
    world.settle()
    assert traces(world) == {"NEW"}


def test_an_edit_keeps_its_place_id_role_and_metadata(world):
    chat = world.account().create_chat(user="u1")
    first, second = chat.append("user", "a", metadata={"tokens": 1}), chat.append("assistant", "b", "m2")
    assert chat.messages() == [first, second]
    assert chat.append("assistant", "again", "m2") == second
    world.advance(seconds=1)
    for content in (LARGE, b"bytes"):
        edited = chat.edit_message(first.id, content)
    assert chat.messages() == [edited, second]
    assert (edited.id, edited.role, edited.metadata, edited.edited_at) == (
        first.id,
        "user",
        {"tokens": 1},
        world.now,
    )


def test_guarantee_4_a_deleted_message_does_not_come_back(world):
    chat = world.account().create_chat(user="u1")
    chat.delete_message(chat.append("user", "a", "m1").id)
    for _ in range(2):
        for again in (
            lambda: chat.append("user", "a", "m1"),
            lambda: chat.edit_message("m1", "b"),
            lambda: chat.truncate("m1"),
        ):
            with pytest.raises(Gone):
                again()
        assert said(chat) == []
        world.settle()
    with pytest.raises(NotFound, match="no message"):
        chat.delete_message("msg-0-00000000")


def test_guarantee_4_an_edit_that_loses_to_a_delete_of_the_chat_writes_nothing(world):
    chat = world.account().create_chat(user="u1")
    message = chat.append("user", "a")
    with world.hook("TransactWriteItems", lambda _: chat.delete(), times=1), pytest.raises(Gone):
        chat.edit_message(message.id, LARGE + "<NEW>")
    world.settle()
    assert world.content() == {}


def test_of_two_edits_at_once_neither_content_is_overwritten_without_being_kept(world):
    chat = world.account().create_chat(user="u1")
    message = chat.append("user", "<OLD>")
    with world.hook(
        "TransactWriteItems", lambda _: chat.edit_message(message.id, "<BEFORE>") and None, times=1
    ):
        chat.edit_message(message.id, "<NEW>")
    assert (said(chat), traces(world)) == (["<NEW>"], {"OLD", "BEFORE", "NEW"})
    world.settle()
    assert traces(world) == {"NEW"}


def test_a_message_of_the_first_release_can_be_edited(world):
    chat = world.account().create_chat(user="u1", chat_id="c")
    chat.append("user", "a", "m1")
    world.stores.chats.put_many({keys.message_id("acme", "c", "m1"): {"version": 1}})
    chat.edit_message("m1", "b")
    assert said(chat) == ["b"]


def test_paging_through_a_chat_passes_deleted_messages(world):
    chat = world.account().create_chat(user="u1")
    ids = [chat.append("user", number).id for number in range(7)]
    chat.delete_message(ids[3])
    assert said(chat, last=2) == [5, 6]
    assert said(chat, last=2, before=ids[5]) == [2, 4]
    assert said(chat, first=2, after=ids[1]) == [2, 4]
    assert said(chat, after=ids[0], before=ids[4]) == [1, 2]
    assert said(chat, before=ids[0]) == said(chat, after=ids[6]) == said(chat, first=0) == []
    with pytest.raises(InvalidInput, match="first or last"):
        chat.messages(1, first=1)
