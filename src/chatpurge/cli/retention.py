"""`retention show` and `retention set`.

The danger is that a shorter period expires old chats at once, and a longer one does not bring them back. So
`set` first counts what would expire, and shortens an account's period only on a yes or with `--yes`.
"""

from functools import partial

import typer

from chatpurge.cli import confirmation, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, DryRun, Json, Name, Wait, Yes, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.wording import shown
from chatpurge.operations import purging
from chatpurge.operations.schemas import SetRetention

retention_app = typer.Typer(help="Show or set an account's retention period.", no_args_is_help=True)


@retention_app.command("show")
def show_retention(account: AccountId, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Show an account's period."""
    answer = Client(name).run(purging.get_retention, account_id=account)
    remark = "" if answer.exists else " (the default: no such account yet)"
    remark += " (it is offboarded)" * answer.closed
    report(answer, f"{shown(account)} keeps chats for {answer.retention_days} days{remark}.", as_json)


@retention_app.command("set")
def set_retention(
    account: AccountId,
    days: int,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Set an account's period. A shorter one applies at once to existing chats."""
    client = Client(name)
    asked = partial(SetRetention, account_id=account, retention_days=days)
    plan = client.run(purging.set_retention, body=asked(dry_run=True))
    lines = [
        f"Change the period of account {shown(account)} from {plan.from_days} to {days} days.",
        f"Chats that expire at once: {plan.chats_expiring - plan.chats_in_apps:,}",
    ]
    if plan.chats_in_apps:
        lines.append(f"Chats of attached apps that go at the sweep that this starts: {plan.chats_in_apps:,}")
    if not plan.all_counted:
        lines.append(
            "Chats in attached sources expire too, and are not counted here: see `chatpurge source plan`."
        )
    if not plan.exists:
        lines.append("There is no such account yet. This creates it.")
    confirmation.show_plan(client, lines)
    if dry_run:
        return report(plan, "Nothing was changed.", as_json)
    # An attached app can have chats of an account that no sweep has met yet.
    if days < plan.from_days and (plan.exists or plan.chats_expiring or not plan.all_counted):
        confirmation.confirm("A longer period will not bring them back. Shorten it?", yes=yes)
    confirmed = asked(
        expect_expiring=plan.chats_expiring, expect_days=plan.from_days, expect_all_counted=plan.all_counted
    )
    answer = client.run(purging.set_retention, body=asked() if yes else confirmed)
    expired = f" Chats that expired: {answer.chats_expiring:,}." if answer.chats_expiring else ""
    report(answer, f"{shown(account)} keeps chats for {days} days.{expired}", as_json)
    if wait:
        waiting.start_work(client, sweep=True)
        waiting.require_no_trouble(waiting.for_all(client))
    return None
