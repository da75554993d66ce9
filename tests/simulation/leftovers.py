"""Whatever the model still holds of a confirmed subject is on its receipt.

A purge may be confirmed with something left: a copy that was waived or that nobody can delete, what another
owner shares, or what is in a store that was not asked. The model alone says what is left. The receipt is only
searched for it.
"""

from datetime import datetime

from tests.simulation.model import CHATS
from tests.simulation.product import clock
from tests.simulation.violation import require

_TRACKED = ("provider", "vector")
_GONE = ("deleted", "not_found")


def leftovers(model, things, *, began=0, passed_by=()):
    """Each thing with a piece that stays, of a purge that `began` at this time and covers `things`.

    `passed_by` are chats that it would cover, had their source not been out of reach.
    """
    found = [(chat, piece) for chat in passed_by if not chat.recorded for piece in chat.pieces]
    for outer in things:
        for thing in outer.and_members():
            pieces = [*(thing.pieces if thing.excused else ()), *filter(model.owners.get, thing.passed_on)]
            found += [(thing, piece) for piece in pieces if _speaks_for(model, outer, began, thing, piece)]
    return found


def _speaks_for(model, outer, began, thing, piece):
    if thing.place in model.never_connected or piece in thing.unseen:
        return False
    if outer.kind == "account" and thing.kind in CHATS and thing.place:
        # What a waived source keeps of a chat is still the account's, however long ago it was waived.
        return True
    if thing.outlived_at is not None and thing.outlived_at <= began:
        # The receipt that listed it had lapsed before this purge began.
        return False
    is_from_earlier_purge = thing.chat and thing.chat.recorded and thing.chat.recorded_at < began
    # A folder or an account lists the chats that it still has. It knows of the others only what was tracked.
    return not (outer.kind in ("folder", "account") and is_from_earlier_purge and piece[0] not in _TRACKED)


def before_reopening(receipt, left):
    """An offboarding's receipt does not speak for what arrived after its account was reopened."""
    if receipt["reopened_at"] is None:
        return left
    reopened_at = clock.to_instant(datetime.fromisoformat(receipt["reopened_at"]))
    return [
        (thing, piece)
        for thing, piece in left
        if (thing.entered_at if thing.kind == "copy" else thing.created_at) < reopened_at
        # The offboarding cannot be opened again over a living account, so the owner's purge is.
        if not (thing.pieces.get(piece) and thing.came_back_at >= reopened_at)
    ]


def check_listed(receipt, left):
    left = before_reopening(receipt, left)
    missing = [(thing, piece) for thing, piece in left if not _is_listed(receipt, thing, piece)]
    require(not missing, f"false receipt: {receipt['kind']} {receipt['id']} does not list {missing}")


def _is_listed(receipt, thing, piece):
    if thing.kind != "copy":
        return names_store(receipt, thing.place)
    chat = thing.chat
    if chat is not None and chat.place and chat.excused and names_store(receipt, chat.place):
        # No purge has reached the chat.
        return True
    staying = [one for one in receipt["copies"] if one["outcome"] not in _GONE]
    # The owner of a shared copy may have left it at another of the provider's connections.
    anywhere = thing.is_shared and piece[0] == "provider"
    staying = [one["remote_id"] for one in staying if anywhere or one["connection"] == thing.place]
    if piece[0] not in _TRACKED:
        return bool(staying) or names_store(receipt, thing.place)
    # An account's or a request's receipt can outlive the rows of single copies. Its lines must stay.
    is_summary = receipt["kind"] == "account" or thing.outlived_at or not receipt["copies_complete"]
    lines = [one["what"].lower() for one in receipt["remaining_copies"] if one["lapses_at"] is None]
    sort = "data in this store" if piece[0] == "vector" else thing.copy_kind.replace("_", " ")
    return any(sort in line for line in lines) and (is_summary or piece[1] in staying)


def names_store(receipt, name):
    """Whether the receipt says that this source or connection may still have some of the subject."""
    answers = [one["answer"] for one in receipt.get("stores", ()) if one["name"] == name]
    return (
        not {"not_asked", "unproven"}.isdisjoint(answers)
        or name in map(store_of_line, receipt["remaining_copies"])
        or any(note.startswith(f"Source {name} ") for note in receipt["notes"])
    )


def store_of_line(line):
    """The source or connection that a line of the remaining copies says was not erased, if it does."""
    is_about_store = line["holder"].startswith("Source ") or line["what"] == "Data in this store"
    return line["holder"].rpartition(" ")[2] if is_about_store and line["lapses_at"] is None else None
