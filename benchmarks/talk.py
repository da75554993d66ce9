"""What a chat costs while it is in use, beside a plain table and one that compresses."""

import uuid
from functools import partial

from benchmarks import conversations, prices, workload
from benchmarks.metering import Meter
from benchmarks.plain_table import PlainChats
from benchmarks.rig import NETWORK_SECONDS, fresh_rig
from chatpurge import Deployment
from chatpurge.aws.parallel import each
from chatpurge.ledger import accounts

_SECONDS_A_TURN = 70
_TITLE, _FILE = "Why did churn rise in the third quarter?", b"a,b\n"


class OurChats:
    """The calls of `PlainChats`, made with the library."""

    def __init__(self, stores):
        self._deployment = Deployment(stores)

    def create(self, account, chat_id, user, title):
        return self._deployment.account(account).create_chat(user, title, chat_id)

    def open_and_read(self, chat):
        chat = self._deployment.account(chat._row.account).chat(chat.id)
        return chat, [message.content for message in chat.messages()]

    def append(self, chat, question, answer):
        chat.append("user", question)
        chat.append("assistant", answer)

    def attach(self, chat, number, data):
        return chat.attach("result.csv", data)._row.object_key


SIDES = {
    "chatpurge": OurChats,
    "plain": PlainChats,
    "compressing": partial(PlainChats, compresses=True),
}


def measure(_chats, turns_file=None):
    """The sides take turns chat by chat, so that a machine's drift falls on all of them."""
    texts = conversations.chats(turns_file)
    with fresh_rig() as rig:
        accounts.ensure(rig.admin, workload.ACCOUNTS[0])
        apps, meter = {name: side(rig.stores) for name, side in SIDES.items()}, Meter(rig)
        calls, seconds = {name: [] for name in apps}, dict.fromkeys(apps, 0.0)
        for turns in texts:
            for name, app in apps.items():
                with rig.measured(NETWORK_SECONDS) as run:
                    _talk(rig, app, turns)
                calls[name] += run.calls
                seconds[name] += run.seconds
    figures = {}
    for name, own in calls.items():
        units = meter.total(own)
        totals = {
            "calls": len(own),
            **units,
            "seconds": seconds[name],
            "dollars": 1e6 * prices.dollars(units),
        }
        figures[name] = {what: amount / len(texts) for what, amount in totals.items()}
    ours, plain = figures["chatpurge"], figures["plain"]
    return {
        "talk": figures,
        "talk_cost_ratio": ours["dollars"] / plain["dollars"],
        "talk_time_ratio": ours["seconds"] / plain["seconds"],
    }


def _talk(rig, app, turns):
    chat, said = app.create(workload.ACCOUNTS[0], uuid.uuid4().hex, "user-1", _TITLE), []
    for turn in turns:
        chat, found = app.open_and_read(chat)
        assert found == said
        app.append(chat, *turn)
        said += turn
        rig.skip(_SECONDS_A_TURN)


def fill(side, texts, rig, chats):
    """Write chats as that side's app would, and let them expire. Three in ten have files."""
    stores, app = rig.admin, SIDES[side](rig.admin)
    for account in workload.ACCOUNTS:
        accounts.ensure(stores, account)

    def write(number):
        account = workload.ACCOUNTS[number // 10 % len(workload.ACCOUNTS)]
        chat = app.create(account, uuid.uuid4().hex, f"user-{number % 50}", _TITLE)
        for turn in texts[number % len(texts)]:
            app.append(chat, *turn)
        for file in range(3 if number % 10 < 3 else 0):
            stores.bucket.client.put_object(
                Bucket=stores.bucket.name, Key=app.attach(chat, file, _FILE), Body=_FILE
            )
        return chat

    written = each(write, range(chats), stores.threads)
    rig.skip(30 * 86400)
    return written
