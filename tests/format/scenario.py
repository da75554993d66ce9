"""A deployment with every kind of row, and purges in every state. The same code gives the same store."""

import hashlib
import itertools
import json
import sys
import uuid
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

from chatpurge.core import clock
from chatpurge.ledger import leases
from chatpurge.ledger.pace import Pacer
from chatpurge.purge.triggers import offboarding
from chatpurge.store import messages
from tests.library.kit import DENIED, announced, offboard, place_hold, release_hold
from tests.provider_mock import ProviderMock
from tests.world import World

SENDER = "event:123456789012:account-system"
SPILLED = "spilled " * 20


@contextmanager
def empty_world():
    with ProviderMock("openai") as provider, World(connections={"main": provider.connection()}) as world:
        world.admin.client("secretsmanager").create_secret(Name="provider-key", SecretString=provider.key)
        yield world, provider


@contextmanager
def _repeatable_ids():
    """A sequence for each module, so that one more token changes no file's id."""

    def sequence(name):
        digests = (hashlib.sha256(f"{name}{number}".encode()).digest() for number in itertools.count())
        return SimpleNamespace(uuid4=lambda: uuid.UUID(bytes=next(digests)[:16]))

    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("chatpurge.") and vars(module).get("uuid") is uuid:
                patches.enter_context(mock.patch.object(module, "uuid", sequence(name)))
        yield


def _populate(world, provider):
    account = world.deployment.create_account("acme", retention_days=60)
    account.set_retention(28, actor="admin")

    def chat(chat_id, user="u1", **options):
        made = account.create_chat(user=user, title="解約分析", chat_id=chat_id, **options)
        made.append("user", "hello", message_id="m1")
        made.attach("a.csv", b"1,2")
        return made

    def track(remote_id, **owner):
        provider.add("response", remote_id)
        account.track(connection="main", remote_id=remote_id, model="gpt-6-luna", **owner)

    def purge(request_id, **selection):
        world.api("POST", "/v1/purges", account_id="acme", request_id=request_id, ticket="T-1", **selection)

    # Confirmed
    chat("confirmed")
    track("resp_confirmed", chat_id="confirmed")
    purge("req-confirmed", chat_ids=["confirmed", "unknown"])
    account.create_folder("Gone", folder_id="f-confirmed")
    chat("expired", created_at=world.now - timedelta(days=28, seconds=-1))
    chat("in-confirmed", folder_id="f-confirmed")
    account.folder("f-confirmed").delete(actor="u1")
    for name in ("closed", "reopened"):
        world.account(name).create_chat(user="u1", chat_id="c1")
        offboard(world, name)
    world.advance(seconds=1)
    world.settle()
    account.track(connection="main", model="gpt-6-luna", chat_id="expired")
    world.account("closed").track(connection="main", remote_id="resp_late")
    release_hold(world, place_hold(world, chat_id="unknown"))
    offboarding.schedule(world.stores, "acme", clock.now(), actor=SENDER)
    world.api("POST", "/v1/offboardings/cancel", account_id="acme", ticket="T-1")
    world.settle()
    world.api("POST", "/v1/reopenings", account_id="reopened", ticket="T-1")

    # Past the cooldown, and open
    place_hold(world, user_id="held-user")
    chat("held", user="held-user").delete()
    chat("erased").delete()
    chat("failing").delete()
    chat("at-provider").delete()
    track("resp_pending", chat_id="at-provider")
    account.track(connection="main", remote_id="resp_waived", chat_id="at-provider")
    provider.fail(403, times=None)
    world.advance(minutes=15)
    with world.hook("ListObjectVersions", lambda _: DENIED, when=lambda call: "/failing/" in call["Prefix"]):
        world.erase()
    world.api("POST", "/v1/waivers", account_id="acme", remote_id="resp_waived", ticket="T-1")

    # Alive
    folder = account.create_folder("第3四半期", folder_id="f1", settings={"model": "gpt-6-luna"})
    folder.attach("notes.txt", b"notes", user="u1")
    chat("inside", folder_id="f1")
    loose = chat("会話/1", user="aiko@example.com")
    loose.append("assistant", {"text": SPILLED})
    loose.write_scratch("tmp.py", b"old")
    world.advance(seconds=1)
    loose.write_scratch("tmp.py", b"new")
    track("resp_alive", chat_id=loose.id)
    track("resp_folder", folder_id="f1")
    track("resp_account")
    account.track(connection="main", model="gpt-6-luna", chat_id=loose.id)
    account.record_network_access(loose.id, host="example.com")

    # In the cooldown, or before it
    chat("hidden").delete(actor="u1")
    world.s3.create_multipart_upload(Bucket="files", Key="accounts/acme/chats/hidden/scratch/big")
    folder.attach("deleted.txt", b"deleted").delete(actor="u1")
    going = account.create_folder("Going", folder_id="f-hidden")
    chat("not-yet-listed", folder_id="f-hidden")
    going.delete(actor="u1")
    chat("of-leaver", user="leaver", folder_id="f1")
    purge("req-open", user_id="leaver", with_files=True)
    world.account("leaving").create_chat(user="u1", chat_id="c1")
    offboarding.schedule(world.stores, "leaving", clock.now(), actor=SENDER)

    world.api("PUT", "/v1/pause", paused=True, ticket="T-1")
    leases.acquire(world.stores, "bulk-0", "a-worker", 330)
    Pacer(world.stores, urgent=True)(1)


def _bucket(world):
    """In the order of writing. An unfinished upload has no body."""
    # S3 lists a key's versions newest first.
    oldest_first = reversed(world.objects().items())
    entries = sorted(oldest_first, key=lambda entry: entry[0][0])
    return [{"key": key, "body": None if body == "upload" else body.decode()} for (key, _), body in entries]


def capture():
    """Lists of JSON objects by name: the three tables, the bucket, events, receipts, and the rest."""
    with (
        empty_world() as (world, provider),
        _repeatable_ids(),
        mock.patch.object(messages, "SPILL_BYTES", 99),
    ):
        _populate(world, provider)
        subjects = [{"chat_id": "confirmed"}, {"chat_id": "held"}, {"chat_id": "at-provider"}]
        subjects += [{"folder_id": "f-confirmed"}, {"request_id": "req-confirmed"}]
        found = {
            **{
                table: [row for _, row in sorted(world.rows(table).items())]
                for table in ("chats", "ledger", "audit")
            },
            "bucket": _bucket(world),
            "events": announced(world),
            "receipts": [*(world.receipt(**one) for one in subjects), world.receipt("closed")],
            "outside": [{"now": world.now.isoformat(), "at_provider": sorted(provider.stored())}],
        }
    return json.loads(json.dumps(found, default=int))
