"""Every key, spelled out. A change here strands stored data, so these are never regenerated."""

import hashlib
import inspect

import pytest

from chatpurge.core import keys
from chatpurge.core.config import parameter_name
from chatpurge.core.model import Copy

# An account id that needs encoding, and its encoding.
A, E = "a/b", "~YS9i"


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


KEYS = [
    (keys.encode, ("Az09_-",), "Az09_-"),
    (keys.encode, ("会話/1",), "~5Lya6KmxLzE"),
    (keys.encode, ("???>",), "~Pz8_Pg"),
    (keys.decode, ("~Pz8_Pg",), "???>"),
    (keys.digest, (A, "x"), digest(f"{E}#x")),
    (keys.user_digest, (A, "u"), digest(f"user#{E}#u")),
    (keys.by_token, ("LINK", "t"), (f"LINK#{hashlib.sha256(b't').hexdigest()}", "LINK")),
    (keys.revocation, (A, None), (f"REVOKED#{digest(f'{E}#~')}", "REVOKED")),
    (keys.account_partition, (A,), f"A#{E}"),
    (keys.chat_partition, (A, "c"), f"C#{E}#c"),
    (keys.folder_partition, (A, "f"), f"F#{E}#f"),
    (keys.owner_partition, (A, "c", "f"), f"F#{E}#f"),
    (keys.chat, (A, "c"), (f"A#{E}", "CHAT#c")),
    (keys.folder, (A, "f"), (f"A#{E}", "FOLDER#f")),
    (keys.folder_member, (A, "f", 5, "c"), (f"F#{E}#f", "MEMBER#0000000000005#c")),
    (keys.message, (A, "c", 5), (f"C#{E}#c", "MESSAGE#0000000005")),
    (keys.message_id, (A, "c", "m"), (f"C#{E}#c", "SEEN#m")),
    (keys.file, (A, "c", None, "i"), (f"C#{E}#c", "FILE#i")),
    (keys.file, (A, "c", "f", "i"), (f"F#{E}#f", "FILE#i")),
    (keys.state, (A, "c", "f", None, ()), (f"C#{E}#c", "STATE#f#")),
    (keys.state, (A, "c", "f", "n", ["i", A]), (f"C#{E}#c", f"STATE#f#{digest(f'{E}#c#n')}#i#{E}#")),
    (keys.state_object, (A, "c", "n"), f"accounts/{E}/chats/c/state/n"),
    (keys.user_key, (A, "u"), f"U#{E}#u"),
    (keys.file_key, (A, "i"), f"I#{E}#i"),
    (keys.origin_key, (A, "c"), f"O#{E}#c"),
    (keys.account_prefix, (A,), f"accounts/{E}/"),
    (keys.chat_prefix, (A, "c"), f"accounts/{E}/chats/c/"),
    (keys.folder_prefix, (A, "f"), f"accounts/{E}/folders/f/"),
    (keys.scratch_prefix, (A, "c"), f"accounts/{E}/chats/c/scratch/"),
    (keys.file_prefix, (A, "c", None, "i", False), f"accounts/{E}/chats/c/files/i/"),
    (keys.file_prefix, (A, "c", None, "i", True), f"accounts/{E}/chats/c/scratch/i/"),
    (keys.file_prefix, (A, "c", "f", "i", False), f"accounts/{E}/folders/f/files/i/"),
    (keys.file_object, ("p/",), "p/data"),
    (keys.message_object, (A, "c", "n"), f"accounts/{E}/chats/c/messages/n"),
    (keys.account, (A,), (f"ACCOUNT#{E}", "POLICY")),
    (keys.account_of, ("ACCOUNT#a",), "a"),
    (keys.listed_account, ("ACCOUNTS", "a"), ("ACCOUNTS", "a")),
    (keys.record, (A, "chat", "c"), (f"PURGE#{E}", "chat#c#")),
    (keys.record, (A, "chat", "c", "v"), (f"PURGE#{E}", "chat#c#v")),
    (keys.members_partition, (A, "folder", "f"), f"MEMBERS#{E}#folder#f"),
    (keys.not_understood_members, (2,), "DOUBT#2#"),
    (keys.id_list, (A, "r", 5), (f"IDS#{E}#r", "0005")),
    (keys.user_id_list, (A, "r", 5), (f"USERS#{E}#r", "0005")),
    (keys.key_claims, ("c", "x"), (f"COPY##{keys.digest('c', 'x')}", "CLAIMS")),
    (keys.pointers_partition, (A,), f"COPY#{E}"),
    (keys.outcomes_partition, (A,), f"OUTCOME#{E}"),
    (keys.usage_partition, (A,), f"USAGE#{E}"),
    (keys.owner_path, ("account", "0"), ""),
    (keys.owner_path, ("folder", A), f"folder/{E}/"),
    (keys.owner_path, ("chat", A), f"chat/{E}/"),
    (keys.owner_path, ("chat", "c", A), f"folder/{E}/chat/c/"),
    (keys.own_copies, ("chat/c/",), "chat/c/="),
    (keys.tracked_marker, (A, "chat", "c"), (f"COPY#{E}#owners", "chat#c")),
    (keys.suspect_connection, ("c",), ("MISSING", "c")),
    (keys.missing_copy, ("c", 5, A, "x"), ("MISSING#c", f"0000000000005#{keys.digest(A, 'x')}")),
    (keys.markers_partition, (A,), f"COPY#{E}#owners"),
    (keys.root_note, (A, "c"), (f"ROOT#{E}", "c")),
    (keys.path_ids, (f"folder/{E}/chat/c/",), {"folder": A, "chat": "c"}),
    (keys.hold, (A, "hold-1"), ("HOLDS", f"{E}#hold-1")),
    (keys.lease, ("bulk-0",), ("LEASE", "bulk-0")),
    (keys.sweep, ("builtin",), ("SWEEP", "builtin")),
    (keys.pace, (5,), ("PACE#5", "PACE")),
    (keys.pace, (5, 3), ("PACE#5/3", "PACE")),
    (keys.lanes, (6, 4), ("requested-4", "requested-5", "bulk-4", "bulk-5")),
    (keys.number_of_lane, ("bulk-12",), 12),
    (keys.shards, ("A#a", 9), ["A#a", "A#a/1", "A#a/2"]),
    (keys.sharded, (keys.Key("A#a", "s"), keys.Key("PURGE#acme", "chat#c0#"), 4), ("A#a", "s")),
    (keys.sharded, (keys.Key("A#a", "s"), keys.Key("PURGE#acme", "chat#c0#"), 256), ("A#a/7", "s")),
    (keys.summaries_partition, ("a",), "SUMMARY#a"),
    (keys.summaries_partition, (None,), "SUMMARY"),
    (keys.summary_day, (20605,), "020605#"),
    (keys.summary, ("a", 20605, "bulk-1", 0), ("SUMMARY#a", "020605#bulk-1#0")),
    (keys.history_partition, ("a",), "HISTORY#a"),
    (keys.history_partition, (None,), "HISTORY"),
    (keys.text_to_sign, ("n",), ("SIGNING#n", "TEXT")),
    (keys.audit_partition, (None,), "DEPLOYMENT"),
    (keys.audit, (A, 5, "n"), (f"A#{E}", "0000000000005#n")),
    (keys.hidden_chats, ("s",), "P#s"),
    (keys.hidden_prefix, (A,), f"{E}#"),
    (keys.hidden_chat, ("s", A, "c", "v"), ("P#s", f"{E}#c#v")),
    (keys.hidden_rows, ("s", A, "v"), f"P#s#{E}#v"),
    (keys.shared_objects_scan, ("s",), ("CENSUS#s", "STATE")),
    (keys.shared_objects_question, ("s", A, "v"), ("CENSUS#s#questions", f"{E}#v")),
    (keys.terms_edition, (3,), ("TERMS", "000003")),
    (keys.findings_entry, (3,), ("FOUND", "00000003")),
    (keys.terms_text, ("d1",), ("TERMS#text", "d1")),
    (keys.open_markers, (A, "f"), (f"ACCOUNT#{E}", "OPEN#folder#f#")),
    (keys.open_marker, (A, None, 3), (f"ACCOUNT#{E}", "OPEN#account#3")),
    (keys.source_waiver, (A, "s", 5), (f"WAIVED#{E}", "0000000000005#s")),
    (keys.revision_rows, (A, "c", None, "r"), (f"C#{E}#c", "OLD#r-")),
    (keys.passed_by, ("s", A), ("OBSERVED#s", E)),
    (parameter_name, ("eu",), "/chatpurge/eu/config"),
]


@pytest.mark.parametrize(("make", "arguments", "expected"), KEYS, ids=[make.__name__ for make, _, _ in KEYS])
def test_a_key_is_as_pinned(make, arguments, expected):
    assert make(*arguments) == expected


def test_every_kind_of_key_is_pinned():
    functions = [make for _, make in inspect.getmembers(keys, inspect.isfunction)]
    public = {make for make in functions if make.__module__ == keys.__name__ and make.__name__[0] != "_"}
    assert public - {make for make, _, _ in KEYS} == {keys.lane}


def test_the_lane_hash_is_pinned():
    records = [keys.Key("PURGE#acme", f"chat#c{number}#") for number in range(16)]
    for requested, group in ((True, "requested"), (False, "bulk")):
        assert [keys.lane(key, requested=requested) for key in records] == [
            f"{group}-{n}" for n in "2002230232333332"
        ]
    assert set(keys.lanes()) == {f"{group}-{n}" for group in ("requested", "bulk") for n in "0123"}


def test_a_copys_sort_key_is_pinned():
    copy = Copy(account="a", path="chat/c/", connection="n", provider="p", kind="k", tracked_at=0)
    assert copy.sort_key == "chat/c/=" + digest("n#k#model#-")
    assert copy.but(model="m").sort_key == "chat/c/=" + digest("n#k#model#m")
    assert copy.but(model="m", remote_id="r").sort_key == "chat/c/=" + digest("n#k#id#r")


def test_the_key_attributes_and_indexes_are_pinned():
    assert (keys.PARTITION, keys.SORT, keys.TTL) == ("pk", "sk", "expires_at")
    assert keys.CHATS_INDEXES == (
        ("by_age", "age_key", "created_at", ()),
        ("by_user", "user_key", "created_at", ()),
        ("by_file", "file_key", "created_at", ()),
        ("by_origin", "origin_key", "created_at", ()),
        ("by_activity", "user_key", "active_at", ()),
    )
    assert keys.LEDGER_INDEXES == (
        ("due", "lane", "due_at", ("waiting_on",)),
        ("waiting", "waiting_on", "owed_at", ()),
        ("by_user", "user", "hidden_at", ()),
    )
