"""Provider copies that a backend tracks before it has registered their chat.

The library takes an unknown chat for an erased one, and starts its purge. Here that would erase a living chat
from the backend's own store. So the account owns such a copy at first, and it expires by the account's period.
A note remembers the chat. When that is registered or purged, it takes the copy over.

The note is written before the pointer, and the chat claims the copy before the account gives it up. So the
copy always has an owner, and any step can be repeated.
"""

from collections.abc import Iterable, Sequence

from chatpurge.aws.dynamo import Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Cause, Copy, Subject
from chatpurge.ledger import hiding, pointers, records
from chatpurge.store import ids_only, tracking


def _partition(account: str) -> str:
    return f"{keys.account(account).pk}#early"


def keep(stores: Stores, chat_id: str, parts: Iterable[list[Copy]]) -> None:
    for made in parts:
        first, owner = made[0], tracking.owner_of(made[0], None, None)
        lapses_at = first.tracked_at + stores.config.receipt_days * clock.DAY
        note = {
            "version": VERSION,
            "copy": first.but(remote_id=None).row(),
            "remote_ids": [copy.remote_id for copy in made],
            keys.TTL: lapses_at // clock.SECOND,
        }
        key = Key(_partition(owner.account), f"{keys.encode(chat_id)}#{owner.id}")
        stores.db.commit(stores.ledger.put(key, note))
        pointers.track(stores, pointers.policy_for_tracking(stores, owner.account), owner, made)


def hand_over(stores: Stores, account: str, chat_ids: Sequence[str]) -> None:
    """Give these chats their early copies. If a chat has no row, that starts its purge."""
    wanted = {keys.encode(chat_id): chat_id for chat_id in chat_ids}
    if not wanted:
        return
    prefix = f"{next(iter(wanted))}#" if len(wanted) == 1 else ""
    for note in stores.ledger.rows(in_partition(_partition(account), prefix)):
        chat, _, owner_id = note[keys.SORT].partition("#")
        if chat in wanted and "copy" in note:
            _hand_over(stores, note, Subject(account=account, kind="copy", id=owner_id), wanted[chat])


def _hand_over(stores: Stores, note: Row, former: Subject, chat_id: str) -> None:
    made = [Copy.model_validate(note["copy"] | {"remote_id": one}) for one in note["remote_ids"]]
    purge = records.read(stores, former.key)
    # A confirmed purge means that the copy has expired meanwhile, or that the chat has it already.
    if purge is None or purge.state != "confirmed":
        policy = pointers.policy_for_tracking(stores, former.account)
        pointers.track(ids_only.of(stores), policy, tracking.owner_of(made[0], chat_id, None), made)
    # A call that stored nothing shares its row with other chats' calls, so that row is left to expire.
    if made[0].remote_id is not None:
        # The eraser finds that the chat still needs the copy, and only gives up the account's claim.
        hidden = hiding.hide(stores, [hiding.Target(former)], Cause(reason="late_copy"), urgent=True)
        for failure in hidden.failures.values():
            raise failure
    # The app's share of the ledger has no deletes, so the note is emptied and left to its TTL.
    stores.db.commit(
        stores.ledger.put(key_of(note), {"version": VERSION, keys.TTL: clock.now() // clock.SECOND})
    )
