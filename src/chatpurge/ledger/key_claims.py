"""Who has tracked a copy. Two chats, even of two accounts, can track one file, container or vector.

The danger is that the purge of one owner deletes what another still needs. So each owner claims the copy in
the transaction that writes its pointer, and gives up the claim with the pointer. A copy is deleted only when
`ownership.needs` says that none of its other claimants needs it.

Two connections to one provider may be two keys of one project, so a provider's id is claimed whatever the
connection. They may also lead to different projects, each with a copy of that id. So an owner that leaves the
copy to others notes its connection, and the last owner deletes the copy there too.

A copy has one main row, with an attribute for each of its first owners. A row holds only 400 KB, so each
later owner gets an extra row in the same partition. Every change to a claim changes the main row's token.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import ABSENT, Row, Write
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import keys
from chatpurge.core.keys import Key
from chatpurge.core.kinds import is_told
from chatpurge.core.model import VERSION, Copy, PurgeRecord
from chatpurge.ledger import copies as pointers
from chatpurge.ledger import holds, ownership, records

# The start of a claim's name, which is an attribute of the main row or the sort key of an extra row.
_OWNER = "by_"
# The start of an attribute of the main row that names a connection at which the copy is still to be deleted.
_LEFT_AT = "at_"
# Set on the main row once the copy has extra rows, so that other copies cost no query.
_HAS_EXTRA_ROWS = "has_extra_rows"
MOST_IN_MAIN_ROW = 20
# Checking an owner costs a query. A copy with more owners than this is treated as still needed, and is
# deleted by the purge of one of its last owners.
_MOST_LOOKED_UP = 20


def applies_to(copy: Copy) -> bool:
    """Whether the app tracked the copy by its id.

    Pointers for stores that are told of purges have no claims.
    """
    return copy.remote_id is not None and not is_told(copy.provider)


def _claims_key(connection: str, provider: str, kind: str, remote_id: str) -> Key:
    # Gemini's SDK names a file `files/abc`, and its API also accepts `abc`.
    bare_id = remote_id.rpartition("/")[2] if provider == "gemini" else remote_id
    # The app chooses a vector's key, which means something only in its own index.
    return (
        keys.key_claims(connection, bare_id) if kind == "vector" else keys.key_claims(provider, bare_id, kind)
    )


def key_of(copy: Copy) -> Key:
    return _claims_key(copy.connection, copy.provider, copy.kind, copy.remote_id or "")


def _owner(copy: Copy) -> str:
    return _OWNER + keys.digest(copy.account, copy.path or "-")


def _claimants(row: Row | None) -> dict[str, Any]:
    return {name: value for name, value in (row or {}).items() if name.startswith(_OWNER)}


def _extra_key(copy: Copy) -> Key:
    return Key(key_of(copy).pk, _owner(copy))


def _read(stores: Stores, main_keys: Iterable[Key], own: Iterable[Copy] = ()) -> dict[Key, Row]:
    """The main rows, with the claims of their extra rows added as attributes.

    Only enough extra rows are read to tell that a copy has more than `_MOST_LOOKED_UP` owners. The claims of
    `own` are always among them. The main rows are read first, so a later change shows in their tokens.
    """
    ledger, enough = stores.ledger, _MOST_LOOKED_UP + 1
    rows = ledger.get_many(main_keys)
    crowded = {key.pk: row for key, row in rows.items() if _HAS_EXTRA_ROWS in row}

    def first_rows(partition: str) -> list[Row]:
        return list(islice(ledger.rows(in_partition(partition, _OWNER), limit=enough), enough))

    extra = [row for found in each(first_rows, list(crowded), stores.threads) for row in found]
    extra += ledger.get_many(key for key in map(_extra_key, own) if key.pk in crowded).values()
    for row in extra:
        crowded[row[keys.PARTITION]][row[keys.SORT]] = row["owner"]
    return rows


def has_owner(stores: Stores, *, connection: str, provider: str, kind: str, remote_id: str) -> bool:
    key = _claims_key(connection, provider, kind, remote_id)
    return bool(_claimants(_read(stores, [key]).get(key)))


def claim(stores: Stores, copies: Sequence[Copy]) -> list[list[Write]]:
    """For each of these pointers, the writes that claim its copy."""
    ledger = stores.ledger
    # This read only chooses where a claim is stored. Either place is right if the row changes meanwhile.
    rows = ledger.get_many(map(key_of, copies))
    taken = Counter({key: len(_claimants(row)) for key, row in rows.items()})

    def writes(copy: Copy) -> list[Write]:
        key, name = key_of(copy), _owner(copy)
        # A chat's claim holds its account and id, so that others can look up its purge record. Any other kind
        # of owner keeps the copy until its own pass, unless it only stands in for a chat.
        chat_id = keys.path_ids(copy.path).get("chat") or copy.for_chat
        where = True if chat_id is None else [copy.account, chat_id]
        changes = {"version": VERSION, "token": records.new_token(), "deleted": None}
        taken[key] += 1
        if name in rows.get(key, ()) or taken[key] <= MOST_IN_MAIN_ROW:
            return [ledger.update(key, changes | {name: where})]
        return [
            ledger.update(key, changes | {_HAS_EXTRA_ROWS: True}),
            ledger.put(_extra_key(copy), {"version": VERSION, "owner": where}),
        ]

    return list(map(writes, copies))


def abandon(stores: Stores, copy: Copy) -> list[Write]:
    """Remove the claim of an owner that will never delete the copy, whether or not it has other owners."""
    changes = {"version": VERSION, "token": records.new_token(), _owner(copy): None}
    return [stores.ledger.update(key_of(copy), changes), stores.ledger.delete(_extra_key(copy))]


def unclaimed(stores: Stores, copies: Iterable[Copy]) -> list[Copy]:
    wanted = list(filter(applies_to, copies))
    rows = _read(stores, map(key_of, wanted), wanted)
    return [copy for copy in wanted if _owner(copy) not in rows.get(key_of(copy), ())]


@dataclass(frozen=True)
class Claims:
    """The claims on a batch's copies, as they were read before anything was deleted."""

    stores: Stores
    rows: dict[Key, Row]
    # The claims, by row and attribute, of chats whose own purges may already delete the copy.
    going: frozenset[tuple[Key, str]]

    @classmethod
    def on(cls, stores: Stores, copies: Iterable[Copy], cleared: Collection[Key] = ()) -> "Claims":
        """Read the claims.

        `cleared` are the purges that have just checked that no other chat has their id.
        """
        wanted = list(filter(applies_to, copies))
        rows = _read(stores, map(key_of, wanted), wanted)
        chats = {
            (key, name): tuple(where)
            for key, row in rows.items()
            if 1 < len(claimants := _claimants(row)) <= _MOST_LOOKED_UP
            for name, where in claimants.items()
            if where is not True
        }
        going = _being_erased(stores, sorted(set(chats.values())), cleared)
        return cls(stores, rows, frozenset(claim for claim, chat in chats.items() if chat in going))

    def _others(self, copy: Copy) -> set[str]:
        return _claimants(self.rows.get(key_of(copy))).keys() - {_owner(copy)} if applies_to(copy) else set()

    def is_shared(self, copy: Copy) -> bool:
        """Whether another owner still needs it."""
        return any((key_of(copy), name) not in self.going for name in self._others(copy))

    def has_passed_on(self, copy: Copy) -> bool:
        """Whether this owner has released its claim and another owner has claimed the copy since."""
        return self.is_shared(copy) and _owner(copy) not in self.rows[key_of(copy)]

    def was_deleted(self, copy: Copy) -> bool:
        """Whether the purge of another of its owners has deleted it."""
        return bool(self.rows.get(key_of(copy), {}).get("deleted"))

    def release(self, copy: Copy) -> list[Write]:
        """The writes that remove this owner's claim.

        They fail if the claims have changed since they were read. Otherwise two owners could each leave the
        copy to the other. If the copy is still to be deleted at another connection, the owner keeps its claim
        and gets a pointer to it.
        """
        ledger, row = self.stores.ledger, self.rows.get(key_of(copy))
        if row is None:
            return [ledger.check(key_of(copy), ABSENT)]
        unchanged = Attr("token").eq(row["token"])
        changes: dict[str, Any] = {"token": records.new_token()}
        if self.is_shared(copy):
            changes |= {} if copy.kind == "vector" else {_LEFT_AT + copy.connection: True}
        else:
            changes |= {_LEFT_AT + copy.connection: None} | (
                {"deleted": True} if copy.outcome == "deleted" else {}
            )
            if (elsewhere := self._left_elsewhere(copy, row)) is not None:
                return [
                    ledger.update(key_of(copy), changes, when=unchanged),
                    pointers.point(self.stores, elsewhere),
                ]
        extra = [ledger.delete(_extra_key(copy))] if _HAS_EXTRA_ROWS in row else []
        if not self._others(copy):
            return [ledger.delete(key_of(copy), when=unchanged), *extra]
        return [ledger.update(key_of(copy), changes | {_owner(copy): None}, when=unchanged), *extra]

    def _left_elsewhere(self, copy: Copy, row: Row) -> Copy | None:
        """A pointer for this owner to the copy at a connection where an earlier owner left it.

        A connection that was removed since is skipped. The earlier owner's receipt lists that copy.
        """
        config = self.stores.config
        for name, provider in config.providers.items():
            if _LEFT_AT + name in row and name != copy.connection and provider == copy.provider:
                return copy.as_pointer().but(connection=name, region=(config.regions or {}).get(name))
        return None


def _being_erased(
    stores: Stores, chats: Sequence[tuple[str, ...]], cleared: Collection[Key]
) -> set[tuple[str, ...]]:
    """Those of these accounts and chat ids that no longer need their copies."""
    if not chats:
        return set()

    def open_purges(chat: tuple[str, ...]) -> list[PurgeRecord]:
        return [one for one in records.of_subject(stores, chat[0], "chat", chat[1]) if not one.confirmed_at]

    purges = dict(zip(chats, each(open_purges, chats, stores.threads), strict=True))
    owners = [ownership.Owner(record, "hidden") for own in purges.values() for record in own]
    needs = ownership.needs(
        stores, owners, holds.of_accounts(stores, (one.subject.account for one in owners))
    )

    def is_going(record: PurgeRecord) -> bool:
        # A claim names only a chat id, and a living chat of an attached app may have the same id.
        may_share_id = bool(record.variant) or record.reason == "late_copy"
        return record.key not in needs and (record.key in cleared or not may_share_id)

    return {chat for chat, own in purges.items() if own and all(map(is_going, own))}
