"""`export`: hand over an account's, a user's or a chat's content as a ZIP."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from botocore.exceptions import ClientError
from rich import filesize
from rich.progress import DownloadColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, Json, Name, Ticket, err, report
from chatpurge.core import clock
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import ChatpurgeError, NotFound
from chatpurge.core.model import Hold
from chatpurge.core.wording import count
from chatpurge.evidence.export import archive, writing
from chatpurge.evidence.export.scope import Scope
from chatpurge.operations.exporting import (
    FinishExport,
    StartExport,
    finish_export,
    start_export,
)
from chatpurge.sources.mapped.attachment import Attachment


def export(
    account: AccountId,
    to: Annotated[Path, typer.Option(help="The ZIP file to write. It must not exist yet.")],
    ticket: Ticket,
    user: Annotated[str | None, typer.Option(help="Only this user's chats and files.")] = None,
    chat: Annotated[str | None, typer.Option(help="Only this chat.")] = None,
    hold: Annotated[str | None, typer.Option(help="What this hold covers, hidden or not.")] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Write messages, titles and files to a ZIP. It needs the export policy, and is audited."""
    client = Client(name)
    request = StartExport(account_id=account, ticket=ticket, user_id=user, chat_id=chat, hold_id=hold)
    columns = (SpinnerColumn(), TextColumn("{task.description}"), DownloadColumn(), TimeElapsedColumn())
    progress = Progress(*columns, console=err, transient=True, disable=not err.is_terminal)
    task = progress.add_task("Exporting", total=None)
    with progress, archive.writing(to, partial(progress.advance, task)) as zipped:
        started = client.run(start_export, body=request)
        scope = Scope(account, user, chat)
        if view := started.hold:
            known = dict(view) | {"account": view.account_id, "placed_at": clock.to_instant(view.placed_at)}
            scope = Scope(account, view.user_id, view.chat_id, Hold.model_validate(known))
        try:
            written = writing.write(
                Stores(client.config, client.clients),
                scope,
                {source: Attachment.model_validate(one) for source, one in started.sources.items()},
                zipped,
                {"export_id": started.export_id, "ticket": ticket},
                lambda chats: progress.update(task, description=count(chats, "chat")),
            )
        except ClientError as error:
            if error_code(error).startswith("AccessDenied"):
                raise ChatpurgeError(f"exporting needs the deployment's export policy. {error}") from None
            raise
        absent = "".join(f"\nLeft out: {note}" for note in written.left_out)
        if not written.files:
            raise NotFound(
                f"there is nothing to export: check the id. Only --hold includes what is hidden{absent}"
            )
        finished = FinishExport(
            account_id=account,
            ticket=ticket,
            export_id=started.export_id,
            chats=written.chats,
            manifest_sha256=written.manifest_sha256,
        )
        client.run(finish_export, body=finished)
    text = (
        f"Wrote {to}: {count(written.chats, 'chat')}, in {count(written.files, 'file')} of "
        f"{filesize.decimal(written.bytes)}.\nSHA-256 of its {archive.MANIFEST}: {written.manifest_sha256}"
    )
    if written.missing:
        text += f"\nThe manifest also names {count(written.missing, 'file')} with no content."
    report({"export_id": started.export_id, "file": str(to), **asdict(written)}, text + absent, as_json)
