"""Deletes tracked copies at their providers, and tells the user's Lambda functions of purges.

The danger is to report a copy as gone while it still exists, because its pointer is then dropped and no
provider can list it again. So `deleted` needs the provider's confirmation, `not_found` needs a 404 from the
provider itself, and every other answer is `pending`.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, get_args
from urllib.parse import quote

import boto3

from chatpurge.connectors import generated_copies
from chatpurge.connectors.access import Access
from chatpurge.connectors.breaker import Breaker, Fault
from chatpurge.connectors.channel import Channel, HttpConnection
from chatpurge.connectors.connections import BedrockConnection, Connection, LambdaConnection, OpenAIConnection
from chatpurge.connectors.generated_copies import HasGenerated
from chatpurge.connectors.replies import bounded_wait, json_object
from chatpurge.core.copies import Attempt, Outcome
from chatpurge.core.kinds import KINDS, Kind

# Twice the longest completion window. An older job has stopped running, so it is deleted without a request to
# cancel it first.
MAY_RUN_FOR = timedelta(hours=48)


class Deleter:
    """Thread-safe. A `deadline` is on `time.monotonic()`; give all the calls of one batch the same one.

    A fault of the provider, the network or the secret is never raised: it is a pending `Attempt`.
    """

    def __init__(self, connections: Mapping[str, Connection], session: boto3.Session) -> None:
        self._connections = dict(connections)
        self._access = Access(session)
        self._breakers = {name: Breaker() for name in connections}
        self._channels = {
            name: Channel(connection, self._access, self._breakers[name])
            for name, connection in connections.items()
            if isinstance(connection, HttpConnection)
        }

    def delete(
        self,
        connection: str,
        kind: str,
        remote_id: str,
        *,
        tracked_at: datetime,
        deadline: float,
        state: str | None = None,
    ) -> Attempt:
        if connection not in self._connections:
            return Attempt("pending", "UnknownConnection")
        stored = KINDS[self._connections[connection].provider].get(kind)
        if stored is None:
            return Attempt("pending", "UnknownKind")
        if stored.collection is None:
            return Attempt("undeletable", "NoDeleteRoute")
        if stored.named_by_path:
            remote_id = remote_id.removeprefix(f"{stored.collection}/")
        if not _fits_in_a_url(remote_id):
            return Attempt("undeletable", "UnusableId")
        path = f"{stored.collection}/{quote(remote_id, safe='')}"
        age = datetime.now(UTC) - tracked_at
        channel = self._channels[connection]
        # Only OpenAI runs code and batches in a way that leaves files beside the copy.
        may_generate = isinstance(channel.connection, OpenAIConnection) and kind in ("response", "batch")
        work = partial(_delete, channel, stored, path, age, deadline, read_first=may_generate and not state)
        attempt = self._guarded(connection, deadline, work)
        was_deleted = state == generated_copies.DELETED_UNREAD and attempt.outcome == "not_found"
        return Attempt("deleted") if was_deleted else attempt

    def notify(self, connection: str, ids: Mapping[str, str | None], *, deadline: float) -> Attempt:
        target = self._connections.get(connection)
        if not isinstance(target, LambdaConnection):
            return Attempt("pending", "UnknownConnection")

        def call() -> Attempt:
            answer = json_object(self._access.invoke(target.function, {"version": 1, **ids}, deadline))
            if answer.get("outcome") not in get_args(Outcome):
                raise Fault("Lambda:BadAnswer")
            if answer["outcome"] == "pending":
                return Attempt("pending", "StillRunning", bounded_wait(answer.get("retry_after_seconds")))
            return Attempt(answer["outcome"])

        return self._guarded(connection, deadline, call)

    def _guarded(self, connection: str, deadline: float, work: Callable[[], Attempt]) -> Attempt:
        try:
            with self._breakers[connection].guard(deadline):
                return work()
        except Fault as fault:
            return Attempt("pending", fault.code, fault.retry_after_seconds)


def _fits_in_a_url(remote_id: str) -> bool:
    # Escaping does not protect these: a proxy may decode the path, and then climb it.
    return not {"", ".", ".."} & set(remote_id.replace("\\", "/").split("/"))


def _delete(
    channel: Channel, kind: Kind, path: str, age: timedelta, deadline: float, *, read_first: bool
) -> Attempt:
    stopping, failed_cancel = False, None
    try:
        stopping = _may_be_running(channel.connection, kind, age) and _cancel(channel, kind, path, deadline)
    except Fault as fault:
        if not kind.deletable:
            raise
        # Try the delete anyway. Most jobs finished long ago, and the delete is refused if this one has not.
        failed_cancel = fault
    document = _read(channel, kind, path, deadline) if read_first else {}
    if document and (not_yet := _awaiting_generated(document, age)):
        if failed_cancel and not_yet.error:
            raise failed_cancel
        return not_yet
    if not kind.deletable:
        return Attempt("undeletable", "NoDeleteRoute")
    if kind.has_items:
        _delete_items(channel, kind, path, deadline)

    reply = channel.send("DELETE", path + kind.delete_query, kind.headers, deadline)
    if reply.says_deleted(kind):
        return generated_copies.UNREAD if document is None else Attempt("deleted")
    if reply.says_missing or reply.says_missing_or_forbidden(kind):
        return Attempt("not_found")
    if (stopping or kind.may_be_busy) and reply.status in (400, 409):
        return Attempt("pending", "StillRunning")
    if failed_cancel and reply.status in (400, 409):
        raise failed_cancel
    lifetime = kind.forbidden_means_missing_after
    if lifetime and age >= lifetime and reply.error.get("status") == "PERMISSION_DENIED":
        return Attempt("not_found")
    raise Fault("NotConfirmed" if reply.status < 300 else reply.code, reply.retry_after_seconds)


def _read(channel: Channel, kind: Kind, path: str, deadline: float) -> dict[str, Any] | None:
    """A response or a batch, or None if the key or a proxy does not allow reading it.

    That must not stop its deletion. The answer holds content, so the caller may keep only ids from it.
    """
    reply = channel.send("GET", path, kind.headers, deadline)
    if reply.refuses_key and not kind.deletable:
        # No delete follows for this kind, so the refused key would otherwise go unnoticed.
        raise Fault(reply.code)
    return reply.body if reply.status == 200 else {} if reply.says_missing else None


def _awaiting_generated(document: Mapping[str, Any], age: timedelta) -> Attempt | None:
    """Why a response or a batch may not be deleted yet: it may still generate files, or it names some."""
    if generated_copies.is_unfinished(document) and age < MAY_RUN_FOR:
        return Attempt("pending", "StillRunning")
    made = tuple(generated_copies.of_stored(document))
    return HasGenerated("pending", state=generated_copies.LISTED, copies=made) if made else None


def _may_be_running(connection: Connection, kind: Kind, age: timedelta) -> bool:
    refuses_background = isinstance(connection, BedrockConnection) and connection.endpoint == "runtime"
    return kind.cancellable and age < MAY_RUN_FOR and not refuses_background


def _cancel(channel: Channel, kind: Kind, path: str, deadline: float) -> bool:
    """Cancel a job that may still be running. Returns whether the provider accepted that.

    This comes before the delete, after which the job could no longer be cancelled. A provider refuses to
    cancel a finished job, which is harmless.
    """
    reply = channel.send("POST", path + kind.cancel_suffix, kind.headers, deadline, optional=kind.deletable)
    if reply.refuses_key and not kind.deletable:
        # No delete follows for this kind, so the refused key would otherwise go unnoticed.
        raise Fault(reply.code)
    return reply.status == 200


def _delete_items(channel: Channel, kind: Kind, path: str, deadline: float) -> None:
    """Lists from the start until nothing is left: a cursor would name an item that is gone."""
    tried: set[str] = set()
    while True:
        page = channel.send("GET", f"{path}/items?limit=100", kind.headers, deadline)
        if page.says_missing:
            return
        if page.status != 200:
            raise Fault(page.code)
        items = page.body.get("data")
        if not isinstance(items, list):
            raise Fault("NotConfirmed")
        if not items:
            return
        for item in items:
            item_id = item.get("id") if isinstance(item, dict) else None
            if not isinstance(item_id, str) or not _fits_in_a_url(item_id) or item_id in tried:
                raise Fault("ItemsRemain")
            tried.add(item_id)
            reply = channel.send("DELETE", f"{path}/items/{quote(item_id, safe='')}", kind.headers, deadline)
            if reply.status >= 300 and not reply.says_missing:
                raise Fault(reply.code)
