"""Whether looking one user up costs more in a large account: `show`, `receipt`, signing and `export`.

These are counts, so they run on the stores in memory.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.growth import CHATS_A_FOLDER, USERS_CHATS, metered
from chatpurge.evidence.export import archive, writing
from chatpurge.evidence.export.scope import Scope
from tests.world import World

_SUBJECT = {"account_id": "acme", "user_id": "asker"}


def _fill(world, chats):
    """Other users' chats are all in folders. Half of the user's own are erased, and have left files."""
    account = world.account()
    for number in range(chats - USERS_CHATS):
        if number % CHATS_A_FOLDER == 0:
            folder = account.create_folder("Folder")
        account.create_chat(f"u{number // USERS_CHATS}", folder_id=folder.id)
    for number in range(USERS_CHATS):
        chat = account.create_chat("asker", folder_id=folder.id)
        chat.append("user", "Hello")
        chat.attach("a.csv", b"1,2")
        if number % 2:
            chat.delete()
    world.run_for(hours=2)


def _all_pages(world, path, **more):
    while cursor := world.api("GET", path, **_SUBJECT, **more)["cursor"]:
        more["cursor"] = cursor


def _export(world):
    with (
        TemporaryDirectory() as directory,
        archive.writing(Path(directory, "a.zip"), lambda _: None) as zipped,
    ):
        written = writing.write(world.stores, Scope("acme", "asker"), {}, zipped, {})
    assert written.chats == USERS_CHATS // 2


def _lookups(chats):
    used = {}
    with World() as world:
        _fill(world, chats)
        for name, work in {
            "show": lambda: _all_pages(world, "/v1/places"),
            "receipt": lambda: _all_pages(world, "/v1/receipts"),
            "signing": lambda: _all_pages(world, "/v1/signed-receipts"),
            "export": lambda: _export(world),
        }.items():
            with metered(world) as units:
                work()
            used[name] = {"calls": units["calls"], "reads": units["reads"]}
    return used


def measure(_chats=None):
    """The sizes are part of what the key means, so `--chats` does not scale them."""
    used = {chats: _lookups(chats) for chats in (1000, 10_000)}
    return {
        "user_lookup_growth": max(
            used[10_000][name]["reads"] / one["reads"] for name, one in used[1000].items()
        ),
        "user_lookup_by_chats": used,
    }
