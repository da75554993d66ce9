"""What another chat reaches, and whether it still needs that. `ledger/ownership.py` decides the latter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from chatpurge.aws.stores import Stores
from chatpurge.core import rules
from chatpurge.core.model import Hold, Subject
from chatpurge.ledger import ownership
from chatpurge.sources.mapped import hidden_rows, sharing
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.chats import Chat
from chatpurge.sources.mapped.table import Item


@dataclass(frozen=True)
class Claimant:
    # None for a row that is not a chat, or whose chat cannot be identified. No purge will ever erase that
    # row.
    owner: ownership.Owner | None
    claims: sharing.Claims
    # See `App.owners`.
    held_as: Sequence[Subject] = ()


def claimant(app: App, other: tuple[Chat, Item | None], *, objects: bool, rows: bool = True) -> Claimant:
    """What another chat reaches. Its root is None if it is hidden.

    Without `objects`, only the rows that hold pointers are read.
    """
    chat, root = other
    hidden = hidden_rows.read(app.stores, chat.subject).rows if root is None else ()
    walked = (app.pointing_rules if rows else set()) | (app.naming_rules if objects else set())
    claims: sharing.Claims = {}
    for part in app.walk(chat, root, hidden, rules=walked, lenient=True):
        pairs = [*app.sharing.claims(part.rule, part.scope)] if rows else []
        for name in part.names:
            pairs.append((name.digest, name.digest))
            if name.is_prefix:
                wider = app.objects.aliases(name) - {name.digest}
                pairs += [(sharing.within(one), name.digest) for one in wider]
        for asked, kept in pairs:
            claims.setdefault(asked, set()).add(kept)
    if rows and root is not None:
        # Only a visible chat claims its id. A hidden one has a purge record, which the eraser checks before
        # it calls outside stores.
        digest = sharing.of_id(chat.account, chat.id)
        claims[digest] = {digest}
    if not chat.identified:
        return Claimant(None, claims)
    owner = ownership.Owner(chat.subject, "hidden" if root is None else "visible")
    return Claimant(owner, claims, app.owners(chat, None, hidden))


def in_need(stores: Stores, claimants: Sequence[Claimant], holds: Sequence[Hold]) -> Iterator[Claimant]:
    """The claimants that still need what they claim. The claims of a held one are also marked as held."""
    needs = ownership.needs(stores, (one.owner for one in claimants if one.owner), holds)
    for one in claimants:
        if any(rules.is_held(subject, holds) for subject in one.held_as):
            yield replace(one, claims={asked: _as_held(kept) for asked, kept in one.claims.items()})
        elif one.owner is None or one.owner.subject.key in needs:
            yield one


def _as_held(kept: set[str]) -> set[str]:
    return kept | {sharing.held(digest) for digest in kept if sharing.is_of_rows(digest)}
