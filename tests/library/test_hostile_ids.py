"""No id reaches another's keys or overflows a key, whatever characters it holds."""

import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from chatpurge.core import keys
from tests.library.kit import full_chat, noting, places

# Pieces that mean something in a key, a path, a URL, XML or an IAM policy, and the encodings of some.
PIECES = [
    "a",
    "1",
    "0",
    "#",
    "/",
    "..",
    "~",
    "~Iw",
    "Iw",
    "=",
    "*",
    "?",
    "${x}",
    "%2F",
    "\x00",
    "\r",
    "é",
    "é",
]
TRICKY = st.lists(st.sampled_from([*PIECES, "owners", "chats", "chat", "copy"]), min_size=1, max_size=3)
IDS = st.one_of(TRICKY.map("".join), st.text(min_size=1, max_size=32))
WIDEST = ["😀" * 32, "#" * 128, "a" * 128]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(IDS)
def test_encoding_is_reversible_and_has_no_special_character(identifier):
    encoded = keys.encode(identifier)
    assert re.fullmatch(r"~?[A-Za-z0-9_-]+", encoded)
    assert keys.decode(encoded) == identifier
    assert keys.decode(keys.encode(encoded)) == encoded


def reach(account, own):
    """Every partition and every prefix by which something of this id is found or erased."""
    exact = [
        keys.chat_partition(account, own),
        keys.folder_partition(account, own),
        keys.user_key(account, own),
        keys.file_key(account, own),
        keys.origin_key(account, own),
        keys.members_partition(account, "folder", own),
        keys.chat(account, own),
        keys.folder(account, own),
        keys.tracked_marker(account, "chat", own),
        keys.user_digest(account, own),
    ]
    prefixes = [
        keys.chat_prefix(account, own),
        keys.folder_prefix(account, own),
        *("|".join(keys.record(account, kind, own)) for kind in ("chat", "folder")),
        *(f"{keys.pointers_partition(account)}|{keys.owner_path(kind, own)}" for kind in ("chat", "folder")),
    ]
    return exact, prefixes


@seeded
@given(IDS, IDS, IDS, st.sampled_from(["", "#", "/", "/chats/"]))
def test_no_id_reaches_the_keys_of_another(a, b, c, glue):
    assume(a != b)
    # One account with two ids, two accounts with one id, an id that extends another, and a moved separator.
    pairs = [
        ((c, a), (c, b)),
        ((a, c), (b, c)),
        ((c, a), (c, a + glue + b)),
        ((a + glue + b, c), (a, b + glue + c)),
    ]
    for mine, theirs in pairs:
        (my_exact, my_prefixes), (their_exact, their_prefixes) = reach(*mine), reach(*theirs)
        assert set(my_exact).isdisjoint(their_exact)
        assert not any(p.startswith(q) or q.startswith(p) for p in my_prefixes for q in their_prefixes)
    assert not keys.chat_prefix(a, c).startswith(keys.account_prefix(b))
    assert not keys.hold(a, "hold-1").sk.startswith(keys.hold(b, "").sk)


@pytest.mark.parametrize("widest", WIDEST, ids=["emoji", "separators", "plain"])
def test_the_widest_ids_overflow_no_key(make_world, widest):
    world = make_world(connections={"v": {"provider": "vertex"}})
    account = world.account(widest)
    folder = account.create_folder("F", folder_id=widest)
    chat = full_chat(account, widest, user=widest, folder_id=widest)
    chat.append(widest, "hi", message_id=widest)
    chat.attach("n" * 1024, b"")
    account.track(connection="v", remote_id="r" * 512, model="m" * 512, chat_id=widest)
    policies = []
    with world.hook("AssumeRole", policies.append):
        chat.scratch_access()
    folder.delete(actor=widest)
    world.erase()

    rows = [row for table in ("chats", "ledger", "audit") for row in world.rows(table).values()]
    partitions = ["pk", *(index.partition for index in keys.CHATS_INDEXES)]
    assert max(len(row.get(name, "").encode()) for row in rows for name in partitions) <= 2048
    assert max(len(row["sk"].encode()) for row in rows) <= 1024
    assert max(len(key.encode()) for key, _ in world.objects()) <= 1024
    # With the longest bucket name, which the policy holds twice.
    assert len(policies[0]["Policy"]) + 2 * 63 <= 2048
    assert len(policies[0]["RoleSessionName"]) <= 64
    world.settle()
    assert world.content() == {}


def test_erasing_hostile_ids_leaves_their_neighbour_whole(world):
    with noting(world) as neighbour:
        full_chat(world.account("a"), "c")
    hostile = [("a", "c/"), ("a", "c/files"), ("a", "*"), ("a", "../chats/c"), ("a#c", "\r\x01"), ("a/", "c")]
    for account, chat_id in hostile:
        chat = world.account(account).create_chat(user="u1", chat_id=chat_id)
        chat.attach("a", b"1")
        chat.delete()
    world.settle()
    assert places(world) == neighbour
