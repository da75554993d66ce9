"""Which of a connection's lookups, such as by chat or by user, have ever found anything.

A store is searched by other settings for each kind of subject. So a find by chat says nothing about the
lookup by user, and each kind has its own row in `ledger/store_proofs.py`.
"""

from collections.abc import Collection, Mapping
from typing import get_args

from chatpurge.connectors.protocol import SubjectKind
from chatpurge.core.model import Copy
from chatpurge.ledger.store_proofs import Proof

KINDS: tuple[SubjectKind, ...] = get_args(SubjectKind)


def key(lookup: str, kind: str) -> str:
    return lookup if kind in ("chat", "copy") else f"{lookup}#{kind}"


def proving(provider: str, kind: str) -> Collection[str]:
    """Finding a subject of any of the returned kinds proves that the lookup by `kind` works."""
    # Every lookup includes the account's id, so any find proves the lookup by account. A `lambda` connection
    # is told about chats, files and folders even if it stores only one of those kinds, so a find of any kind
    # counts for all three.
    return KINDS if kind == "account" or (provider == "lambda" and kind != "user") else (kind,)


def found_at(proofs: Mapping[str, Proof], lookup: str | None, kinds: Collection[str] = KINDS) -> int | None:
    """When the store first found something of one of these kinds."""
    rows = (proofs.get(key(lookup or "", kind)) for kind in kinds)
    return min((one.found_at for one in rows if one and one.found_at is not None), default=None)


def came_too_early(proofs: Mapping[str, Proof], lookup: str | None, answer: Copy) -> bool:
    """Whether a `lambda` connection answered "not found" before it had ever found anything, and has since.

    Its code is not among the settings, so it may have been wrong then and corrected later.
    """
    if (answer.provider, answer.outcome) != ("lambda", "not_found"):
        return False
    return (found_at(proofs, lookup, proving("lambda", answer.kind)) or 0) > (answer.settled_at or 0)


def part(kind: str) -> str:
    """Names one lookup, on a receipt or in the status, when the store's other lookups are proven."""
    return f"lookup by {kind}"
