"""Lists what an export does not contain, so that its recipient does not mistake it for all stored data."""

from typing import Literal

from pydantic import BaseModel

from chatpurge.aws.stores import Stores
from chatpurge.core.model import ANONYMOUS
from chatpurge.core.wording import count
from chatpurge.evidence.export.scope import Scope
from chatpurge.ledger import anonymous_chats
from chatpurge.store import markdown

FILE = "LEFT-OUT.md"


class LeftOut(BaseModel):
    what: Literal["connection", "unknown_user", "encoded", "hidden", "backups_and_logs"]
    note: str
    connection: str | None = None

    @property
    def is_always_so(self) -> bool:
        return self.what in ("hidden", "backups_and_logs")


def of_export(stores: Stores, scope: Scope, encoded_values: int) -> list[LeftOut]:
    found = [
        LeftOut(
            what="connection",
            connection=name,
            note=f"Whatever the connected store {name} ({provider}) holds. An export does not read it.",
        )
        for name, provider in sorted(stores.config.providers.items())
    ]
    may_be_theirs = anonymous_chats.any_stored if scope.hold else anonymous_chats.any_visible
    if scope.user not in (None, ANONYMOUS) and may_be_theirs(stores, scope.account):
        note = "Chats that were stored with no user, under the id anonymous. Some may be this user's."
        found.append(LeftOut(what="unknown_user", note=note))
    if encoded_values:
        note = (
            f"The readable form of {count(encoded_values, 'value')} that the app encrypted or encoded. "
            "The export has each as it was stored, and only the app can decode it."
        )
        found.append(LeftOut(what="encoded", note=note))
    hidden = "Whatever was deleted, replaced or has expired"
    return [
        *found,
        LeftOut(what="hidden", note=f"{hidden}, unless the hold covers it." if scope.hold else f"{hidden}."),
        LeftOut(what="backups_and_logs", note="Backups, logs and audit records."),
    ]


def document(left_out: list[LeftOut]) -> bytes:
    lines = "".join(f"- {markdown.one_line(one.note)}\n" for one in left_out)
    return f"# What this export leaves out\n\n{lines}".encode()
