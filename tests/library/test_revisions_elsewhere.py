"""Revisions as the rest of the product meets them: receipts, restores, and writes that did not count."""

import pytest

from chatpurge import Gone
from chatpurge.aws.dynamo import Dynamo, Refused
from chatpurge.core import keys
from chatpurge.purge.progress import earlier_chats
from tests.library.test_editing import LARGE, said, traces


def edited_chat(world):
    chat = world.account().create_chat(user="u1", chat_id="c1")
    chat.append("user", "<BEFORE>")
    chat.edit_message(chat.append("user", "<OLD>" + LARGE).id, "<NEW>")
    chat.delete_message(chat.append("user", "<OLD>").id)
    return chat


@pytest.mark.parametrize("deleted", [False, True])
def test_a_users_receipt_is_about_chats_however_often_they_were_edited(world, tmp_path, monkeypatch, deleted):
    chat = edited_chat(world)
    if deleted:
        chat.delete()
    world.settle()
    page = tmp_path / "page.html"
    for command in (
        ("receipt", "acme", "--user", "u1", "--html", page),
        ("receipt", "acme", "--user", "u1", "--signed", tmp_path / "signed"),
        ("show", "acme", "--user", "u1"),
        ("report", "acme", "--since", world.now.date(), "--html", tmp_path / "report.html"),
        ("audit", "acme"),
        ("status",),
    ):
        assert world.cli(*command).code == 0, command
    monkeypatch.setattr(earlier_chats, "MOST", 1)
    assert [item["id"] for item in world.receipt(user_id="u1")["items"]] == ["c1"]


def restore(world, backup):
    world.stores.chats.put_many({keys.Key(*key): row for key, row in backup.items()})


def test_guarantee_3_a_repair_erases_the_old_content_that_a_restore_brought_back(world):
    chat = edited_chat(world)
    backup = world.rows()
    world.settle()
    clean = world.content()
    restore(world, backup)
    assert world.cli("check").code == 1
    world.cli("check", "--repair", "--ticket", "T-1", "--yes")
    world.settle()
    assert (world.content(), said(chat)) == (clean, ["<BEFORE>", "<NEW>"])


def test_a_chat_opens_after_a_restore_to_before_a_large_message_was_deleted(world):
    chat = world.account().create_chat(user="u1")
    chat.append("user", "<BEFORE>")
    large = chat.append("user", "<OLD>" + LARGE)
    backup = world.rows()
    chat.delete_message(large.id)
    world.settle()
    restore(world, backup)
    assert said(chat) == ["<BEFORE>"]


def test_guarantee_3_a_large_message_that_was_sent_twice_leaves_nothing_once_deleted(world):
    chat = world.account().create_chat(user="u1")
    for _ in range(2):
        chat.append("user", "<OLD>" + LARGE, "m1")
    world.settle()
    assert said(chat) == ["<OLD>" + LARGE]
    chat.delete_message("m1")
    with pytest.raises(Gone):
        chat.append("user", "<OLD>" + LARGE, "m1")
    world.settle()
    assert traces(world) == set()


def test_guarantee_3_an_edit_that_loses_to_a_delete_of_its_message_leaves_nothing(world):
    chat = world.account().create_chat(user="u1")
    chat.append("user", "<OLD>", "m1")
    with world.hook("PutObject", lambda _: chat.delete_message("m1"), times=1), pytest.raises(Gone):
        chat.edit_message("m1", "<NEW>" + LARGE)
    world.settle()
    assert traces(world) == set()


@pytest.mark.parametrize("edits", [False, True])
def test_guarantee_2_a_write_that_counted_and_was_told_otherwise_keeps_its_content(world, monkeypatch, edits):
    chat, commit = world.account().create_chat(user="u1"), Dynamo.commit
    if edits:
        chat.append("user", "<OLD>", "m1")

    def sent_twice(db, *writes):
        if all(write.request["TableName"] != "chats" for write in writes):
            # The ledger's note of the object comes before the message.
            return commit(db, *writes)
        monkeypatch.undo()
        commit(db, *writes)
        with pytest.raises(Refused) as refusal:
            commit(db, *writes)
        raise refusal.value

    monkeypatch.setattr(Dynamo, "commit", sent_twice)
    text = "<NEW>" + LARGE
    chat.edit_message("m1", text) if edits else chat.append("user", text, "m1")
    assert Dynamo.commit is commit
    world.settle()
    assert said(chat) == [text]


def test_an_id_that_the_library_made_counts_as_used(world):
    chat, other = (world.account().create_chat(user="u1") for _ in range(2))
    message = chat.append("user", "a")
    assert [chat.append("user", "again", message.id)] == chat.messages() == [message]
    assert other.append("user", "a", message.id).id == message.id
