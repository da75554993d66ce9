"""Ways to stall one call of the product while something else happens."""

from contextlib import contextmanager
from datetime import timedelta

import pytest

from chatpurge import Gone
from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from chatpurge.core.copies import Attempt
from tests.provider_service import ProviderService

SETTINGS = {"connections": {"openai": {"provider": "openai", "secret": "unused"}}}
DECISION = {"account_id": "acme", "ticket": "T-1"}


class Provider(ProviderService):
    """Stands in for the `Deleter`."""

    def __init__(self):
        super().__init__()
        self.failing = set()
        self.after_delete = lambda: None

    def delete(self, connection, kind, remote_id, **_):
        if remote_id in self.failing:
            return Attempt("pending", "Http503")
        attempt = self.delete_copy(remote_id)
        self.after_delete()
        return attempt


def track(world, remote_id, **owner):
    world.provider.copies.add(remote_id)
    world.account().track(connection="openai", remote_id=remote_id, **owner)


def naming(*texts):
    return lambda params: all(text in repr(params) for text in texts)


@contextmanager
def meanwhile(world, operation, *actions, when=lambda params: True, after=False):
    """Run the actions once, inside the first matching call. A race that never happened fails the test."""

    def run(_):
        for action in actions:
            action()

    with world.hook(operation, run, when=when, after=after, times=1) as hook:
        yield
    assert hook.calls == 1


@contextmanager
def replicas_far_behind(world):
    """Every read that is not consistent finds nothing, but for the index that starts the work."""

    def may_lag(params):
        parts = params.get("RequestItems", {"": params}).values()
        return params.get("IndexName") != keys.DUE.name and not all(p.get("ConsistentRead") for p in parts)

    with (
        world.hook("GetItem", lambda _: {}, when=may_lag),
        world.hook("BatchGetItem", lambda _: {"Responses": {}}, when=may_lag),
        world.hook("Query", lambda _: {"Items": [], "Count": 0}, when=may_lag),
    ):
        yield


def index_proposing(world, index, *stale):
    """The index's next answer names these rows, whatever has become of them."""
    answer = {"Items": [marshal(key._asdict()) for key in stale], "Count": len(stale)}
    return world.hook("Query", lambda _: answer, when=lambda p: p.get("IndexName") == index.name, times=1)


def refusing_deletes(world):
    def refuse(params):
        return {"Errors": [entry | {"Code": "AccessDenied"} for entry in params["Delete"]["Objects"]]}

    return world.hook("DeleteObjects", refuse)


def aged_chat(world, chat_id="c1", **age):
    return world.account().create_chat("u1", chat_id=chat_id, created_at=world.now - timedelta(**age))


def full_chat(world, chat_id="c1", user="u1", folder_id=None):
    chat = world.account().create_chat(user, "title", chat_id, folder_id)
    chat.append("user", "hello")
    chat.write_scratch("notes.txt", b"notes")
    return chat


def assert_gone(chat):
    with pytest.raises(Gone):
        chat.messages()


def offboard(world):
    world.api("POST", "/v1/offboardings", **DECISION)


def hold(world, **scope):
    return world.api("POST", "/v1/holds", **DECISION, **scope)["id"]


def release(world, hold_id):
    world.api("POST", "/v1/holds/release", id=hold_id)


def record(world, kind, subject_id):
    return world.rows("ledger").get(keys.record("acme", kind, subject_id))


def land(world, key):
    """A browser or a sandbox writes straight to the bucket."""
    world.s3.put_object(Bucket=world.config.bucket, Key=key, Body=b"late")


def to_first_pass(world):
    world.advance(seconds=world.config.cooldown_seconds)


def to_second_pass(world):
    world.first_pass()
    world.advance(seconds=world.config.second_pass_seconds)
