"""`chatpurge demo`: one account's chats expire and are erased, on a temporary local stack."""

import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import boto3
import typer
from rich.console import Console

import chatpurge
from chatpurge.cli import demo_pages, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import Json, Name, err, out, print_json, print_table
from chatpurge.cli.verifying import verified
from chatpurge.core.clock import Deadline
from chatpurge.core.config import DEFAULT_NAME, Policy
from chatpurge.core.errors import ChatpurgeError, InvalidInput
from chatpurge.core.receipt import Receipt
from chatpurge.core.wording import count
from chatpurge.evidence import receipt_views
from chatpurge.local import applied, sample_account, sample_provider, temporary_stack
from chatpurge.local.sample_account import ACCOUNT_ID, CHATS, FIRST_PERIOD_DAYS
from chatpurge.local.store_counts import StoreCounts, count_stores
from chatpurge.operations import signing
from chatpurge.operations.client import Selector, new_request_id

_NEW_PERIOD_DAYS = 14
# The cooldown must leave time to count the stores before erasure starts, even on a busy machine.
_COOLDOWN_SECONDS = 15
_PATIENCE_SECONDS = 300

_LABELS = {
    "app": ("What the app can read", {"chats": "chats", "folder_files": "files in folders"}),
    "chats_table": (
        "DynamoDB chats table",
        {"chats": "chat rows", "messages": "message rows", "files": "file rows", "folders": "folder rows"},
    ),
    "bucket": (
        "S3 bucket",
        {
            "chat_versions": "object versions that chats own",
            "folder_versions": "object versions that folders own",
            "unfinished_uploads": "unfinished uploads",
        },
    ),
    "ledger": ("Ledger (ids only)", {"open": "purges under way", "confirmed": "purges confirmed"}),
    "audit_table": (
        "Audit table (ids only)",
        {"history": "audit records", "network_access": "network-access records"},
    ),
}


class _Narrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._has_begun = False

    def step(self, title: str) -> None:
        self._console.print(f"\n{title}", style="bold")

    def note(self, text: str) -> None:
        # The first heading is printed with the first note. If a tool is missing, only that error is printed.
        if not self._has_begun:
            self._has_begun = True
            self.step("1. Deploy the real stack to a local emulator (no AWS account is used)")
        self._console.print(f"   {text}")


def demo(
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
    stay: Annotated[
        bool,
        typer.Option("--stay", help="Then stay up, and print links to the admin's page and the console."),
    ] = False,
) -> None:
    """Watch chats expire and be erased, on a local emulator. It needs no AWS account."""
    if stay and as_json:
        raise InvalidInput("--stay does not go with --json")
    # The emulator stops whenever this process ends. Exiting through SystemExit also removes its files.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    say = _Narrator(err if as_json else out)
    settings: dict[str, object] = {"cooldown_seconds": _COOLDOWN_SECONDS, "issuer": "株式会社サンプルAI"}
    with ExitStack() as running:
        if stay:
            settings["connections"] = {
                demo_pages.CONNECTION: running.enter_context(sample_provider.serving())
            }
        stack = running.enter_context(temporary_stack(settings, name=name, progress=say.note))
        running.enter_context(applied(stack.variables))
        client = Client(name)
        say.step("2. Fill an account through the library")
        account = sample_account.fill(chatpurge.connect(name))
        stores = {"before": count_stores(client.config, account)}
        say.note(f"{ACCOUNT_ID} keeps chats for {FIRST_PERIOD_DAYS} days.")

        say.step(f"3. Its admin shortens the period to {_NEW_PERIOD_DAYS} days")
        expired = account.set_retention(_NEW_PERIOD_DAYS, actor=sample_account.ADMIN)
        readable = {chat.id for chat in account.chats()}
        say.note(f"{count(expired, 'chat')} can no longer be read, from this instant.")
        if not as_json:
            _show_chats(readable)

        say.step("4. The pipeline hides, waits, erases and checks")
        gone = [chat.id for chat in CHATS if chat.id not in readable]
        stores |= _follow_the_purge(client, account, gone, say)
        receipt = client.receipt(account_id=ACCOUNT_ID, chat_id=sample_account.RECEIPT_CHAT_ID)
        if not as_json:
            _show_stores(stores)
            say.step("6. The receipt of one chat\n")
            out.print(receipt_views.as_text(receipt))

        say.step("7. A user asks to be erased, and gets a signed receipt in Japanese")
        signed = _erase_a_user(client, Path(f"{name}-receipt"), say)
        if as_json:
            shown = {"account_id": ACCOUNT_ID, "expired": gone, "stores": stores, "receipt": receipt}
            print_json(shown | {"signed_receipt": signed})
        if stay:
            running.enter_context(stack.findable())
            say.step("8. More accounts, a hold, provider copies and a failing purge to look at")
            secrets = boto3.Session().client("secretsmanager")
            secrets.create_secret(Name=sample_provider.SECRET, SecretString="sample")
            demo_pages.fill(chatpurge.connect(name), client)
            demo_pages.stay(chatpurge.connect(name), client)
    say.step("The emulator is stopped. `chatpurge local up` starts one that stays.")


def _follow_the_purge(
    client: Client, account: chatpurge.Account, chat_ids: list[str], say: _Narrator
) -> dict[str, StoreCounts]:
    config, usual = client.config, Policy()

    def reach(*states: str) -> None:
        deadline = Deadline(_PATIENCE_SECONDS)
        for chat_id in chat_ids:
            while _state(client, chat_id) not in states:
                if deadline.passed:
                    raise ChatpurgeError(f"chat {chat_id} was not {states[0]} within {_PATIENCE_SECONDS} s")
                time.sleep(0.5)

    # Start a sweep now. The scheduled one could be up to 15 minutes away.
    waiting.start_work(client, sweep=True)
    reach("hidden", "erased", "confirmed")
    during = count_stores(config, account)
    say.note(
        f"Hidden. A cooldown lets open sessions end: {config.cooldown_seconds} s here, "
        f"{usual.cooldown_seconds // 60} min by default."
    )
    reach("erased", "confirmed")
    say.note(
        f"Erased and read back. A second pass follows: {config.second_pass_seconds} s here, "
        f"{usual.second_pass_seconds // 3600} h by default."
    )
    reach("confirmed")
    say.note("Confirmed: the second pass found nothing.")
    return {"cooldown": during, "after": count_stores(config, account)}


def _erase_a_user(client: Client, folder: Path, say: _Narrator) -> Receipt:
    user: dict[str, Any] = {"account_id": ACCOUNT_ID, "user_id": sample_account.ADMIN}
    client.purge(Selector(**user, with_files=True), request_id=new_request_id(), ticket="SUP-1234")
    say.note(f"Purging {sample_account.ADMIN}, with the files that they left in folders.")
    deadline = Deadline(_PATIENCE_SECONDS)
    while client.receipt(**user, ticket="SUP-1234").state != "confirmed":
        if deadline.passed:
            raise ChatpurgeError(f"the user was not erased within {_PATIENCE_SECONDS} s")
        waiting.start_work(client, sweep=False)
        time.sleep(2)
    folder.mkdir(exist_ok=True)
    file, key, page = folder / "receipt.jws", folder / "key.pem", folder / "receipt.html"
    file.write_text(client.signed_receipt(**user), encoding="ascii")
    key.write_text(client.run(signing.get_public_key).pem, encoding="ascii")
    say.note("The stores were read once more, and the stack's KMS key signed the receipt.")
    receipt = Receipt.model_validate_json(verified(file.read_bytes(), key.read_bytes()).payload)
    page.write_text(receipt_views.as_html(receipt, "ja", "Asia/Tokyo"), encoding="utf-8")
    say.note(f"Verified. The page made from the signed facts: {page}")
    say.note("To verify it again, with no AWS and no network:")
    say.note(f"  cd {folder} && chatpurge verify {file.name} --key {key.name}")
    return receipt


def _state(client: Client, chat_id: str) -> str | None:
    try:
        return client.receipt(account_id=ACCOUNT_ID, chat_id=chat_id).state
    except chatpurge.NotFound:
        return None


def _show_chats(readable: set[str]) -> None:
    out.print()
    print_table(
        ("Chat", "Folder", "Age", "Now"),
        (
            (
                chat.title,
                chat.folder_name,
                f"{chat.age_days} days",
                "readable" if chat.id in readable else "gone",
            )
            for chat in CHATS
        ),
    )


def _show_stores(stores: dict[str, StoreCounts]) -> None:
    out.print("\n5. What each store held, read from the stores\n", style="bold")
    out.print(" " * 40 + "".join(f"{moment.title():>10}" for moment in stores), style="bold")
    for store, (title, labels) in _LABELS.items():
        out.print(f"   {title}")
        for counted, label in labels.items():
            numbers = "".join(f"{counts[store][counted]:>10}" for counts in stores.values())
            out.print(f"     {label:<35}{numbers}")
    out.print("\n   A folder's files outlive the chats that they came from.")
