"""The product, as the simulation drives it. The steps and the checks know none of its inner modules.

The app uses the public library, and operators the HTTP API. The rest is what the Lambda handlers call.
"""

import json
from functools import partial
from types import SimpleNamespace
from unittest import mock
from urllib.parse import quote_plus, urlencode

from botocore.exceptions import ClientError

from chatpurge import Conflict, Deployment, Gone, InvalidInput, NotFound
from chatpurge.aws.dynamo import Unprocessed, marshal
from chatpurge.aws.stores import Stores
from chatpurge.connectors.one_by_one import FunctionConnector
from chatpurge.connectors.protocol import Kept
from chatpurge.core import clock, keys
from chatpurge.core.config import Config, Policy
from chatpurge.core.copies import Attempt
from chatpurge.core.model import Hold, PurgeRecord
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.evidence.export import archive, writing
from chatpurge.evidence.export.scope import Scope
from chatpurge.ledger import coverage, history, key_claims, user_entries
from chatpurge.purge.erasing import batch, lanes
from chatpurge.purge.repair import late_uploads, scheduled_check
from chatpurge.purge.triggers import inbound_events, sweep
from chatpurge.sources.builtin import expiry, search
from chatpurge.store.messages import SPILL_BYTES

__all__ = ["DUE_INDEX", "FAILURES", "HIDDEN", "SPILL_BYTES", "Attempt", "Product", "clock"]

DUE_INDEX, HIDDEN = keys.DUE.name, keys.HIDDEN
_REFUSALS = {400: InvalidInput, 404: NotFound, 409: Conflict, 410: Gone}
_WITH_USER = "They are erased when the user or the account is."


class ServerError(Exception):
    """The API answered 500. The argument is the name that it gave."""


# How a call may end when AWS fails it.
FAILURES = (ClientError, Conflict, Unprocessed, ServerError)


class Product:
    def __init__(self, world, delete_copy):
        self._world, self._delete_copy = world, delete_copy
        # Where a feature puts its stand-in for another AWS service.
        self.clients = world.stores.clients
        self.clients.session = SimpleNamespace(client=lambda service, **_: self.clients[service])
        self.settings = world.settings.model_dump(mode="json", exclude_unset=True)
        self.deploy()

    def deploy(self, **changes):
        """New functions start with the new settings. Handles that the app has already keep the old."""
        world = self._world
        self.settings = self.settings | changes
        world.settings = settings = Settings(**self.settings)
        policy = settings.model_dump(include=set(Policy.model_fields))
        world.config = Config(
            **world.config.model_dump(exclude={"keeps_user_ids"}) | policy | settings.published_names
        )
        world.stores = Stores(world.config, self.clients, threads=1)
        world.pipeline, self._other = Pipeline(world.stores, settings), Pipeline(world.stores, settings)
        for pipeline in (world.pipeline, self._other):
            pipeline.deleter.delete = partial(self._delete, settings.connections)
        world.deployment = Deployment(world.stores)

    def count_everything_as_large(self):
        for patch in (
            mock.patch.object(expiry, "ACCOUNTS_AT_LEAST", 0),
            mock.patch.object(search, "FOLDERS_AT_ONCE", 2),
            mock.patch.object(user_entries, "PAGE", 2),
            mock.patch.object(key_claims, "MOST_IN_MAIN_ROW", 1),
        ):
            self._world._exits.enter_context(patch)

    def in_another_process(self):
        """It shares no lock and no cache with a call that is stalled."""
        return mock.patch.object(self._world, "pipeline", self._other)

    def _delete(self, connections, connection, kind, remote_id, **_):
        if connection not in connections:
            return Attempt("pending", "UnknownConnection")
        return self._delete_copy(remote_id=remote_id)

    def let_stores_keep_snapshots(self):
        """So that receipts have a store's remaining copies to lose. A function declares none by itself."""
        keeps = (
            Kept(after=("chat", "user"), what="Snapshots", bound="up_to", days=14),
            Kept(
                after=("chat",), what="Memories", bound="until_deleted", note=_WITH_USER, goes_with_user=True
            ),
        )
        self._world._exits.enter_context(mock.patch.object(FunctionConnector, "keeps", keeps))

    @staticmethod
    def is_owner(thing, path):
        ids = keys.path_ids(path)
        return ids.get(thing.subject_kind) == thing.id and (thing.subject_kind == "chat" or "chat" not in ids)

    @staticmethod
    def is_listing_of(chat, subject):
        named = (subject["account"], subject["id"], subject.get("user"))
        return named == (chat.account, chat.id, keys.user_digest(chat.account, chat.user))

    # Operators

    def api(self, method, path, **arguments):
        arguments = {name: value for name, value in arguments.items() if value is not None}
        if method == "GET":
            answer = self._world._serve(method, f"/v1/{path}?{urlencode(arguments)}", None)
        else:
            answer = self._world._serve(method, f"/v1/{path}", json.dumps(arguments))
        body, status = json.loads(answer["body"]), answer["statusCode"]
        if status in _REFUSALS:
            raise _REFUSALS[status](body["message"])
        if status != 200:
            raise ServerError(body["error"])
        return body

    def purge(self, seconds, **arguments):
        with mock.patch("chatpurge.operations.purging._HIDING_SECONDS", seconds):
            return self.api("POST", "purges", **arguments)

    def receipt(self, account, kind, subject_id):
        named = {} if kind == "account" else {f"{kind}_id": subject_id}
        try:
            return self.api("GET", "receipts", account_id=account, **named)
        except NotFound:
            return None

    def _pages(self, path, operations, seconds, **arguments):
        with mock.patch(f"chatpurge.operations.{operations}.WORK_SECONDS", seconds):
            pages = [self.api("GET", path, **arguments)]
            while cursor := pages[-1]["cursor"]:
                pages.append(self.api("GET", path, **arguments, cursor=cursor))
        return pages

    def signed_receipt(self, account, kind, subject_id, seconds):
        named = {} if kind == "account" else {f"{kind}_id": subject_id}
        parts = self._pages("signed-receipts", "signing", seconds, account_id=account, **named)
        return json.loads("".join(part["text"] for part in parts))

    def places(self, account, seconds, **subject):
        pages = self._pages("places", "looking_up", seconds, account_id=account, **subject)
        return [place for page in pages for place in page["places"]]

    def export(self, path, account, user, hold_id):
        """Of the built-in store."""
        stores = self._world.stores
        with archive.writing(path, lambda _: None) as zipped:
            scope = {"hold_id": hold_id} if hold_id else {"user_id": user}
            view = self.api("POST", "exports", account_id=account, ticket="T-1", **scope)["hold"]
            hold = view and Hold.model_validate(view | {"account": account, "placed_at": 0})
            writing.write(stores, Scope(account, user, hold and hold.chat_id, hold), {}, zipped, {})

    @staticmethod
    def confirmed_record(account, kind, subject_id, fields):
        """The item that an app would forge."""
        times = dict.fromkeys(("hidden_at", "erase_after", "erased_at", "confirmed_at"), clock.now())
        named = {"account": account, "kind": kind, "id": "0" if kind == "account" else subject_id}
        record = PurgeRecord(**named, **times, **fields, reason="purged", state="confirmed")
        return marshal(record.row() | record.key._asdict())

    # The handlers

    def receive(self, event, at):
        inbound_events.receive(self._world.pipeline, json.dumps(event), at)

    def notice_upload(self, object_key):
        """Whether the queue may drop S3's event."""
        event = {"s3": {"bucket": {"name": "files"}, "object": {"key": quote_plus(object_key)}}}
        batch = {"Records": [{"messageId": "1", "body": json.dumps({"Records": [event]})}]}
        return not late_uploads.receive_batch(self._world.stores, batch)["batchItemFailures"]

    def sweep(self, seconds):
        pipeline = self._world.pipeline
        sweep.sweep(pipeline, clock.Deadline(seconds), delegate=partial(sweep.work_on, pipeline))

    def dispatch(self, scheduled=True):
        lanes.dispatch(self._world.stores, "workflow", scheduled=scheduled)
        # Only to save time: in other worlds it has nothing to find.
        if "lanes" in self.settings:
            lanes.look_for_strays(self._world.stores)
        self._world.pipeline.terms.refresh()

    def check_a_slice(self, seconds):
        """Whether it would raise the alarm."""
        daily = self._world.settings.model_copy(update={"check_days": 1})
        return scheduled_check.run_slice(self._world.stores, daily, clock.Deadline(seconds))

    def keep_history(self, seconds):
        coverage.maintain(self._world.stores, clock.Deadline(seconds))

    def stream(self, audit_rows):
        history.keep(self._world.stores, audit_rows)

    def turn(self, state):
        """An execution's state after one call of the eraser."""
        return lanes.run_turn(self._world.pipeline, lanes.Turn.model_validate(state))[0].model_dump()

    # The eraser without its lease, as after a stall

    def drain(self, lane, seconds):
        lanes.drain(self._world.pipeline, lane, clock.Deadline(seconds))

    def erase(self, candidates):
        batch.erase_batch(self._world.pipeline, [keys.Key(*key) for key in candidates], clock.Deadline(60))
