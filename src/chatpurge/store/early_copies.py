"""Provider copies that a backend tracks before it has registered their chat.

`tracking.py` takes an unknown chat for an erased one, and starts its purge. That would erase a living chat
from the backend's own store. So the account owns such a copy at first, and it expires by the period.
A note remembers the chat. When that is created or purged, it takes the copy over. The pointer names the chat
too, so that a hold on the chat covers the copy until then.

The note is written before the pointer, and the chat claims the copy before the account gives it up. So the
copy always has an owner, and any step can be repeated.
"""

from collections.abc import Iterable, Sequence

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.dynamo import Row
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition, key_of
from chatpurge.core import clock, keys
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Cause, Copy, Subject
from chatpurge.ledger import hiding, pointers, records
from chatpurge.store import tracking


def _partition(account: str) -> str:
    return f"{keys.account(account).pk}#early"


def marker(account: str, chat_id: str) -> Key:
    """A row that says that the chat may have notes. It spares the library a query for each new chat."""
    return Key(_partition(account), f"{keys.encode(chat_id)}#")


def keep(stores: Stores, chat_id: str, parts: Iterable[list[Copy]]) -> None:
    for part in parts:
        first, owner = part[0], tracking.owner_of(part[0], None, None)
        lapses_at = first.tracked_at + stores.config.receipt_days * clock.DAY
        start = marker(owner.account, chat_id)
        empty = {"version": VERSION, keys.TTL: lapses_at // clock.SECOND}
        note = {"copy": first.but(remote_id=None).row(), "remote_ids": [copy.remote_id for copy in part]}
        stores.db.commit(stores.ledger.put(start, empty))
        stores.db.commit(stores.ledger.put(Key(start.pk, start.sk + owner.id), empty | note))
        # A call that stored nothing leaves nothing to hold, and shares its row with other chats' calls.
        made = [copy.but(for_chat=chat_id) if copy.remote_id else copy for copy in part]
        pointers.track(stores, pointers.policy_for_tracking(stores, owner.account), owner, made)


def any_waiting(stores: Stores, account: str) -> bool:
    """Whether a copy may have been tracked for a chat that has not been created or purged since.

    It reads one page, and says yes if the account has more markers than that.
    """
    notes = in_partition(_partition(account))
    page = stores.ledger.page(notes, where=Attr("copy").exists(), attributes=(keys.SORT,))
    return bool(page.rows or page.cursor)


def hand_over(stores: Stores, account: str, chat_ids: Sequence[str]) -> bool:
    """Give these chats their early copies. False if they have none. A chat with no row is then purged."""
    wanted = {keys.encode(chat_id): chat_id for chat_id in chat_ids}
    if not wanted:
        return False
    prefix, has_any = f"{next(iter(wanted))}#" if len(wanted) == 1 else "", False
    for note in stores.ledger.rows(in_partition(_partition(account), prefix)):
        chat, _, owner_id = note[keys.SORT].partition("#")
        if chat in wanted and "copy" in note:
            _hand_over(stores, note, Subject(account=account, kind="copy", id=owner_id), wanted[chat])
            has_any = True
    return has_any


def _hand_over(stores: Stores, note: Row, former: Subject, chat_id: str) -> None:
    made = [Copy.model_validate(note["copy"] | {"remote_id": one}) for one in note["remote_ids"]]
    purge = records.read(stores, former.key)
    # A confirmed purge means that the copy has expired meanwhile, or that the chat has it already.
    if purge is None or purge.state != "confirmed":
        policy = pointers.policy_for_tracking(stores, former.account)
        pointers.track(stores, policy, tracking.owner_of(made[0], chat_id, None), made)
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
