"""Helpers for tests that name exactly what went and what stayed, without asking the code under test."""

import json
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

from chatpurge.core import keys
from chatpurge.purge.monitoring.outbound_events import announce
from chatpurge.store.messages import SPILL_BYTES

LARGE = "x" * SPILL_BYTES
TICK = timedelta(milliseconds=1)
DENIED = {"Error": {"Code": "AccessDenied", "Message": "no"}}


def places(world):
    """The keys of `world.content()`, without reading any object."""
    bucket = {"Bucket": world.config.bucket}
    listing = world.s3.list_object_versions(**bucket)
    versions = [*listing.get("Versions", ()), *listing.get("DeleteMarkers", ())]
    uploads = world.s3.list_multipart_uploads(**bucket).get("Uploads", ())
    return {
        *world.rows(),
        *((one["Key"], one["VersionId"]) for one in versions),
        *((one["Key"], one["UploadId"]) for one in uploads),
    }


@contextmanager
def noting(world):
    """Yields a set that, after the block, holds the rows and objects which the block added."""
    before, added = places(world), set()
    yield added
    added |= places(world) - before


def without(content, *gone):
    taken = set().union(*gone)
    return {place: value for place, value in content.items() if place not in taken}


def everything(world):
    return world.content(), world.rows("ledger"), world.rows("audit")


def go_to(world, moment):
    world.advance(milliseconds=(moment - world.now) // TICK)


def full_chat(account, chat_id="c1", user="u1", text="hello", **options):
    """A chat with one of each thing that a chat can own."""
    chat = account.create_chat(user=user, title=text, chat_id=chat_id, **options)
    chat.append("user", text, message_id="m1")
    chat.append("assistant", {"rows": text + LARGE})
    chat.write_scratch(f"{text}.py", text.encode())
    if chat.folder_id is None:
        chat.attach(f"{text}.csv", text.encode())
    return chat


def furnish(world, account_id="acme", text="hello"):
    """An account with every kind of content, and in `owned` the rows and objects of each owner."""
    account, owned = world.account(account_id), {}
    with noting(world) as owned["folder"]:
        folder = account.create_folder(text, folder_id="f1", settings={"prompt": text})
    with noting(world) as owned["loose chat"]:
        loose = full_chat(account, "loose", text=text)
    with noting(world) as owned["chat in folder"]:
        inside = full_chat(account, "inside", user="u2", text=text, folder_id="f1")
    with noting(world) as owned["folder files"]:
        attached = inside.attach(f"{text}.csv", text.encode())
        folder.attach(f"{text}.txt", text.encode())
        loose.export(to_folder=folder)
    return SimpleNamespace(
        account=account, folder=folder, loose=loose, inside=inside, attached=attached, owned=owned
    )


def ids(things):
    return [thing.id for thing in things]


def record(world, subject_id, kind="chat", account="acme"):
    """A purge record as it is stored, or None."""
    return world.rows("ledger").get(keys.record(account, kind, subject_id))


def audited(world, **fields):
    rows = sorted(world.rows("audit").values(), key=lambda row: row["at"])
    return [row for row in rows if fields.items() <= row.items()]


def offboard(world, account_id="acme"):
    world.api("POST", "/v1/offboardings", account_id=account_id, ticket="T-1")


def place_hold(world, account_id="acme", **scope):
    return world.api("POST", "/v1/holds", account_id=account_id, ticket="T-1", as_given=True, **scope)["id"]


def release_hold(world, hold_id):
    world.api("POST", "/v1/holds/release", id=hold_id)


def announced(world):
    """The events that the audit rows so far give, oldest first, as a rule's target gets them."""
    sent = []

    def put_events(Entries):
        sent.extend(Entries)
        return {"Entries": [{} for _ in Entries]}

    with mock.patch.object(world.stores.clients["events"], "put_events", put_events):
        announce(world.stores, {str(number): row for number, row in enumerate(audited(world))})
    return [
        {"source": one["Source"], "detail-type": one["DetailType"], "detail": json.loads(one["Detail"])}
        for one in sent
    ]
