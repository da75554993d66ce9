"""Large messages and values of state whose row was never written, because the write failed or crashed.

Such an object would outlast the deletion of the message that the app then sent again. The danger is to take
living content for one, so it must be a day old, no row of its chat may name it, and no restore may have
lost rows. It is then erased as a revision: after a cooldown, and not under a hold.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from chatpurge.aws.bucket import Version
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys
from chatpurge.core.model import Cause, Subject
from chatpurge.ledger import hiding, replacements
from chatpurge.ledger.hiding import Target
from chatpurge.ledger.replacements import Replaced
from chatpurge.purge.repair import key_owners
from chatpurge.purge.repair.key_owners import KeyOwner
from chatpurge.sources.builtin import lost_chats
from chatpurge.sources.builtin.rows import IDS_ONLY, ChatRow

_LARGE_VALUE = re.compile(r"accounts/[^/]+/chats/[^/]+/((?:messages|state)/[0-9a-f]{32})")


def hide(stores: Stores, object_keys: Iterable[str], cause: Cause) -> None:
    names: dict[KeyOwner, set[str]] = defaultdict(set)
    for key in object_keys:
        if (match := _LARGE_VALUE.fullmatch(key)) and (chain := key_owners.of_object(key)):
            names[chain[0]].add(match[1])
    if names and not lost_chats.are_possible(stores):
        found = each(lambda chat: _without_a_row(stores, chat, names[chat]), names, stores.threads)
        # One that fails is found again by the next round.
        hiding.hide(stores, [target for own in found for target in own], cause, urgent=False)


def _without_a_row(stores: Stores, owner: KeyOwner, names: set[str]) -> list[Target]:
    # The time first: a write that is under way may commit its row after the rows were read.
    old_enough = clock.now() - clock.DAY
    rows = stores.chats.rows(
        in_partition(keys.chat_partition(owner.account, owner.id)), attributes=(keys.SORT, "nonce")
    )
    nonces = {row.get("nonce") for row in rows}
    names = {name for name in names if name.partition("/")[2] not in nonces}
    row = stores.chats.get_many([owner.row], IDS_ONLY).get(owner.row) if names else None
    if row is None or "hidden_at" in row:
        return []
    chat, prefix = ChatRow.model_validate(row), keys.chat_prefix(owner.account, owner.id)
    targets = []
    for name in names:
        written = [one.at for one in stores.bucket.history(Version, prefix + name)]
        if written and max(written) < old_enough:
            # The same id in every round, so that a hold does not collect a record a week.
            revision_id = f"{max(written):013d}-{name.partition('/')[2][:16]}"
            revision = Subject(
                account=chat.account, kind="revision", id=revision_id, user=chat.subject.user, chat_id=chat.id
            )
            if stores.ledger.get(revision.key) is None:
                targets.append(
                    Target(revision, [replacements.save(stores, revision, [Replaced(object=name)])])
                )
    return targets
