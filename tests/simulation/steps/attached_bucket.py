"""The attached app again, with a bucket alone: a chat is a prefix, and hiding takes nothing from the app."""

import json
from contextlib import nullcontext

import time_machine

from tests.simulation.guarantees import SECRET
from tests.simulation.harness import piece_of
from tests.simulation.product import HIDDEN, clock
from tests.simulation.steps.attached import ACCOUNT, BUCKET, SOURCE, AttachedApp
from tests.simulation.violation import require


class AttachedBucket(AttachedApp):
    EXPECTED = ("prefixes hidden", "prefixes erased")

    app_creates, app_writes, app_tracks = (
        AttachedApp.app_creates,
        AttachedApp.app_writes,
        AttachedApp.app_tracks,
    )
    app_deletes, app_deletes_and_asks = AttachedApp.app_deletes, AttachedApp.app_deletes_and_asks

    def _create_stores(self):
        self._first_objects = {}
        owner = self.rng.choice(
            [{"prefix": f"{ACCOUNT}/{{user}}", "account": ACCOUNT}, {"prefix": "{account}/{user}"}]
        )
        return {"preset": "strands", **owner}

    def stored(self):
        return {(BUCKET, place) for place in self.world.s3.buckets[BUCKET]}

    def observe(self, call, changes):
        if self._writing is not None:
            self._follow_the_app(changes)
            return []
        noted = [one.after.get("key") for one in changes if one.store == "ledger" and one.after]
        for chat in self._chats:
            chat.noted |= [_prefix(chat)] in noted
        for change in (one for one in changes if one.store == BUCKET):
            require(SOURCE not in self.model.out_of_reach, f"nothing else: {change} while not enforced")
            require(change.after is None, f"nothing else: {change} was written")
            self.counts["prefixes erased"] += change.key[0].endswith("session.json")
        listed = [
            one for one in changes if one.store == "chats" and one.after and one.key[0].startswith(HIDDEN)
        ]
        for subject in (json.loads(one.after["subject"]) for one in listed if "subject" in one.after):
            [chat] = [chat for chat in self._chats if chat.id == subject["id"]]
            self._hidden(chat, [piece_of(one) for one in listed if subject["variant"] in "".join(one.key)])
        require(SECRET not in repr(listed), f"the pipeline holds content: {listed}")
        return [change for change in changes if change not in listed]

    def _hidden(self, chat, listing):
        require(chat.may_go_from is not None, f"nothing lost: the living {chat} was hidden")
        if self._first_objects[chat] in chat.own_rows:
            chat.last_read_at = self.sim.sent_at
        for piece in listing:
            self.sim.own(chat, piece)
        chat.own_rows = (chat.own_rows - {self._first_objects[chat]}) | set(listing)
        chat.hide(clock.now())
        self.counts["prefixes hidden"] += 1

    def _begin(self, chat):
        # S3 keeps whole seconds.
        chat.created_at -= chat.created_at % clock.SECOND
        self._chats.append(self.model.add(chat))
        with self.sim.injecting():
            self._write(chat, f"{_prefix(chat)}session.json", at=chat.created_at)
            [self._first_objects[chat]] = chat.own_rows = frozenset(chat.pieces)
            for write in [self.put_message, self.put_object, self.sim.track][: self.rng.randint(1, 3)]:
                write(chat)

    def _write(self, chat, key, at=None):
        def put(**params):
            with time_machine.travel(clock.to_datetime(at), tick=False) if at else nullcontext():
                self.world.s3.put_object(**params)

        self._send(chat, put, Bucket=BUCKET, Key=key, Body=b"data")

    def put_root(self, chat):
        self._write(chat, f"{_prefix(chat)}session.json")

    def put_message(self, chat):
        self._write(chat, f"{_prefix(chat)}agents/agent_a/{SECRET}-{next(self._numbers)}")

    def put_object(self, chat):
        self._write(chat, f"{ACCOUNT}/{chat.user}/context/{chat.id}/scopes/agent/{SECRET}")

    def _listed(self):
        """The app leaves alone what it has asked to have erased."""
        return [
            chat for chat in self._chats if self._first_objects[chat] in chat.own_rows & chat.pieces.keys()
        ]


def _prefix(chat):
    return f"{ACCOUNT}/{chat.user}/session_{chat.id}/"
