"""Every key format. These are stored, so `docs/format.md` and the golden tests pin them.

An id enters a key only through `encode`, whose alphabet has no `#`, `/`, `.`, `*` or `$`. So no id
can reach another's keys, climb a path or widen an IAM policy, and every prefix ends in a separator.
"""

import base64
import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

PARTITION, SORT, TTL = "pk", "sk", "expires_at"
# The TTL of a row that an open purge needs. It is the start of the year 2200.
NO_LAPSE = 7_258_118_400
# The default and the largest number of lanes in each group, requested and bulk. A lane is a share of the due
# work. Older libraries always write to the first four lanes.
FIRST_LANES, MOST_LANES = 4, 256

_PLAIN = re.compile(r"[A-Za-z0-9_-]+")


class Index(NamedTuple):
    """A sparse index with a string partition key and a number for a sort key."""

    name: str
    partition: str
    sort: str
    # Attributes projected beside the keys.
    include: tuple[str, ...] = ()


BY_AGE = Index("by_age", "age_key", "created_at")
BY_USER = Index("by_user", "user_key", "created_at")
# A chat enters this index with its first write. It leaves when it is hidden, which removes its `user_key`.
BY_ACTIVITY = Index("by_activity", "user_key", "active_at")
BY_FILE = Index("by_file", "file_key", "created_at")
BY_ORIGIN = Index("by_origin", "origin_key", "created_at")
DUE = Index("due", "lane", "due_at", include=("waiting_on",))
WAITING = Index("waiting", "waiting_on", "owed_at")
PURGES_BY_USER = Index("by_user", "user", "hidden_at")
CHATS_INDEXES = (BY_AGE, BY_USER, BY_FILE, BY_ORIGIN, BY_ACTIVITY)
LEDGER_INDEXES = (DUE, WAITING, PURGES_BY_USER)

# The ledger partitions that the chat app may touch, as IAM `dynamodb:LeadingKeys` patterns.
APP_LEDGER_PARTITIONS = ("ACCOUNT#*", "PURGE#*", "COPY#*")
# Accounts are in the due index under this lane name, so that a sweep finds the due ones without a scan.
ACCOUNTS_LANE = "accounts"
# Two ledger partitions that list accounts: all that a sweep has seen, and those that have tracked a copy.
DIRECTORY, TRACKING_ACCOUNTS = "ACCOUNTS", "ACCOUNTS#tracking"


class Key(NamedTuple):
    pk: str
    sk: str


def encode(identifier: str) -> str:
    if _PLAIN.fullmatch(identifier):
        return identifier
    return "~" + base64.urlsafe_b64encode(identifier.encode()).decode().rstrip("=")


def decode(part: str) -> str:
    return base64.urlsafe_b64decode(part[1:] + "==").decode() if part.startswith("~") else part


def digest(*parts: str) -> str:
    return hashlib.sha256("#".join(encode(part) for part in parts).encode()).hexdigest()[:32]


def user_digest(account: str, user: str) -> str:
    """What the ledger and the audit table keep of a user id, which may be an e-mail address."""
    return digest("user", account, user)


def _join(tag: str, *identifiers: str) -> str:
    return "#".join((tag, *map(encode, identifiers)))


# The chats table

CHAT_ROWS, FOLDER_ROWS, MEMBER_ROWS, FILE_ROWS, MESSAGE_ROWS = (
    "CHAT#",
    "FOLDER#",
    "MEMBER#",
    "FILE#",
    "MESSAGE#",
)
REVISION_ROWS, STATE_ROWS = "OLD#", "STATE#"


def account_partition(account: str) -> str:
    return _join("A", account)


def chat_partition(account: str, chat: str) -> str:
    return _join("C", account, chat)


def folder_partition(account: str, folder: str) -> str:
    return _join("F", account, folder)


def chat(account: str, chat_id: str) -> Key:
    return Key(account_partition(account), _join("CHAT", chat_id))


def folder(account: str, folder_id: str) -> Key:
    return Key(account_partition(account), _join("FOLDER", folder_id))


def folder_member(account: str, folder_id: str, created_at: int, chat_id: str) -> Key:
    return Key(folder_partition(account, folder_id), _join("MEMBER", f"{created_at:013d}", chat_id))


def message(account: str, chat_id: str, number: int) -> Key:
    return Key(chat_partition(account, chat_id), f"{MESSAGE_ROWS}{number:010d}")


def message_id(account: str, chat_id: str, identifier: str) -> Key:
    return Key(chat_partition(account, chat_id), _join("SEEN", identifier))


def state(account: str, chat_id: str, framework: str, name: str | None, ids: Sequence[str]) -> Key:
    """The key of a value of state. With fewer ids or no name, it is the prefix of a group of values.

    The name may be content, so the key holds only its digest.
    """
    parts = () if name is None else (digest(account, chat_id, name), *ids)
    return Key(chat_partition(account, chat_id), _join("STATE", framework, *parts) + "#")


def owner_partition(account: str, chat_id: str | None, folder_id: str | None) -> str:
    """The partition of a file's owner: its folder if it has one, else its chat."""
    if folder_id is not None:
        return folder_partition(account, folder_id)
    if chat_id is not None:
        return chat_partition(account, chat_id)
    raise ValueError("a file needs a chat or a folder")


def file(account: str, chat_id: str | None, folder_id: str | None, file_id: str) -> Key:
    return Key(owner_partition(account, chat_id, folder_id), _join("FILE", file_id))


def revision_rows(account: str, chat_id: str | None, folder_id: str | None, revision_id: str) -> Key:
    """The start of the keys of a revision's rows. Its id has a fixed length, so it is no other's prefix."""
    return Key(owner_partition(account, chat_id, folder_id), f"{REVISION_ROWS}{encode(revision_id)}-")


def user_key(account: str, user: str) -> str:
    return _join("U", account, user)


def file_key(account: str, file_id: str) -> str:
    return _join("I", account, file_id)


def origin_key(account: str, chat_id: str) -> str:
    return _join("O", account, chat_id)


# The bucket


def account_prefix(account: str) -> str:
    return f"accounts/{encode(account)}/"


def chat_prefix(account: str, chat_id: str) -> str:
    return f"{account_prefix(account)}chats/{encode(chat_id)}/"


def folder_prefix(account: str, folder_id: str) -> str:
    return f"{account_prefix(account)}folders/{encode(folder_id)}/"


def scratch_prefix(account: str, chat_id: str) -> str:
    return f"{chat_prefix(account, chat_id)}scratch/"


def file_prefix(account: str, chat_id: str | None, folder_id: str | None, file_id: str, scratch: bool) -> str:
    if folder_id is not None:
        return f"{folder_prefix(account, folder_id)}files/{encode(file_id)}/"
    if chat_id is None:
        raise ValueError("a file needs a chat or a folder")
    parent = scratch_prefix(account, chat_id) if scratch else f"{chat_prefix(account, chat_id)}files/"
    return f"{parent}{encode(file_id)}/"


def file_object(prefix: str) -> str:
    return f"{prefix}data"


def message_object(account: str, chat_id: str, nonce: str) -> str:
    return f"{chat_prefix(account, chat_id)}messages/{nonce}"


def state_object(account: str, chat_id: str, nonce: str) -> str:
    return f"{chat_prefix(account, chat_id)}state/{nonce}"


# The ledger

HOLDS = "HOLDS"
ACCOUNT_COPIES = "copy/"
PAUSE = Key("CONTROL", "PAUSE")
LOST_CHATS = Key("CONTROL", "LOST_CHATS")
CHATS_TABLE = Key("CONTROL", "CHATS_TABLE")
# The progress and the findings of the scheduled check.
CHECK = Key("CHECK", "ROUND")
CURSOR_SECRET = Key("CONTROL", "CURSORS")
SEAL_SECRET = Key("CONTROL", "SEALS")
COVERAGE = Key("CONTROL", "COVERAGE")
CLAIMS_BACKFILL = Key("CONTROL", "CLAIMS_BACKFILL")
LANE_USE = Key("CONTROL", "LANES")
HISTORY = "HISTORY"
FINDINGS = "FOUND"
# Discovery's latest run. The key sorts after every findings entry, so one query reads it with the new ones.
LAST_LOOK = Key(FINDINGS, "LOOK")
FINDINGS_UPKEEP = Key(f"{FINDINGS}#upkeep", "STATE")
# The partitions from which receipts are built. Their rows' TTL runs out when the receipt's does.
RECEIPT_PARTITIONS = ("PURGE#", "OUTCOME#", "MEMBERS#", "IDS#")


def account(account_id: str) -> Key:
    return Key(_join("ACCOUNT", account_id), "POLICY")


def account_of(partition: str) -> str:
    return decode(partition.split("#")[1])


def listed_account(directory: str, account_id: str) -> Key:
    return Key(directory, encode(account_id))


def open_markers(account_id: str, folder_id: str | None) -> Key:
    """The key prefix of the rows that mark an account or a folder as open: see `ledger/open_markers.py`."""
    parent = "account" if folder_id is None else _join("folder", folder_id)
    return Key(account(account_id).pk, f"OPEN#{parent}#")


def open_marker(account_id: str, folder_id: str | None, slot: int) -> Key:
    start = open_markers(account_id, folder_id)
    return Key(start.pk, f"{start.sk}{slot}")


def record(account_id: str, kind: str, subject_id: str, variant: str = "") -> Key:
    """`variant` tells apart the chats of mapped sources, whose ids need not be unique."""
    return Key(_join("PURGE", account_id), f"{_join(kind, subject_id)}#{variant}")


def _lane_number(key: Key, count: int) -> int:
    return int(hashlib.sha256(f"{key.pk}#{key.sk}".encode()).hexdigest()[:8], 16) % count


def lane(key: Key, *, requested: bool, count: int = FIRST_LANES) -> str:
    return f"{'requested' if requested else 'bulk'}-{_lane_number(key, count)}"


def lanes(count: int = FIRST_LANES, start: int = 0) -> tuple[str, ...]:
    return tuple(f"{group}-{n}" for group in ("requested", "bulk") for n in range(start, count))


def number_of_lane(name: str) -> int:
    return int(name.rpartition("-")[2])


def _shard(partition: str, number: int) -> str:
    return f"{partition}/{number}" if number else partition


def sharded(key: Key, by: Key, lane_count: int) -> Key:
    """Spread rows over several partitions, which DynamoDB cannot do for rows written in sort key order.

    There is one shard for every four lanes, and the lane of the record `by` picks it.
    """
    return Key(_shard(key.pk, _lane_number(by, lane_count) // FIRST_LANES), key.sk)


def shards(partition: str, lane_count: int) -> list[str]:
    return [_shard(partition, first // FIRST_LANES) for first in range(0, lane_count, FIRST_LANES)]


def members_partition(account_id: str, kind: str, subject_id: str) -> str:
    return _join("MEMBERS", account_id, kind, subject_id)


def not_understood_members(search: int) -> str:
    """The sort key prefix of members that a search could not read.

    It keeps their links from overwriting that of a readable member with the same id.
    """
    return f"DOUBT#{search}#"


def user_id_list(account_id: str, request_id: str, part: int) -> Key:
    return Key(_join("USERS", account_id, request_id), f"{part:04d}")


def id_list(account_id: str, request_id: str, part: int) -> Key:
    return Key(_join("IDS", account_id, request_id), f"{part:04d}")


def pointers_partition(account_id: str) -> str:
    return _join("COPY", account_id)


def outcomes_partition(account_id: str) -> str:
    return _join("OUTCOME", account_id)


def usage_partition(account_id: str) -> str:
    return _join("USAGE", account_id)


def owner_path(kind: str, subject_id: str, folder_id: str | None = None) -> str:
    """The sort key prefix of an owner's copies. A chat's prefix starts with its folder's, if it has one."""
    if kind == "account":
        return ""
    inside = f"folder/{encode(folder_id)}/" if folder_id is not None and kind != "folder" else ""
    return f"{inside}{kind}/{encode(subject_id)}/"


def path_ids(path: str) -> dict[str, str]:
    """The ids in an `owner_path`, by kind."""
    parts = path.split("/")
    return dict(zip(parts[::2], map(decode, parts[1::2]), strict=False))


def own_copies(path: str) -> str:
    """The prefix of an owner's own copies, which leaves out those of its members."""
    return f"{path}="


def markers_partition(account_id: str) -> str:
    return _join("COPY", account_id, "owners")


def tracked_marker(account_id: str, kind: str, subject_id: str) -> Key:
    return Key(markers_partition(account_id), _join(kind, subject_id))


def root_note(account_id: str, chat_id: str) -> Key:
    return Key(_join("ROOT", account_id), encode(chat_id))


def key_claims(connection: str, remote_id: str, *kind: str) -> Key:
    """The row of claims on a copy, which all accounts share. For a vector, leave out `kind`."""
    return Key(f"COPY##{digest(connection, remote_id, *kind)}", "CLAIMS")


def suspect_connection(connection: str) -> Key:
    return Key("MISSING", encode(connection))


def missing_copy(connection: str, at: int, account_id: str, outcome: str) -> Key:
    return Key(_join("MISSING", connection), f"{at:013d}#{digest(account_id, outcome)}")


def hold(account_id: str, hold_id: str) -> Key:
    return Key(HOLDS, f"{encode(account_id)}#{hold_id}")


def lease(name: str) -> Key:
    return Key("LEASE", name)


def sweep(source: str) -> Key:
    return Key("SWEEP", source)


def terms_edition(number: int) -> Key:
    return Key("TERMS", f"{number:06d}")


def terms_text(text_digest: str) -> Key:
    return Key("TERMS#text", text_digest)


def findings_entry(number: int) -> Key:
    return Key(FINDINGS, f"{number:08d}")


def text_to_sign(name: str) -> Key:
    return Key(_join("SIGNING", name), "TEXT")


def pace(second: int, counter: int = 0) -> Key:
    return Key(_shard(f"PACE#{second}", counter), "PACE")


def summaries_partition(account_id: str | None) -> str:
    """The partition of an account's daily totals or, with no account, of all accounts' together."""
    return "SUMMARY" if account_id is None else _join("SUMMARY", account_id)


def summary_day(day: int) -> str:
    return f"{day:06d}#"


def summary(account_id: str | None, day: int, lane_name: str, slot: int) -> Key:
    return Key(summaries_partition(account_id), f"{summary_day(day)}{lane_name}#{slot}")


def history_partition(account_id: str | None) -> str:
    """The partition of an account's history or, with no account, of the deployment's."""
    return HISTORY if account_id is None else _join(HISTORY, account_id)


# The audit table


def audit_partition(account_id: str | None) -> str:
    return "DEPLOYMENT" if account_id is None else _join("A", account_id)


def audit(account_id: str | None, at: int, nonce: str) -> Key:
    return Key(audit_partition(account_id), f"{at:013d}#{nonce}")


# The sessions table


def by_token(kind: str, token: str) -> Key:
    return Key(f"{kind}#{hashlib.sha256(token.encode()).hexdigest()}", kind)


def revocation(account_id: str | None, actor: str | None) -> Key:
    return Key(f"REVOKED#{digest(account_id or '', actor or '')}", "REVOKED")


# Mapped sources. Hidden rows are content, so they are kept in the chats table. The rest is in the ledger.

HIDDEN = "P#"


def hidden_chats(source: str) -> str:
    return _join("P", source)


def hidden_prefix(account_id: str, chat_id: str | None = None) -> str:
    return "".join(f"{encode(part)}#" for part in (account_id, chat_id) if part is not None)


def hidden_chat(source: str, account_id: str, chat_id: str, variant: str) -> Key:
    return Key(hidden_chats(source), hidden_prefix(account_id, chat_id) + variant)


def hidden_rows(source: str, account_id: str, variant: str) -> str:
    return _join("P", source, account_id, variant)


def shared_objects_scan(source: str) -> Key:
    return Key(_join("CENSUS", source), "STATE")


def shared_objects_question(source: str, account_id: str, variant: str) -> Key:
    return Key(_join("CENSUS", source, "questions"), f"{encode(account_id)}#{variant}")


def source_waiver(account_id: str, source: str, at: int) -> Key:
    return Key(_join("WAIVED", account_id), f"{at:013d}#{encode(source)}")


def passed_by(source: str, account_id: str) -> Key:
    return Key(_join("OBSERVED", source), encode(account_id))
