"""`retention show` and `retention set`.

The danger is that a shorter period expires old chats at once, and a longer one does not bring them back. A
switch from last activity to creation does the same. So `set` first counts what would expire, and makes such a
change only on a yes or with `--yes`.
"""

from functools import partial
from typing import Annotated

import typer

from chatpurge.cli import confirmation, waiting
from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, DryRun, Json, Name, Wait, Yes, report
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.model import CountedFrom
from chatpurge.core.wording import count, shown
from chatpurge.operations import purging
from chatpurge.operations.schemas import SetRetention

retention_app = typer.Typer(help="Show or set an account's retention period.", no_args_is_help=True)

_STARTS: dict[CountedFrom, str] = {"creation": "creation", "last_activity": "last activity"}


def period(days: int, counted_from: CountedFrom) -> str:
    """The default rule goes without saying."""
    return count(days, "day") + ("" if counted_from == "creation" else " from their last activity")


@retention_app.command("show")
def show_retention(account: AccountId, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Show an account's period."""
    answer = Client(name).run(purging.get_retention, account_id=account)
    remark = "" if answer.exists else " (the default: no such account yet)"
    remark += " (it is offboarded)" * answer.closed
    kept = period(answer.retention_days, answer.counted_from)
    report(answer, f"{shown(account)} keeps chats for {kept}{remark}.", as_json)


@retention_app.command("set")
def set_retention(
    account: AccountId,
    days: int,
    counted_from: Annotated[
        CountedFrom | None, typer.Option(help="When a chat's period starts. By default, as it does now.")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Set an account's period. A shorter one applies at once to existing chats."""
    client = Client(name)
    asked = partial(SetRetention, account_id=account, retention_days=days, counted_from=counted_from)
    plan = client.run(purging.set_retention, body=asked(dry_run=True))
    lines = [
        f"Keep the period of account {shown(account)} at {days} days."
        if days == plan.from_days
        else f"Change the period of account {shown(account)} from {plan.from_days} to {days} days.",
        f"Chats that expire at once: {plan.chats_expiring - plan.chats_in_apps:,}",
    ]
    if plan.to_rule != plan.from_rule:
        lines.insert(1, f"Count it from a chat's {_STARTS[plan.to_rule]}, not its {_STARTS[plan.from_rule]}.")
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
    if plan.is_stricter and (plan.exists or plan.chats_expiring or not plan.all_counted):
        question = "Shorten it?" if days < plan.from_days else "Switch?"
        confirmation.confirm(f"A longer period will not bring them back. {question}", yes=yes)
    confirmed = asked(
        expect_expiring=plan.chats_expiring,
        expect_days=plan.from_days,
        expect_counted_from=plan.from_rule,
        expect_all_counted=plan.all_counted,
    )
    answer = client.run(purging.set_retention, body=asked() if yes else confirmed)
    expired = f" Chats that expired: {answer.chats_expiring:,}." if answer.chats_expiring else ""
    report(answer, f"{shown(account)} keeps chats for {period(days, answer.to_rule)}.{expired}", as_json)
    if wait:
        waiting.start_work(client, sweep=True)
        waiting.require_no_trouble(waiting.for_all(client))
    return None
