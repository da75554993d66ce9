"""The guarantees, as checks of the stores against the model."""

from collections import defaultdict

from chatpurge import Conflict, Gone
from tests.simulation.leftovers import before_reopening, check_listed, leftovers, names_store
from tests.simulation.product import clock
from tests.simulation.receipt_cache import ReceiptCache
from tests.simulation.receipts import ConfirmedReceipts
from tests.simulation.violation import require

SECRET = "SECRET"
# Reading everything after every step would be most of a run's time. What a step changed is read, and this
# many of the rest.
_SAMPLED = 2


def left_of(things, *, late=True, copies=True):
    return [
        (thing, piece)
        for outer in things
        for thing in outer.and_members()
        for piece, is_late in thing.pieces.items()
        if (late or not is_late) and (copies or thing.kind != "copy")
        if not thing.excused and piece not in thing.unseen
    ]


class Guarantees:
    def __init__(self, harness):
        world, self.features = harness.world, harness.features
        self._receipt = ReceiptCache(world, harness.product).receipt
        self.world, self.model, self.counts = world, harness.model, harness.counts
        self.receipts = ConfirmedReceipts(self._receipt, harness.model, harness.counts, harness.rng)
        self._rng, self._last_seen, self._ttl = harness.rng, {}, harness.ttl
        # The state of each purge record, by account and then by kind and id.
        self._states = defaultdict(dict)
        self.cooldown = world.config.cooldown_seconds * clock.SECOND

    def is_late(self, thing):
        """What lands now may have missed the first pass."""
        return thing.may_go_from is not None and clock.now() >= thing.may_go_from + self.cooldown

    # At the instant of a write

    def check_destruction(self, thing, piece, holds):
        self.check_not_held(thing, piece, holds)
        self.check_due(thing, piece)

    def check_due(self, thing, piece):
        require(thing.may_go_from is not None, f"nothing else: {piece} of the living {thing} was destroyed")
        reader = thing.owner if thing.kind == "copy" else thing
        since = max(thing.may_go_from, reader.last_read_at or 0)
        require(
            clock.now() >= since + self.cooldown, f"nothing early: {piece} of {thing} went in its cooldown"
        )

    def check_not_held(self, thing, piece, holds):
        in_folder = thing.kind != "chat" and thing.owner is not None and thing.owner.kind == "folder"
        # Once a file's row is gone, nothing says from whom an upload that lands late came.
        if not (in_folder and thing.kind == "file" and not thing.is_stored and piece not in thing.own_rows):
            require(not self.model.is_held(thing, holds), f"holds win: {piece} of {thing} was destroyed")
        if in_folder and thing.doomed_at is None:
            require(not self.model.is_held(thing.owner, holds), f"holds win: {thing.owner} lost {piece}")

    def check_told_if_too_late(self, piece, holds):
        """A batch that was running when these holds were placed may finish, but their answers must say so."""
        for hold in (one for one in holds if one.id in self.model.too_late):
            if covered := list(filter(hold.covers, self.model.owners[piece])):
                purges = [one for thing in covered for one in thing.and_owners()]
                is_named = any(one.id in self.model.too_late[hold.id] for one in purges)
                require(is_named, f"holds win: {piece} of {covered} went, and {hold} was not told")
                self.counts["losses that a hold was told of"] += 1

    def check_pointer_went_last(self, thing):
        left = [one for one in left_of([thing], late=False, copies=False) if one[1] not in thing.own_rows]
        if thing.kind == "revision" and thing.chat.recorded:
            # The chat's purge finds its rows by their partition, and deletes them in any order.
            left = [one for one in left if one[1][0] != "chats"]
        require(not left, f"nothing left: the row of {thing} went before {left}")

    def check_record(self, row):
        """A purge record may claim only what is true as it is written."""
        self.receipts.note(row)
        self._states[row["account"]][row["kind"], row["id"], row.get("variant")] = row["state"]
        if row["state"] in ("erased", "confirmed") and row["kind"] in ("chat", "file", "folder"):
            named = (row["account"], row["kind"], row["id"])
            things = [t for t in self.model.things if (t.account, t.kind, t.id) == named]
            # A folder's receipt reads its members' copies afresh, so its record need not follow them.
            final = row["state"] == "confirmed" and row["kind"] != "folder"
            left = left_of(things, late=final, copies=final)
            require(not left, f"false receipt: {things} was marked {row['state']} with {left} left")

    def check_lapse(self, row):
        """TTL has deleted a purge record. Returns whether its subject has no other."""
        kept_until = row.get("confirmed_at", clock.now()) + self.world.config.receipt_days * clock.DAY
        is_over = row["state"] == "confirmed" and kept_until < clock.now() + clock.SECOND
        require(is_over, f"a receipt shrank: {row['pk']} {row['sk']} lapsed early, while {row['state']}")
        states = self._states[row["account"]]
        del states[row["kind"], row["id"], row.get("variant")]
        is_last = all(key[:2] != (row["kind"], row["id"]) for key in states)
        self.receipts.note_lapse(row, is_last)
        return is_last

    # After a step

    def check_all(self):
        self._last_seen.clear()
        self.check_changes()

    def check_changes(self):
        self._ttl.delete_what_is_due()
        self.model.expire(clock.now())
        self._check_stores()
        readable = [thing for thing in self.model.things if thing.handle is not None]
        sample = self._rng.sample(readable, min(_SAMPLED, len(readable)))
        for thing in readable:
            is_undecided = thing.may_go_from is not None and not thing.is_gone
            changed = self._has_changed(("reading", thing), thing.is_gone, len(thing.content), *thing.pieces)
            if changed or is_undecided or thing in sample:
                self._check_reading(thing)
        self._check_listings()
        self._check_receipts()
        self.receipts.check()

    def _has_changed(self, name, *facts):
        before, self._last_seen[name] = self._last_seen.get(name), facts
        return before != facts

    def _check_stores(self):
        world = self.world
        stored = {("chats", key) for key in world.dynamodb.tables["chats"]}
        stored |= {("files", key) for key in world.s3.entries}
        stored |= {("provider", remote_id) for remote_id in world.provider.copies}
        stored |= {piece for feature in self.features for piece in feature.stored()}
        require(
            stored == set(self.model.owners), f"the model lost track of {stored ^ set(self.model.owners)}"
        )

    def _check_reading(self, thing):
        try:
            if thing.kind == "chat":
                found = [message.content for message in thing.handle.messages()]
            elif thing.kind == "file":
                found = [thing.handle.read()]
            else:
                self.world.account(thing.account).folder(thing.id)
                found = []
        except Gone:
            require(thing.may_go_from is not None, f"nothing lost: the living {thing} cannot be read")
            if not thing.is_gone:
                thing.hide(clock.now())
            return
        except Conflict:
            found = []
        require(not thing.is_gone, f"gone for good: {thing} can be read")
        require(found == thing.content, f"nothing lost: {thing} does not read as it was written")
        thing.last_read_at = clock.now()

    def _check_listings(self):
        for account in self.model.tenants:
            chats = [
                chat for chat in self.model.of_kind("chat") if chat.account == account and not chat.place
            ]
            living = {chat.id for chat in chats if not chat.is_gone}
            if not self._has_changed(("listing", account), living, self.world.dynamodb.behind is None):
                continue
            listed = {chat.id for chat in self.world.account(account).chats()}
            require(listed <= living, f"gone for good: {account} lists {listed - living}")
            sure = {chat.id for chat in chats if chat.may_go_from is None}
            if self.world.dynamodb.behind is None:
                require(sure <= listed, f"nothing lost: {account} does not list {sure - listed}")

    def _check_receipt(self, receipt, things, *, whole=True, unreached=()):
        """Nothing is `confirmed` while the model holds a row, an object or a deletable copy of it.

        `unreached` are the sources that were out of reach when a request or an offboarding began.
        """
        if receipt is None or receipt["state"] not in ("erased", "confirmed"):
            return
        final = whole and receipt["state"] == "confirmed"
        left = before_reopening(receipt, left_of(things, late=final, copies=final))
        name = f"{receipt['kind']} {receipt['id']}"
        # A late write to such a source is for the chat's own purge to erase, and this receipt must say so.
        for thing, piece in [one for one in left if one[0].place in unreached and _is_late_in_app(*one)]:
            is_named = names_store(receipt, thing.place)
            require(is_named, f"false receipt: {name} leaves out the source that has {piece} of {thing}")
            left.remove((thing, piece))
        require(not left, f"false receipt: {name} is {receipt['state']} with {left} left")

    def _check_leftovers(self, subject, things, **purge):
        states = self._states[subject[0]].items()
        if subject[1] == "chat":
            states = [(key, state) for key, state in states if key[:2] == subject[1:]]
            if any(state != "confirmed" for _, state in states):
                return
        left = leftovers(self.model, things, **purge)
        # A deploy or TTL can change a receipt too.
        facts = (self.world.pipeline, clock.now() // clock.DAY, *states)
        if left and self._has_changed(("leftovers", subject, *things), left, *facts):
            receipt = self._receipt(*subject)
            if receipt is not None and receipt["state"] == "confirmed":
                check_listed(receipt, left)
                self.counts.update(f"left and listed: {piece[0]}" for _, piece in left)

    def _may_be_false(self, account, name, things, own=None):
        """Where nothing is left no receipt can be false, nor can one become so while nothing changes."""
        states = [(key, state) for key, state in self._states[account].items() if own in (None, key[:2])]
        left = left_of(things)
        worth_reading = bool(left and states) and self._has_changed(("receipt", account, name), left, states)
        self.counts["receipts checked"] += worth_reading
        return worth_reading

    def _check_receipts(self):
        for thing in self.model.of_kind("chat", "file", "folder"):
            if self._may_be_false(thing.account, thing, [thing], (thing.kind, thing.id)):
                self._check_receipt(self._receipt(thing.account, thing.kind, thing.id), [thing])
        for thing in (one for one in self.model.of_kind("chat", "twin", "folder") if one.recorded):
            subject = (thing.account, "folder" if thing.kind == "folder" else "chat", thing.id)
            if thing.kind == "twin" and self._may_be_false(thing.account, thing, [thing], subject[1:]):
                self._check_receipt(self._receipt(*subject), [thing])
            self._check_leftovers(subject, [thing], began=thing.recorded_at)
        for account, tenant in self.model.tenants.items():
            closed = [thing for thing in (*tenant.past, tenant.present) if thing.hidden][-1:]
            if tenant.grace_ends_at is None and self._may_be_false(account, account, closed):
                self._check_receipt(
                    self._receipt(account, "account", None), closed, unreached=closed[0].unreached
                )
            for last in closed if tenant.grace_ends_at is None else ():
                purge = {"began": last.doomed_at, "passed_by": last.passed_by}
                self._check_leftovers((account, "account", None), [last], **purge)
        chats = [chat for chat in self.model.of_kind("chat") if chat.user and not chat.place]
        for account, user in sorted({(chat.account, chat.user) for chat in chats}):
            theirs = [chat for chat in chats if (chat.account, chat.user) == (account, user)]
            if self._may_be_false(account, ("user", user), theirs):
                receipt = self._receipt(account, "user", user)
                # Once a chat's record has lapsed, nothing says whose its late copies are.
                is_said = receipt and "provider_copies" in receipt["stayed"]["of_unknown_user"]
                self._check_receipt(receipt, [one for one in theirs if not (is_said and one.outlived_at)])
            # While a chat is stored, the check above keeps the user's receipt from being confirmed.
            if not any(chat.is_stored for chat in theirs):
                purged = [chat for chat in theirs if chat.recorded]
                self._check_leftovers((account, "user", user), purged, began=clock.now())
        for request in self.model.requests:
            purged = [thing for thing in request.covers if thing.recorded or thing.has_lapsed]
            own = [thing for thing in purged if request.by_id or (thing.kind, thing.id) in request.hid]
            own += [thing for thing in request.left_to_it() if not thing.outlived_at]
            purge = {"began": request.at, "passed_by": request.passed_by}
            self._check_leftovers((request.account, "request", request.id), own, **purge)
            self._check_nameless(request)
            if self._may_be_false(request.account, request.id, request.covers):
                receipt = self._receipt(request.account, "request", request.id)
                # What had lost its row to another purge when the request looked is that purge's to finish.
                findable = [thing for thing in request.covers if thing.own_rows <= thing.pieces.keys()]
                self._check_receipt(receipt, findable, whole=False)
                found = [item for item in receipt["items"] if item["outcome"] != "not_found"]
                items = {(item["kind"], item["id"]) for item in found} | request.hid
                own = [t for t in request.covers if (t.kind, t.id) in items]
                self._check_receipt(receipt, [*own, *request.left_to_it()], unreached=request.unreached)

    def _check_nameless(self, request):
        stored = [chat for chat in request.nameless if chat.is_stored]
        if self._may_be_false(request.account, ("nameless", request.id), stored):
            receipt = self._receipt(request.account, "request", request.id)
            is_said = "chats" in receipt["stayed"]["of_unknown_user"] or names_store(receipt, stored[0].place)
            require(is_said, f"false receipt: {request.id} does not say that {stored} may be its user's")

    # Once the faults have stopped

    def check_drained(self, owed):
        require(not left_of(owed), f"nothing left: {left_of(owed)} stayed")
        for key, row in self.world.rows("ledger").items():
            require(row.get("state", "confirmed") == "confirmed", f"it always finishes: {key} is {row}")
        chats = [t for t in owed if t.kind == "chat" and not t.has_lapsed and (t.recorded or not t.place)]
        asked = [(chat.account, "chat", chat.id) for chat in chats]
        asked += [(request.account, "request", request.id) for request in self.model.requests]
        for subject in asked:
            receipt = self._receipt(*subject)
            is_final = receipt and receipt["state"] == "confirmed"
            require(is_final, f"it always finishes: {subject} has {receipt}")
        for copy in self.model.of_kind("copy"):
            if (
                copy.pieces
                and self.model.is_waived(copy)
                and copy.chat
                and copy.chat.recorded
                and not copy.outlived_at
            ):
                listed = self._receipt(copy.account, "chat", copy.chat.id)["copies"]
                admitted = any(one["waived_by_ticket"] for one in listed if one["connection"] == copy.place)
                require(admitted, f"false receipt: that of {copy.chat} leaves out the waived {copy}")


def _is_late_in_app(thing, piece):
    return thing.kind == "chat" and thing.place is not None and thing.recorded and thing.pieces[piece]
