"""`receipt`: what was erased, what stayed, and what copies remain."""

from pathlib import Path
from typing import Annotated, Any

import typer

from chatpurge.cli import spreadsheet
from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, Json, Lang, Name, Timezone, err, out, print_json
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import Conflict, InvalidInput
from chatpurge.core.receipt import Receipt
from chatpurge.evidence import receipt_views
from chatpurge.evidence.receipts import with_user_ids
from chatpurge.evidence.translation import Translator
from chatpurge.operations.client import payload_of


def show(receipt: Receipt, *, as_json: bool, lang: str = "en", timezone: str = "UTC") -> None:
    if as_json:
        print_json(receipt)
    else:
        out.print(receipt_views.as_text(receipt, lang, timezone))


def _unmatched(receipt: Receipt) -> tuple[str, list[str]]:
    """The kind ("chat" or "user") and the ids that matched nothing.

    This raises an error if some are not known, because a partial file would be mistaken for the whole list.
    """
    if receipt.members and not receipt.members.complete:
        raise Conflict("the request is still searching, so what matched nothing is not known yet")
    if not receipt.users:
        return "chat", [one.id for one in receipt.items if one.outcome == "not_found"]
    if receipt.users_not_found is None:
        raise Conflict("it is not known which users of this request matched nothing")
    named = [one.user_id for one in receipt.users_not_found if one.user_id]
    if len(named) < receipt.unmatched_users:
        raise InvalidInput(
            f"only {len(named):,} of the {receipt.unmatched_users:,} users who matched nothing can be named: "
            "their ids are not stored, so give the request's whole list with --from-file"
        )
    return "user", named


def receipt(
    account: AccountId,
    chat: Annotated[str | None, typer.Option(metavar="ID")] = None,
    folder: Annotated[str | None, typer.Option(metavar="ID")] = None,
    file: Annotated[str | None, typer.Option(metavar="ID")] = None,
    request: Annotated[str | None, typer.Option(metavar="ID")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page to send to the customer.")
    ] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Every chat that the user has had.")] = None,
    ticket: Annotated[str | None, typer.Option(metavar="T", help="The request with this ticket.")] = None,
    lang: Lang = "en",
    timezone: Timezone = "UTC",
    show_holds: Annotated[bool, typer.Option("--show-holds", help="Let the files reveal a hold.")] = False,
    signed: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it as a signed file, which `verify` checks.")
    ] = None,
    from_file: Annotated[
        Path | None, typer.Option(metavar="F", help="The request's list, to name users who matched nothing.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="Its id column, if not user_id.")] = None,
    encoding: Annotated[str, typer.Option(help="Its encoding.")] = "utf-8",
    unmatched: spreadsheet.Unmatched = None,
) -> None:
    """Show the receipt of a chat, folder, file, request or user or, with none named, of the account."""
    # Creating a translator validates the language and the time zone before any call is made.
    Translator(receipt_views.DOMAIN, lang, timezone)
    listed = spreadsheet.read_ids(from_file, column=column, encoding=encoding, of="user") if from_file else []
    client = Client(name)
    subject: dict[str, Any] = {
        "account_id": account,
        "chat_id": chat,
        "folder_id": folder,
        "file_id": file,
        "request_id": request,
        "user_id": user,
        "ticket": ticket,
    }
    if signed is None:
        found = client.receipt(**subject)
    else:
        jws = client.signed_receipt(show_holds=show_holds, **subject)
        found = Receipt.model_validate_json(payload_of(jws))
        signed.write_text(jws, encoding="ascii")
        err.print(f"Wrote {signed}.")
    found = with_user_ids(found, [user] if user else listed)
    if unmatched is not None:
        spreadsheet.write_unmatched(unmatched, *_unmatched(found), from_file)
    if html is not None:
        html.write_text(receipt_views.as_html(found, lang, timezone, show_holds=show_holds), encoding="utf-8")
        err.print(f"Wrote {html}.")
    if html is None or as_json:
        show(found, as_json=as_json, lang=lang, timezone=timezone)
