"""What a purge or an offboarding would erase, in words and as JSON."""

from typing import Any

from chatpurge.core.wording import count, listed, shown
from chatpurge.operations.client import Totals
from chatpurge.retention.store_answers import StoreToAsk

# A longer list of ids would scroll the counts off the screen just before the operator has to confirm.
_IDS_SHOWN = 200


def as_json(totals: Totals) -> dict[str, Any]:
    return totals.model_dump(exclude_defaults=True)


def counted(chats: int, folders: int, files: int, copies: int, *, file: str = "file") -> list[str]:
    """Word the counts, such as `["2 chats", "1 file"]`. A count of zero is left out."""
    parts = [
        count(number, noun)
        for number, noun in ((chats, "chat"), (folders, "folder"), (files, file))
        if number
    ]
    return parts + [count(copies, "provider copy", "provider copies")] * bool(copies)


def describe(totals: Totals) -> list[str]:
    covered = counted(totals.chats, totals.folders, totals.files, totals.copies)
    notes = {
        "Under a hold, to be hidden but not erased": totals.held,
        "Files that stay in their folders (--with-files takes them)": totals.files_staying,
        "Chats that stay and keep the receipt open (`chatpurge source plan` says why)": totals.not_understood,
    }
    nothing = "Takes nothing." if totals.not_understood else "Nothing that is stored matches."
    if totals.stores:
        nothing = "Takes no chat, folder or file."
    first = f"Takes {listed(covered)}, with all that they own." if covered else nothing
    lines = [first, *(f"{note}: {number:,}" for note, number in notes.items() if number)]
    if totals.folders_skipped:
        lines.append("More of their files may stay in folders. A preview with --with-files counts them all.")
    if totals.absent_chats:
        lines.append(f"Ids that are erased already or unknown: {_named(totals.absent_chats)}")
    if totals.absent_users:
        stored = "no chat or file" if totals.stores else "nothing"
        lines.append(f"Users of whom {stored} is stored: {_named(totals.absent_users)}")
    return [*lines, *map(describe_store, totals.stores)]


def _named(ids: list[str]) -> str:
    rest = ", ...; --unmatched FILE writes them all" * (len(ids) > _IDS_SHOWN)
    return f"{len(ids):,} ({', '.join(map(shown, ids[:_IDS_SHOWN]))}{rest})"


def describe_store(store: StoreToAsk) -> str:
    name = f"{store.name} ({store.provider})"
    if not store.enforced:
        return f"Deletes nothing in {name}, which is only observed."
    own = ", and what it keeps of the users themselves, such as memories" * store.of_user
    unproven = " Nothing has ever been found there." * (not store.proven)
    return f"Also erases the copies in {name}{own}.{unproven}"
