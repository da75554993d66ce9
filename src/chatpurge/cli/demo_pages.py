"""The last step of `chatpurge demo --stay`: adds sample data and prints links to the web pages."""

import signal
import sys
from datetime import UTC, datetime, timedelta

from chatpurge import Deployment
from chatpurge.cli.client import Client
from chatpurge.cli.options import out
from chatpurge.local.sample_provider import UNDELETABLE
from chatpurge.operations import holds, signing_in
from chatpurge.operations.client import Selector, new_request_id
from chatpurge.operations.schemas import PlaceHold

CONNECTION = "openai"
# The demo links to this account's admin page. It has the longest period, so the visitor can shorten it.
_SHOWN = "northwind"
_PERIODS = {_SHOWN: 60, "globex": 28, "aoba-clinic": 28}


def fill(deployment: Deployment, client: Client) -> None:
    """Create three accounts with provider copies, a hold on a deleted chat, and a purge that fails."""
    for name, days in _PERIODS.items():
        account = deployment.create_account(name, retention_days=days)
        for number, age in enumerate((1, 12, days - 6, days - 2), start=1):
            created_at = datetime.now(UTC) - timedelta(days=age)
            chat = account.create_chat(
                user=f"u-{number % 2 + 1}", chat_id=f"c-{number}", created_at=created_at
            )
            chat.append("user", "Summarise last week's orders.")
            remote_id = UNDELETABLE if (name, number) == ("globex", 1) else f"resp_{name}_{number}"
            account.track(connection=CONNECTION, remote_id=remote_id, chat_id=chat.id)
    client.run(holds.place_hold, body=PlaceHold(account_id=_SHOWN, chat_id="c-2", ticket="LEGAL-7"))
    deployment.account(_SHOWN).chat("c-2").delete()
    client.purge(Selector(account_id="globex", user_id="u-2"), request_id=new_request_id(), ticket="SUP-2041")


def print_links(deployment: Deployment, client: Client) -> None:
    links = {
        f"The page of {_SHOWN}'s admin": deployment.account(_SHOWN).admin_link(actor="u-1"),
        "The console": client.run(signing_in.console_link, body=signing_in.ConsoleLink()).url,
    }
    for title, url in links.items():
        out.print(f"\n   {title}:")
        # Rich could wrap the URL over several lines, so this uses `print`.
        print(f"   {url}", flush=True)
    out.print("\n   Each works once, for five minutes. Enter prints new ones. Ctrl-C ends.")


def stay(deployment: Deployment, client: Client) -> None:
    print_links(deployment, client)
    for _ in sys.stdin:
        print_links(deployment, client)
    signal.pause()
