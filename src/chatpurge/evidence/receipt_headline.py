"""A receipt in one sentence: what is erased, what remains, and when the last copy goes or why not."""

from dataclasses import dataclass
from typing import Literal

from chatpurge.core.phrases import Say
from chatpurge.core.receipt import Receipt
from chatpurge.core.wording import shown
from chatpurge.evidence import receipt_phrases, receipt_stores
from chatpurge.evidence.translation import Translator, translatable

_SUBJECTS = {
    "chat": translatable("This chat"),
    "file": translatable("This file"),
    "folder": translatable("This work folder"),
    "account": translatable("This account's data"),
    "user": translatable("Every chat on record for this user"),
}
# The holders that are connected stores of our own.
OUR_STORES = (Say.connection, Say.function)
_WAITS = {
    "hold": translatable(
        "A legal hold keeps some or all of it from being erased until the hold is released."
    ),
    "pause": translatable("An operator has paused erasure."),
    "provider": translatable("A copy outside our systems is not deleted yet, and we keep trying."),
    "error": translatable("A step failed, and we keep trying."),
}


@dataclass(frozen=True)
class Headline:
    # `done` is shown in green, and is only for a receipt that leaves nothing.
    tone: Literal["done", "open", "plain"]
    title: str
    sentence: str
    details: str = ""


def is_readable_until_erased(receipt: Receipt) -> bool:
    return Say.readable_until_erased() in receipt.phrased_notes


def still_hiding(receipt: Receipt) -> bool:
    # A folder hides all that is in it at once. An account does not, where an attached app has its chats.
    has_search = receipt.kind in ("request", "account", "user")
    return has_search and not (receipt.members and receipt.members.complete)


def headline(receipt: Receipt, _: Translator) -> Headline:
    left = _what_is_left(receipt, _)
    if receipt.found_nothing:
        nothing = _("No stored data matched this request, so none was erased")
        title = _("Nothing erased") if receipt.remaining_copies else _("Nothing found")
        if receipt.status == "observed_only":
            title = _("Nothing erased: observed only")
        sentence = _leaving(nothing, left, _) if left else _("{done}.", done=nothing)
        gaps = receipt_stores.gaps(receipt, _)
        return Headline("open" if left or gaps else "plain", title, sentence, _.sentences(gaps))
    subject = _(_SUBJECTS.get(receipt.kind) or translatable("The data that this request covers"))
    if receipt.kind == "request" and receipt.users:
        subject = _requested_for_users(receipt, receipt.users, _)
    details = _.sentences(_details(receipt, _))
    if receipt.state in ("scheduled", "hidden"):
        title, fact = _not_erased(receipt, subject, _)
        sentence = _("{fact}, so no date can be given yet for the last copy.", fact=fact)
        return Headline("open", title, sentence, details)
    if receipt.state == "erased":
        done = _("{subject} was erased from our live systems but is not confirmed yet", subject=subject)
        return Headline("open", _("Erased, not confirmed yet"), _leaving(done, left, _), details)
    done = _("{subject} was erased from our live systems and confirmed gone", subject=subject)
    end = receipt.last_copy_lapses_at
    has_lapsed = not receipt.remaining_copies or (end is not None and end <= receipt.issued_at)
    is_over = has_lapsed and receipt.stayed.folder_files == 0
    title = _("Erased and confirmed") if is_over else _("Erased, with copies remaining")
    if _was_already_gone(receipt):
        title, done = _("Already gone"), _("All that this request found had been erased before it came")
    if receipt_stores.is_unchecked(receipt):
        done = _("{subject} was erased from the stores that we could check", subject=subject)
        return Headline("open", _("Erased, with stores unchecked"), _leaving(done, left, _), details)
    is_clear = is_over and not (_gaps_in_discovery(receipt, _) or receipt_stores.gaps(receipt, _))
    tone: Literal["done", "open", "plain"] = "done" if is_clear else "plain" if end or has_lapsed else "open"
    return Headline(tone, title, _leaving(done, left, _), details)


def _requested_for_users(receipt: Receipt, users: int, _: Translator) -> str:
    if receipt.user_id is not None:
        return _("The data requested for user {user}", user=shown(receipt.user_id))
    if receipt.users_not_found is None and users > 1:
        # It is not known how many of the listed users had any data.
        return _("The data that was found for a list of {count} users", count=_.number(users))
    if receipt.users_not_found and (matched := users - receipt.unmatched_users):
        return _(
            "The data of {matched} of the {count} users in the request",
            matched=_.number(matched),
            count=_.number(users),
        )
    return _.plural("The data requested for {count} user", "The data requested for {count} users", users)


def _was_already_gone(receipt: Receipt) -> bool:
    """Whether this is a request that erased nothing, not even in a store that it asked again."""
    asked_at = receipt.hidden_at or receipt.issued_at
    deleted = (one.settled_at for one in receipt.copies if one.outcome == "deleted")
    has_deleted = any(at is not None and at >= asked_at for at in deleted)
    return receipt.kind == "request" and not receipt.outcomes.get("purged") and not has_deleted


def _leaving(done: str, left: list[str], _: Translator) -> str:
    if not left:
        return _("{done}, and no other copy is known.", done=done)
    return _("{done}, which leaves {left}.", done=done, left=_.listed(left))


def _not_erased(receipt: Receipt, subject: str, _: Translator) -> tuple[str, str]:
    if receipt.state == "scheduled":
        return _("Scheduled"), _("Nothing is hidden or erased yet, and the closure can still be cancelled")
    titles = {"held": _("Held, not erased"), "being_retried": _("Not erased yet: being retried")}
    title, counts = titles.get(receipt.status, _("Not erased yet")), receipt.outcomes
    if set(counts) == {"living"}:
        return _("Not purged"), _.plural(
            "No erasure is on record for this user, who has {count} chat that is still stored",
            "No erasure is on record for this user, who has {count} chats that are still stored",
            counts["living"],
        )
    if living := counts.get("living"):
        return _("Chats are still stored"), _.plural(
            "This user has {count} chat that is still stored, and {erased} on record as erased",
            "This user has {count} chats that are still stored, and {erased} on record as erased",
            living,
            erased=_.plural("{count} item", "{count} items", counts.get("purged", 0)),
        )
    if visible := counts.get("not_understood"):
        return title, _.plural(
            "{count} chat can still be opened in the app, and erasure is not complete",
            "{count} chats can still be opened in the app, and erasure is not complete",
            visible,
        )
    if is_readable_until_erased(receipt):
        return title, _("Erasure is not complete, and until then the app may still read the data")
    if still_hiding(receipt):
        return title, _("The request is being worked through, and some of its data may still be readable")
    return title, _(
        "{subject} can no longer be opened in the app, but erasure is not complete", subject=subject
    )


def _what_is_left(receipt: Receipt, _: Translator) -> list[str]:
    left = [_copies_left(receipt, _)] if receipt.remaining_copies else []
    if (files := receipt.stayed.folder_files) is None:
        left.append(_("any files in work folders (kept until they are deleted)"))
    elif files:
        left.append(
            _.plural(
                "{count} file in a work folder (kept until it is deleted)",
                "{count} files in work folders (kept until they are deleted)",
                files,
            )
        )
    return left


def _copies_left(receipt: Receipt, _: Translator) -> str:
    holders = [copy.line.holder for copy in receipt.remaining_copies]
    parts = [_("our backups")] if Say.our_backups() in holders else []
    other_stores = (*OUR_STORES, Say.source)
    if any(one.code in other_stores for one in holders):
        parts.append(_("copies in our other stores"))
    theirs = (one for one in holders if one.code not in (Say.our_backups, *other_stores))
    if others := dict.fromkeys(shown(receipt_phrases.translated(one, _.lang)) for one in theirs):
        parts.append(_("copies held by {holders}", holders=_.listed(others)))
    *first, copies = parts
    if first:
        copies = _("{ours} and {theirs}", ours=_.in_a_row(first), theirs=copies)
    end = receipt.last_copy_lapses_at
    bounds = {copy.bound for copy in receipt.remaining_copies}
    if "until_deleted" in bounds:
        return _("{copies} (no date can be given, as some stay until they are deleted there)", copies=copies)
    if bounds & {"at_least", "unknown"}:
        return _("{copies} (no date can be given, as no limit is known for some)", copies=copies)
    if end is None and receipt.unchecked("not_asked"):
        return _("{copies} (no date can be given, as a store was not asked)", copies=copies)
    if end is None:
        return _("{copies} (no date can be given until every deletion is done)", copies=copies)
    if end <= receipt.issued_at:
        return _("{copies} (the last was due to lapse by {day})", copies=copies, day=_.day(end))
    return _("{copies} (the last known one lapses by {day})", copies=copies, day=_.day(end))


def _details(receipt: Receipt, _: Translator) -> list[str]:
    waits = {receipt.waiting_on, *(receipt.members.waiting if receipt.members else ())}
    details = [_(sentence) for wait, sentence in _WAITS.items() if wait in waits]
    if stuck := sum(copy.outcome == "undeletable" for copy in receipt.copies):
        details.append(
            _.plural(
                "{count} copy outside our systems could not be deleted.",
                "{count} copies outside our systems could not be deleted.",
                stuck,
            )
        )
    if absent := receipt.outcomes.get("not_found"):
        details.append(
            _.plural(
                "{count} id in the request matched nothing.",
                "{count} ids in the request matched nothing.",
                absent,
            )
        )
    if unknown := receipt.unmatched_users:
        details.append(
            _.plural(
                "{count} user in the request matched nothing.",
                "{count} users in the request matched nothing.",
                unknown,
            )
        )
    details += [*receipt_stores.gaps(receipt, _), *_gaps_in_discovery(receipt, _)]
    if receipt.history:
        since = _.day(receipt.history.since)
        details.append(_("Records go back to {day}; a chat erased before then may be missing.", day=since))
    if receipt.state == "erased":
        details.append(_("This receipt is not final."))
    return details


def _gaps_in_discovery(receipt: Receipt, _: Translator) -> list[str]:
    """Why a copy may be missing from the list, and so the last date be too early."""
    found, gaps = receipt.discovery, []
    if found and receipt.erased_at is not None and not found.since_erasure:
        gaps.append(_("We have not looked for copies that AWS makes since it was erased."))
    if found and found.could_not_look:
        gaps.append(_("We could not look everywhere for copies that AWS makes."))
    return gaps
