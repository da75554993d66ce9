"""Signed receipts, `show` and exports, against what the model knows to be stored."""

import json
import zipfile
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from chatpurge import Conflict, NotFound
from tests.simulation.guarantees import left_of
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, SECONDS, USERS, Feature, step
from tests.simulation.violation import require

_FORGERIES = (
    {},
    {"source": "app", "variant": "other"},
    {"folder_id": "elsewhere"},
    {"created_before": 1},
    {"tracked": None},
)


class Evidence(Feature):
    EXPECTED = ("signed as erased", "forgeries refused", "shown", "exported: living", "exported: held")

    def _sign(self, account, kind, own_id):
        """The signed receipt, or None."""
        work = lambda: self.product.signed_receipt(account, kind, own_id, self.seconds())  # noqa: E731
        return self.sim.attempt(work, refusals=(Conflict, NotFound)).result

    def _chats(self, account, user=None):
        return [t for t in self.model.of_kind("chat") if t.account == account and user in (None, t.user)]

    @step(5, meanwhile=0, stalls=SECONDS)
    def sign(self):
        erased = [t for t in self.model.things if t.recorded and not t.is_stored]
        thing = self.rng.choice(erased or self.model.things)
        if thing.kind == "chat" and self.rng.random() < 0.3:
            subject = (thing.account, "user", thing.user)
            things = [chat for chat in self._chats(thing.account, thing.user) if not chat.place]
        elif thing.kind in ("chat", "file", "folder"):
            subject, things = (thing.account, thing.kind, thing.id), [thing]
        else:
            return
        # What lands while the call is stalled may have come after the reading.
        before = left_of(things)
        receipt = self._sign(*subject)
        if receipt and receipt["state"] in ("erased", "confirmed"):
            self.counts["signed as erased"] += 1
            final = receipt["state"] == "confirmed"
            left = [one for one in left_of(things, late=final, copies=final) if one in before]
            require(not left, f"false signature: {subject} is {receipt['state']} with {left} left")

    @step(3, meanwhile=0)
    def forge_and_sign(self):
        """The app's role writes `confirmed` over something that is there, and a signature is asked for."""
        stored = [t for t in self.model.of_kind("chat", "file", "folder") if t.is_stored]
        # A chat's last row is its folder's entry, which holds only ids. Only the record leads to it.
        stored = [t for t in stored if t.place or t.own_rows <= t.pieces.keys()]
        stored += [self.sim.present(t.account) for t in stored[:2] if not (t.place or t.is_gone)]
        stored = [t for t in stored if t.place not in self.model.out_of_reach]
        # A file is found through an index.
        if not stored or self.world.dynamodb.behind is not None:
            return
        thing = self.rng.choice(stored)
        if thing.kind == "account" and self.model.tenants[thing.account].past:
            return
        subject = (thing.account, thing.kind, thing.id)
        with self.sim.injecting(), self._forged(*subject, self.rng.choice(_FORGERIES)):
            receipt = self._sign(*subject)
        claims_erasure = receipt and receipt["state"] in ("erased", "confirmed")
        require(not claims_erasure, f"false signature: {thing} has {receipt}")
        self.counts["forgeries refused"] += receipt is None

    @contextmanager
    def _forged(self, account, kind, own_id, fields):
        """It is put back afterwards: the guarantees do not hold against an app that forges."""
        dynamodb, item = self.world.dynamodb, self.product.confirmed_record(account, kind, own_id, fields)
        key = {name: item[name] for name in ("pk", "sk")}
        honest = dynamodb.get_item(TableName="ledger", Key=key).get("Item")

        def write(operation, **params):
            with mock.patch.object(self.world, "observe"):
                self.world.send(operation, {"TableName": "ledger", **params})

        write(dynamodb.put_item, Item=item)
        yield
        if honest is None:
            write(dynamodb.delete_item, Key=key)
        else:
            write(dynamodb.put_item, Item=honest)

    @step(4, meanwhile=0, stalls=SECONDS)
    def show(self):
        chats = self.model.of_kind("chat")
        chat = self.rng.choice([one for one in chats if left_of([one], late=False)] or chats)
        by = self.rng.choice([{"chat_id": chat.id}, {"chat_id": chat.id}, {"user_id": chat.user}, {}])
        before, was_lagging = left_of([chat], late=False), self.world.dynamodb.behind is not None
        call = self.sim.attempt(lambda: self.product.places(chat.account, self.seconds(), **by))
        left = [one for one in left_of([chat], late=False) if one in before]
        # The app deleted it before anyone had noted whose it was.
        is_nobodys = chat.place and "user_id" in by and not (chat.is_stored or chat.noted)
        # A source that was removed before the dispatcher's first run has left no trace.
        is_nobodys = is_nobodys or self.model.is_passed_by(chat)
        if not (call.returned and left) or is_nobodys or was_lagging:
            return
        self.counts["shown"] += 1
        require(call.result, f"show {by} knows of nothing, with {left} left")
        if chat.is_stored and not chat.place and self.model.is_held(chat, call.holds) and not call.disturbed:
            ends = [place["goes_at"] for place in call.result]
            require(None in ends, f"show {by} has an end for all of the held {chat}")

    @step(3, meanwhile=0)
    def hold_delete_and_export(self):
        chat, earlier = self.pick("chat"), set(self.model.holds)
        with self.sim.injecting():
            self.sim.hold(chat.account, **self.rng.choice([{"chat_id": chat.id}, {"user": chat.user}]))
            self.sim.delete(chat)
            [hold] = self.model.holds - earlier
            self._export(hold)
            self.sim.release(hold)

    @step(3, meanwhile=0, stalls=SECONDS)
    def export(self):
        holds = sorted(hold for hold in self.model.holds if hold.account)
        self._export(self.rng.choice(holds) if holds and self.rng.random() < 0.8 else None)

    def _export(self, hold):
        account, user = (
            (hold.account, hold.user)
            if hold
            else (self.rng.choice(ACCOUNTS), self.rng.choice([None, *USERS]))
        )
        self.model.expire(clock.now())
        chats = [chat for chat in self._chats(account, user) if not chat.place]
        chats = [chat for chat in chats if hold is None or hold.covers(chat)]
        allowed = {chat.id for chat in chats if hold or not chat.is_gone}
        forbidden = {chat.id for chat in self._chats(account)} - allowed
        with TemporaryDirectory() as directory:
            path = Path(directory, "export.zip")
            work = lambda: self.product.export(path, account, user, hold and hold.id)  # noqa: E731
            call = self.sim.attempt(work, refusals=(Conflict, NotFound))
            require(call.returned == path.exists(), "an export that failed left a file that looks whole")
            if not call.returned:
                return
            with zipfile.ZipFile(path) as archive:
                files = json.loads(archive.read("manifest.json"))["files"]
        found = {one["chat_id"]: one["hidden"] for one in files if (one["path"] or "").endswith("/chat.json")}
        self.counts.update(f"exported: {'held' if hidden else 'living'}" for hidden in found.values())
        extra = found.keys() & forbidden
        require(not extra, f"gone for good: {extra} was exported")
        self.model.expire(clock.now())
        owed = {chat.id for chat in chats if chat.may_go_from is None or (hold and chat.is_stored)}
        require(owed <= found.keys(), f"the export of {account} lacks {owed - found.keys()}")
