"""`show` and `accounts`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from chatpurge.cli.client import Client
from chatpurge.cli.options import AccountId, Json, Name, out, print_json, print_table
from chatpurge.cli.retention import period
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.facts import UNKNOWN_PLACE
from chatpurge.core.wording import count, first_few, moment, shown
from chatpurge.evidence import whereabouts
from chatpurge.evidence.whereabouts import Keeper, Place
from chatpurge.operations import looking_up

_KEPT_BY: dict[Keeper, str] = {
    "period": "the retention period",
    "last_activity": "the retention period, which starts again with each write",
    "own_end": "the temporary chat's own end",
    "cooldown": "a purge that is under way",
    "hold": "a hold, until it is released",
    "pause": "the pause, until erasure is resumed",
    "error": "a fault: see `chatpurge status` and `chatpurge check`",
    "folder": "a work folder, until the file or the folder is deleted",
    "account": "the account, until the folder is deleted",
    "user": "the user's id, until the user or the account is purged",
    "app": "the attached app, until it deletes them",
    "backup": "backups and other copies that erasing does not reach",
    "provider": "the provider's terms",
    "store": "the store itself: erasing does not reach this",
}
_LIMITS = "Calls to model providers that the app did not track are not covered."


def show(
    account: AccountId,
    user: Annotated[str | None, typer.Option(help="Only what this user made.")] = None,
    chat: Annotated[str | None, typer.Option(help="Only this chat, living or deleted.")] = None,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Say where every copy is now, what keeps it, and the day it goes."""
    pages = Client(name).pages(looking_up.show, account_id=account, user_id=user, chat_id=chat)
    places = whereabouts.merged(one for page in pages for one in page.places)
    last = whereabouts.last_copy_goes_at(places)
    if as_json:
        subject = {"account_id": account, "user_id": user, "chat_id": chat}
        print_json(subject | {"places": places, "last_copy_goes_at": last, "notes": [_LIMITS]})
        return
    part = f"User {shown(user)} of a" if user else f"Chat {shown(chat)} of a" if chat else "A"
    if not places:
        verdict = "no copy is known. Either all have gone, or the id is wrong."
    elif last is not None:
        verdict = f"the last known copy goes by {_day(last)}."
    else:
        verdict = f"no end date is known for {count(sum(not one.goes_at for one in places), 'kind')} of copy."
    out.print(f"{part}ccount {shown(account)}: {verdict}", style="bold")
    for place in places:
        where = "" if place.location == str(UNKNOWN_PLACE) else f" ({shown(place.location)})"
        out.print(f"\n{shown(place.holder)}{where}\n  {shown(place.what)}")
        if place.count is not None:
            out.print(f"  How many: {place.count:,} ({first_few(place.ids)})")
        out.print(f"  Kept by:  {_KEPT_BY[place.kept_by]}\n  Goes:     {_when(place)}")
        if place.note:
            out.print(f"  Note:     {shown(place.note)}")
    out.print(f"\nDays are in UTC. {_LIMITS}")


def _day(when: datetime) -> str:
    return when.astimezone(UTC).date().isoformat()


def _when(place: Place) -> str:
    if place.goes_at is None:
        return "some days after the erasure, which has no date" if place.bound == "up_to" else "no known date"
    first, last = _day(place.first_goes_at or place.goes_at), _day(place.goes_at)
    return f"by {last}" if first == last else f"the first by {first}, the last by {last}"


def accounts(name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """List the accounts, each with its period, its state and its holds."""
    found = [one for page in Client(name).pages(looking_up.list_accounts) for one in page.accounts]
    found.sort(key=lambda one: one.account_id)
    if as_json:
        print_json({"accounts": found})
    elif not found:
        out.print("There is no account yet. The chat app's first write creates one.")
    else:
        rows = (
            (one.account_id, period(one.retention_days, one.counted_from), _state(one), one.holds)
            for one in found
        )
        print_table(("Account", "Period", "State", "Holds"), rows)


def _state(account: looking_up.AccountSummary) -> str:
    ends = account.grace_ends_at
    return f"offboarding starts {moment(ends)}" if ends else account.state
