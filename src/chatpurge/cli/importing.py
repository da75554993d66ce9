"""`import`: register the chats that a backend's own database already has.

The danger is that those that have expired are purged for good. So the command first counts them, and then
tells the API to refuse any part of the file in which more would go.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from chatpurge.aws.parallel import chunks
from chatpurge.cli import chat_list, confirmation, previews, spreadsheet, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, DryRun, Json, Name, Wait, Yes, err, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import ChatpurgeError
from chatpurge.core.wording import count, first_few, moment, shown
from chatpurge.evidence.translation import zone_named
from chatpurge.operations import registering
from chatpurge.operations.registration_schemas import MAX_IMPORTED_CHATS, ExistingChat, Import, Imported

_COUNTS = ("living", "expiring", "expiring_soon", "known", "gone")
_WHY_REFUSED = {
    "other_user": "registered for another user",
    "other_folder": "registered in another folder, or in none",
    "later_creation": "registered with a later date, which stays",
    "later_end": "registered with a later end, which stays",
    "folder_gone": "in a folder that was deleted",
}


def import_chats(
    account: AccountId,
    file: Annotated[Path, typer.Argument(help="CSV or .xlsx, with chat_id, user_id and created_at.")],
    column: Annotated[str, typer.Option(help="The column of the chats' ids.")] = "chat_id",
    encoding: Annotated[str, typer.Option(help="The file's encoding.")] = "utf-8",
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="For dates that name none, such as UTC or Asia/Tokyo.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Register existing chats with their dates. Those that have expired already are purged.

    The file may also have the columns active_at, folder_id and expires_in_seconds.
    """
    zone = None if timezone is None else zone_named(timezone)
    with spreadsheet.opened(file, ids="POST /v1/imports") as data:
        chats = chat_list.read(data, account, column=column, encoding=encoding, zone=zone)
    client, parts = Client(name), [list(part) for part in chunks(chats, MAX_IMPORTED_CHATS)]

    def send(part: list[ExistingChat], **options: int) -> Imported:
        body = Import.model_validate({"account_id": account, "chats": part, **options})
        return client.run(registering.import_chats, body=body)

    plans = [send(part, dry_run=True) for part in parts]
    total = _total(plans)
    confirmation.show_plan(client, _described(total, chats))
    if dry_run:
        return report(total, "Nothing was changed.", as_json)
    if total.expiring or total.expiring_soon:
        confirmation.confirm("There is no undo. Register them, and purge those that have expired?", yes=yes)

    done: list[Imported] = []
    try:
        for part, plan in zip(parts, plans, strict=True):
            done.append(send(part, expect_expiring=plan.expiring + plan.expiring_soon))
    except ChatpurgeError:
        finished = sum(map(len, parts[: len(done)]))
        err.print(f"Stopped after {count(finished, 'chat')}. It is safe to run this again.")
        raise
    total = _total(done)
    registered = count(total.living + total.expiring, "chat")
    report(total, f"Registered {registered}. Expired, and now being purged: {total.expiring:,}.", as_json)
    if wait:
        waiting.start_work(client, sweep=True)
        waiting.require_no_trouble(waiting.for_all(client))
    if total.refused:
        raise ChatpurgeError(f"{count(len(total.refused), 'chat')} had to be left out; --json lists them all")
    return None


def _total(parts: Sequence[Imported]) -> Imported:
    counts = {name: sum(getattr(part, name) for part in parts) for name in _COUNTS}
    refused = {chat_id: why for part in parts for chat_id, why in part.refused.items()}
    return parts[0].model_copy(update=counts | {"refused": refused})


def _described(plan: Imported, chats: Sequence[ExistingChat]) -> list[str]:
    dates, start = [chat.created_at for chat in chats], plan.counted_from.replace("_", " ")
    lines = [
        f"Import {count(len(chats), 'chat')} of {count(len({chat.user_id for chat in chats}), 'user')}, "
        f"created from {moment(min(dates))} to {moment(max(dates))}.",
        f"Account {shown(plan.account_id)} keeps chats for {plan.retention_days} days from their {start}."
        + " There is no such account yet, and this creates it." * (not plan.exists),
        f"Chats that expire at once, and are purged: {plan.expiring:,}",
        f"Chats that live on: {plan.living:,}",
    ]
    notes = {
        "Of those, chats that expire within the hour": plan.expiring_soon,
        "Registered already": plan.known,
        "Gone already": plan.gone,
    }
    lines += [f"{note}: {number:,}" for note, number in notes.items() if number]
    for reason, words in _WHY_REFUSED.items():
        if ids := [chat_id for chat_id, why in plan.refused.items() if why == reason]:
            lines.append(f"Left out, as {words}: {len(ids):,} ({first_few(ids)})")
    unreached = "No connection erases these chats' content. Your backend must, when it hears of a purge."
    return [*lines, *(map(previews.describe_store, plan.stores) if plan.stores else [unreached])]
