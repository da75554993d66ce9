"""The chat app edits, deletes and replaces content in chats that live on."""

from contextlib import suppress

from chatpurge import Gone
from chatpurge.store import compression, messages
from tests.simulation.harness import Call, piece_of
from tests.simulation.model import Thing
from tests.simulation.product import SPILL_BYTES
from tests.simulation.steps.feature import Feature, step
from tests.simulation.violation import require


class Revisions(Feature):
    EXPECTED = ("confirmed: revision", "messages replaced", "old objects")

    def __init__(self, simulation):
        super().__init__(simulation)
        # By call: the ids that it may replace, and the text that it puts in their place.
        self._meant = {}
        # By call: the versions that its write replaced.
        self._older = {}

    def _attempt(self, chat, work, ids=(), text=None, writer=None):
        call = Call(writer or chat)
        self._meant[id(call)] = chat, ids, text
        # Another process may have deleted the message meanwhile.
        self.sim.attempt(work, call, through=lambda: writer or chat, refusals=(Gone,) if ids else ())
        del self._meant[id(call)]
        self._older.pop(id(call), None)
        return call

    @step(7)
    def change_messages(self):
        chat, ids = self.pick("chat"), []
        for _ in range(2):
            self.sim.append(chat, large=self.rng.random() < 0.4)
        with self.sim.injecting(), suppress(Gone):
            ids = [message.id for message in chat.handle.messages()]
        if not ids:
            return
        first, way = self.rng.randrange(len(ids)), self.rng.choice(["edit", "edit", "delete", "truncate"])
        if way == "edit":
            self.edit(chat, ids[first], self.sim._text() + "." * SPILL_BYTES * (self.rng.random() < 0.3))
        elif way == "delete":
            self.delete(chat, ids[first])
        else:
            self.truncate(chat, ids[first], ids[:first])

    def edit(self, chat, message_id, text):
        return self._attempt(chat, lambda: chat.handle.edit_message(message_id, text), [message_id], text)

    def delete(self, chat, message_id):
        return self._attempt(chat, lambda: chat.handle.delete_message(message_id), [message_id])

    def truncate(self, chat, message_id, earlier):
        return self._attempt(chat, lambda: chat.handle.truncate(message_id), _AllBut(earlier))

    @step(3)
    def replace_title_or_metadata(self):
        chat = self.pick("chat")
        replace = self.rng.choice([chat.handle.rename, chat.handle.set_metadata])
        self._attempt(chat, lambda: replace(self.sim._text()))

    @step(3, meanwhile=0)
    def overwrite_scratch(self):
        chat = self.pick("chat")
        with self.sim.injecting():
            file = self.sim.write_scratch(chat)
        if file is not None and file.handle is not None:
            name, data = file.handle.name, self.sim._text().encode()

            def work():
                # If the file goes meanwhile, a new one takes its name, and this step has no model for that.
                self.sim.meanwhile, meanwhile = lambda: None, self.sim.meanwhile
                try:
                    chat.handle.write_scratch(name, data)
                finally:
                    self.sim.meanwhile = meanwhile

            self._attempt(chat, work, writer=file)

    def observe(self, call, changes):
        if id(call) not in self._meant:
            return changes
        chat, ids, text = self._meant[id(call)]
        if call.writer.kind == "file" and changes[0].store == "files":
            # Of a write that was sent twice, the first version is old too.
            self._older[id(call)] = [piece for piece in call.writer.pieces if piece[0] == "files"]
        new = [one for one in changes if one.store == "ledger" and one.after.get("kind") == "revision"]
        overwritten = [one for one in changes if one.store == "chats" and _lost_content(one)]
        require(new or not overwritten, f"holds win: {overwritten} was overwritten, and not kept")
        if not new:
            return changes
        revision, kept = add_revision(self.sim, call, chat, new[0].after["id"], changes)
        for change in overwritten:
            lost = _lost_content(change)
            require(all(repr(value) in repr(kept) for value in lost), f"holds win: {lost} was not kept")
        for change in (one for one in overwritten if "role" in one.before):
            require(messages.id_of(change.before) in ids, f"nothing else: {change.key} was replaced")
            self._replace_message(chat, revision, change, text)
        if not overwritten and text is not None:
            # The edit lost to a delete, and hands over the object that it had written.
            [unused] = kept
            self._move([one for one in chat.pieces if unused.after["nonce"] in repr(one)], revision)
        if older := self._older.get(id(call)):
            # Its file's own purge may get to them first.
            versions = Thing(
                "versions", chat.account, revision.id, call.writer, call.started, chat.user, chat
            )
            self.model.add(versions).hide(call.started)
            self._move(older, versions)
        return [change for change in changes if change not in kept]

    def _replace_message(self, chat, revision, change, text):
        old = compression.unpacked(change.before).decode() if "content" in change.before else None
        if old is None:
            # A write that was sent twice has left two versions.
            pieces = [one for one in chat.pieces if one[0] == "files" and change.before["nonce"] in one[1][0]]
            old = self.world.s3.entries[pieces[0][1]].decode()
            self._move(pieces, revision)
        # A message that a restore put back is no part of what readers get.
        if self.model.owners[piece_of(change)] == [chat]:
            at = chat.content.index(old.strip('"'))
            chat.content[at : at + 1] = [] if text is None else [text]
        if text is None:
            self.sim.disown(piece_of(change))
            self.sim.own(revision, piece_of(change))
        self.counts["messages replaced"] += 1

    def _move(self, pieces, thing):
        for piece in (one for one in pieces if one in self.model.owners):
            self.sim.disown(piece)
            self.sim.own(thing, piece)
            self.counts["old objects"] += 1


def add_revision(sim, call, chat, revision_id, changes):
    """Gives it, and the changes that made its rows."""
    revision = Thing("revision", chat.account, revision_id, chat, call.started, chat.user, chat)
    sim.model.add(revision).hide(call.started)
    kept = [one for one in changes if one.store == "chats" and one.key[1].startswith("OLD#")]
    revision.own_rows = frozenset(map(piece_of, kept))
    for change in kept:
        sim.own(revision, piece_of(change))
    return revision, kept


class _AllBut:
    def __init__(self, ids):
        self._ids = ids

    def __contains__(self, message_id):
        return message_id not in self._ids


def _lost_content(change):
    if change.before is None or change.after is None:
        return []
    names = [name for name in ("title", "metadata", "content", "nonce") if change.before.get(name)]
    return [change.before[name] for name in names if change.before[name] != change.after.get(name)]
