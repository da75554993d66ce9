"""`public-key` and `verify`."""

import json
from pathlib import Path
from typing import Annotated
from uuid import UUID

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Lang, Name, Timezone, err, out, print_json, report
from chatpurge.cli.report import show as show_report
from chatpurge.cli.verifying import facts_of, verified
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import ChatpurgeError, InvalidInput
from chatpurge.core.receipt import Item, Receipt
from chatpurge.core.wording import shown
from chatpurge.evidence import receipt_views, report_views
from chatpurge.evidence.reports import Report
from chatpurge.evidence.translation import Translator
from chatpurge.operations import signing


def public_key(
    key_id: Annotated[
        str | None, typer.Option(metavar="ID", help="An earlier key, as a signed file names it.")
    ] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Print the public key that verifies signed receipts and reports, as PEM."""
    try:
        wanted = None if key_id is None else UUID(key_id)
    except ValueError:
        raise InvalidInput("--key-id must be a UUID, as a signed file names it") from None
    key = Client(name).run(signing.get_public_key, key_id=wanted)
    report(key, key.pem.rstrip(), as_json)


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A signed receipt or report.")],
    key: Annotated[Path, typer.Option(metavar="PEM_FILE", help="The issuer's public key.")],
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the signed facts as a page.")
    ] = None,
    chat: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Exit 1 unless the receipt says that this chat is erased."),
    ] = None,
    lang: Lang = "en",
    timezone: Timezone = "UTC",
    name: Annotated[str, typer.Option("--name", hidden=True)] = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Check a signed file and show what it says. It needs no AWS and no network."""
    signed = verified(file.read_bytes(), key.read_bytes())
    facts = facts_of(signed)
    if isinstance(facts, Report) and chat is not None:
        raise InvalidInput("--chat needs a receipt, and this is a report")
    err.print(f"The signature is good: key {signed.key_id} signed this {signed.kind}.")
    if html is not None:
        html.write_text(_page(facts, signed.key_id, lang, timezone), encoding="utf-8")
        err.print(f"Wrote {html}.")
    if as_json:
        print_json(json.loads(signed.payload))
    elif html is None and isinstance(facts, Report):
        show_report(facts, Translator(report_views.DOMAIN, lang, timezone))
    elif html is None and isinstance(facts, Receipt):
        out.print(receipt_views.as_text(facts, lang, timezone))
    if chat is not None and isinstance(facts, Receipt):
        err.print(f"Chat {shown(chat)} is covered, and is {_state_of(facts, chat)}.")


def _page(facts: Receipt | Report, key_id: str, lang: str, timezone: str) -> str:
    if isinstance(facts, Report):
        return report_views.as_html(facts, lang, timezone)
    # The signed file mentions a hold only if it was made with `--show-holds`, so the page need not hide one.
    return receipt_views.as_html(facts, lang, timezone, show_holds=True, key_id=key_id)


def _state_of(receipt: Receipt, chat_id: str) -> str:
    entries: list[Receipt | Item] = [receipt, *receipt.items]
    states = {one.state for one in entries if (one.kind, one.id) == ("chat", chat_id)}
    if not states:
        raise ChatpurgeError(f"this receipt does not list chat {shown(chat_id)}")
    if not states <= {"erased", "confirmed"}:
        raise ChatpurgeError(f"this receipt lists chat {shown(chat_id)}, but not as erased")
    return "erased" if "erased" in states else "erased and confirmed"
