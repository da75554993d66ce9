"""An agent framework saves, replaces and deletes keyed state in chats, and appends messages together."""

from contextlib import suppress

from chatpurge import Gone
from chatpurge.store import appending, compression
from chatpurge.store.state import State
from tests.simulation.harness import Call, piece_of
from tests.simulation.product import SPILL_BYTES
from tests.simulation.steps.feature import Feature, step
from tests.simulation.steps.revisions import add_revision
from tests.simulation.steps.stalled_writers import is_new_message
from tests.simulation.violation import require

NAME = "a name"


class KeyedState(Feature):
    EXPECTED = ("states replaced", "states deleted", "old state objects", "states read", "states read by key")

    def __init__(self, simulation):
        super().__init__(simulation)
        # By chat: its long-lived handle, and its values by row key.
        self._states, self._values = {}, {}
        # By call: whether a row may get this value in place of that one.
        self._allowed = {}

    def _state(self, chat):
        self._values.setdefault(chat, {})
        return self._states.setdefault(chat, State(self.world.stores, chat.account, chat.id, "test"))

    def _text(self):
        return self.sim._text() + "." * self.rng.choice([0, 2000, SPILL_BYTES])

    def _attempt(self, chat, work, allowed):
        call = Call(chat)
        self._allowed[id(call)] = allowed
        self.sim.attempt(work, call, through=lambda: chat)
        del self._allowed[id(call)]
        self._check(chat)
        return call

    @step(8)
    def save_state(self):
        chat = self.pick("chat")
        for _ in range(2):
            self._save(chat, self._text().encode(), merges=self.rng.random() < 0.3)

    def _save(self, chat, value, merges):
        state, ids, written = self._state(chat), self.rng.choice([["1"], ["1"], ["10"], ["1", "0"]]), []
        if self.rng.random() < 0.3:
            # Another process writes, and the long-lived handle does not hear of it.
            state = State(self.world.stores, chat.account, chat.id, "test")
        options = {
            "merge": (lambda old: old + value) if merges else None,
            "usually_new": self.rng.random() < 0.5,
        }

        def allowed(row, old, new):
            written.append(new)
            return row["ids"] == ids and new == (old + value if merges and old else value)

        call = self._attempt(chat, lambda: state.put(NAME, ids, value, **options), allowed)
        require(written or not call.returned, "nothing lost: a state was not saved")

    @step(3)
    def delete_state(self):
        chat = self.mostly_living([chat for chat in self._states if not chat.has_lapsed]) or self.pick("chat")
        state = self._state(chat)

        def work():
            state.delete([*state.entries(NAME, ["1"])])
            state.open()

        self._attempt(chat, work, lambda row, old, new: new is None and row["ids"][0] == "1")

    @step(2)
    def append_together(self):
        chat, texts = self.pick("chat"), [self._text() for _ in range(3)]
        call = Call(chat, is_new_message, lambda _: chat.content.extend(texts))
        said = [("user", text, None) for text in texts]
        self.sim.attempt(
            lambda: appending.append_all(self.world.stores, chat.handle._row, said),
            call,
            through=lambda: chat,
        )

    def _check(self, chat):
        state = self._state(chat)
        with self.sim.injecting(), suppress(Gone):
            if known := state.known_newest(NAME, self.rng.choice([1, 2])):
                newest = max(self._values[chat].items(), default=None)
                require(not chat.is_gone, f"gone for good: the newest state of {chat} can be read")
                require((known[0].row["sk"], known[1]) == newest, f"nothing lost: {chat} has a newer state")
                self.counts["states read by key"] += 1
            entries = [*state.entries_from_newest(NAME)]
            found = dict(zip((entry.row["sk"] for entry in entries), state.values(entries), strict=True))
            require(not chat.is_gone, f"gone for good: the state of {chat} can be read")
            require(found == self._values[chat], f"nothing lost: the state of {chat} is not as it was saved")
            self.counts["states read"] += 1

    def finish(self):
        for chat in (one for one in self._states if not one.has_lapsed):
            self._check(chat)

    def _versions(self, chat, row):
        """A write that was sent twice has left two."""
        return [one for one in chat.pieces if one[0] == "files" and row["nonce"] in one[1][0]]

    def observe(self, call, changes):
        if id(call) not in self._allowed:
            return changes
        chat, kept = call.writer, []
        for record in (one.after for one in changes if one.store == "ledger"):
            if record.get("kind") == "revision":
                revision, kept = add_revision(self.sim, call, chat, record["id"], changes)
        for change in (one for one in changes if one.store == "chats" and one.key[1].startswith("STATE#")):
            before, after, new = change.before, change.after, None
            old = self._values[chat].pop(change.key[1], None)
            if "deleted" not in after:
                inline = "content" in after and compression.unpacked(after)
                new = bytes(inline or self.world.s3.entries[self._versions(chat, after)[0][1]])
                self._values[chat][change.key[1]] = new
            allowed = self._allowed[id(call)](before if new is None else after, old, new)
            require(allowed, f"nothing else: {change.key} got a value that nobody gave it")
            if before is not None:
                # An empty row goes with the revision that emptied it, unless its key is used again.
                self.sim.disown(piece_of(change))
                self.sim.own(revision if new is None else chat, piece_of(change))
            if old is not None:
                copies = [(one.after["nonce"], one.after.get("content")) for one in kept]
                require((before["nonce"], before.get("content")) in copies, "holds win: a state was not kept")
                self.counts["states deleted" if new is None else "states replaced"] += 1
                for piece in self._versions(chat, before):
                    self.sim.disown(piece)
                    self.sim.own(revision, piece)
                    self.counts["old state objects"] += 1
        return [change for change in changes if change not in kept]
