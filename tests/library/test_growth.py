"""Previews and listings make calls by the size of their answers."""

import pytest

from chatpurge.sources.builtin import rows, search


def counted(world, work, operation="*"):
    with world.hook(operation, lambda _: None) as hook:
        return work(), hook.calls


def preview(world, **more):
    return world.api("POST", "/v1/previews", account_id="acme", user_id="u1", **more)


@pytest.fixture
def folders(world):
    def create(count):
        return [world.account().create_folder("f") for _ in range(count)]

    return create


def test_a_users_preview_makes_as_many_calls_with_many_folders_as_with_few(world, folders, monkeypatch):
    monkeypatch.setattr(search, "FOLDERS_AT_ONCE", 4)
    [folder, *_] = folders(5)
    for user, chat_id in (("u1", "erased"), ("u1", "living"), ("u10", "others")):
        world.account().create_chat(user=user, chat_id=chat_id, folder_id=folder.id).attach("a", b"a")
    world.account().chat("erased").delete()
    world.settle()
    few = counted(world, lambda: preview(world))
    folders(40)
    assert counted(world, lambda: preview(world)) == few
    assert (few[0]["chats"], few[0]["files_staying"], few[0]["folders_skipped"]) == (1, 2, False)


def test_a_users_files_are_counted_without_asking_each_folder(world, folders):
    folders(1)[0].attach("a", b"a", user="u1")
    _, few = counted(world, lambda: preview(world, with_files=True), "Query")
    folders(60)[-1].attach("a", b"a", user="u1")
    answer, many = counted(world, lambda: preview(world, with_files=True), "Query")
    assert (answer["files"], answer["folders_skipped"]) == (2, False)
    assert many == few


@pytest.mark.parametrize("at_once", [1, 3, 50])
def test_full_folders_among_empty_ones_give_each_file_once(world, folders, monkeypatch, at_once):
    monkeypatch.setattr(search, "FOLDERS_AT_ONCE", at_once)
    monkeypatch.setattr(search, "PAGE", 2)
    for folder, files in zip(folders(7), (0, 5, 1, 0, 1, 2, 3), strict=True):
        chat = world.account().create_chat(user="u1", folder_id=folder.id)
        for _ in range(files):
            chat.attach("a", b"a")
    world.advance(seconds=1)
    answer = world.api("POST", "/v1/previews", account_id="acme", created_before=world.now.isoformat())
    assert answer["files_staying"] == 12


@pytest.fixture
def crowded(world, folders):
    """A folder whose two oldest chats will be the only ones that live."""
    [folder] = folders(1)
    chats = []
    for number in range(62):
        world.advance(seconds=1)
        chats.append(world.account().create_chat(user=f"u{min(number, 2)}", folder_id=folder.id))
    return folder, chats


def first_page(world, folder):
    return [chat.id for chat in world.account().chats(folder_id=folder.id, limit=1)]


def test_listing_a_folder_reads_no_chat_that_was_deleted_or_purged(world, crowded):
    folder, chats = crowded
    for chat in chats[40:]:
        chat.delete()
    world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", user_id="u2")
    asked = []
    with world.hook(
        "BatchGetItem", lambda params: asked.extend(params["RequestItems"].get("chats", {}).get("Keys", ()))
    ):
        listed, calls = counted(world, lambda: first_page(world, folder))
    assert listed == [chats[1].id]
    assert (len(asked), calls) == (3, 5)


def test_chats_that_an_older_library_hid_are_passed_in_few_calls(world, crowded, monkeypatch):
    folder, chats = crowded
    monkeypatch.setattr(rows.ChatRow, "unlisting", lambda *_: [])
    for chat in chats[2:]:
        chat.delete()
    listed, calls = counted(world, lambda: first_page(world, folder))
    assert listed == [chats[1].id]
    assert calls <= 15


def test_listing_a_deleted_folder_stops_at_once(world, crowded):
    folder, _ = crowded
    folder.delete()
    assert counted(world, lambda: first_page(world, folder)) == ([], 3)
