"""Runs the product's calls under faults, and keeps the model in step with what reaches the stores.

A call that crashed may or may not have happened. So its effect enters the model at the commit that makes
it happen, or when it returns, whichever is first: a call that returns without its write is then caught.
"""

import random
from collections import Counter
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

from chatpurge import Gone
from tests.simulation.faults import CALL_FAULTS, STRIKES
from tests.simulation.guarantees import SECRET, Guarantees
from tests.simulation.memory_aws import Change
from tests.simulation.model import Model, Thing
from tests.simulation.product import DUE_INDEX, FAILURES, Attempt, Product, ServerError, clock
from tests.simulation.sharing import Sharing
from tests.simulation.time_to_live import TimeToLive
from tests.simulation.violation import Violation, require
from tests.world import Crash

__all__ = ["Call", "Change", "Harness", "piece_of"]

MAX_LAG = 60 * clock.SECOND
_MOST_CALLS = 50_000
# What the API may call a fault. Any other name is that of a bug.
_INJECTED = ("Exception", "InternalServerError", "SlowDown", "Unprocessed", "Refused")


@dataclass
class Call:
    """One call of the product, by the app, an operator or the pipeline."""

    # Whose the new rows and objects are.
    writer: Thing | None = None
    # `effect(changes)` is due at the first change of which `commits(change)` is true.
    commits: Any = lambda change: False
    effect: Any = None
    closes: str | None = None
    schedules: str | None = None
    started: int = field(default_factory=clock.now)
    holds: frozenset = frozenset()
    happened: bool = False
    returned: bool = False
    result: Any = None
    # By any fault; by one other than a stall; by a crash.
    disturbed: bool = False
    failed: bool = False
    crashed: bool = False
    # The writes of its latest transaction, and when it first sent each write that a fault then struck.
    sending: tuple = ()
    first_sent: dict = field(default_factory=dict)


class Harness:
    def __init__(self, world, seed=0):
        self.world = world
        self.rng = random.Random(seed)
        self.model = Model()
        self.counts = Counter()
        self.features = []
        # When a purge record last changed its state, or something was last destroyed.
        self.moved_at = clock.now()
        self.refused_copies = set()
        # What another process does while a call is stalled.
        self.meanwhile = None
        self.calls_made = 0
        self._calls = []
        self.model.is_mid_call = lambda: bool(self._calls)
        self._faults = []
        self._lag_ends_at = 0
        self.ttl = TimeToLive(world, self.rng, self._lapsed)
        world.intercept, world.observe = self._intercept, self.observe
        self.product = Product(world, self.service(delete_copy=self._delete_copy).delete_copy)
        self.guarantees = Guarantees(self)
        self.sharing = Sharing(self)

    def service(self, **operations):
        """A client of something outside, whose calls faults can strike."""

        def call(operation, **params):
            return self._intercept(operation, params, lambda params: operations[operation](**params))

        return SimpleNamespace(**{operation: partial(call, operation) for operation in operations})

    def _delete_copy(self, remote_id):
        if remote_id in self.refused_copies:
            return Attempt("pending", "Http403")
        return self.world.send(self.world.provider.delete_copy, {"remote_id": remote_id})

    @contextmanager
    def injecting(self, *faults):
        outer, self._faults = self._faults, [[fault, 0] for fault in faults]
        try:
            yield
        finally:
            self._faults = outer

    @property
    def sent_at(self):
        """When the very transaction that is being observed was first sent.

        A hiding carries the end of its cooldown, so a stall or a retry of the same writes cannot move that.
        """
        call = self._calls[-1]
        return max(call.first_sent.get(repr(write), clock.now()) for write in call.sending)

    def lag(self):
        if self.world.dynamodb.behind is None:
            self.world.dynamodb.lag()
            self._lag_ends_at = clock.now() + MAX_LAG

    def attempt(self, work, call=None, *, through=None, refusals=()):
        """`through()` is the thing that must be alive for the call to work."""
        call = call or Call()
        call.holds = frozenset(self.model.holds)
        self.model.expire(call.started)
        before = through and through()
        was_gone = before and before.is_gone
        self.calls_made *= bool(self._calls)
        self._calls.append(call)
        try:
            call.result = work()
        except (Crash, *refusals):
            pass
        except Gone:
            self.model.expire(clock.now())
            involved = filter(None, (before, through and through(), call.writer))
            excused = through and any(thing.may_go_from is not None for thing in involved)
            require(excused, f"nothing lost: the living {before} raised Gone")
            self.counts["writes refused"] += 1
        except FAILURES as error:
            is_bug = isinstance(error, ServerError) and not error.args[0].endswith(_INJECTED)
            require(not is_bug, f"a call failed with {error!r}")
            require(call.disturbed, f"a call failed with no fault: {error!r}")
        else:
            call.returned = True
            require(not (was_gone and through().is_gone), f"nothing comes back: {before} took a write")
            self._happen(call, [])
        finally:
            self._calls.pop()
        self.world.advance(milliseconds=1)
        return call

    def _happen(self, call, changes):
        if not call.happened and call.effect is not None:
            call.happened = True
            with self.injecting():
                call.effect(changes)

    def _intercept(self, operation, params, send):
        if clock.now() >= self._lag_ends_at:
            self.world.dynamodb.catch_up()
        if not self._calls:
            return send(params)
        self.ttl.delete_what_is_due()
        call = self._calls[-1]
        if call.crashed:
            # A dead process runs no `finally` block.
            raise Crash
        self.calls_made += 1
        require(self.calls_made < _MOST_CALLS, f"it always finishes: one step spins on {operation}")
        if params.get("IndexName") == DUE_INDEX:
            # A batch starts here.
            call.holds = frozenset(self.model.holds)
        if "IndexName" in params and self.world.dynamodb.behind is not None:
            send = self._counting_stale_answers(send)
        call.sending = params.get("TransactItems", ())
        kind = self._striking(operation)
        if kind is None:
            return send(params)
        self.counts[f"fault: {kind}"] += 1
        call.disturbed = True
        call.first_sent = dict.fromkeys(map(repr, call.sending), clock.now()) | call.first_sent
        if kind == "stalled":
            with self.injecting(), self.product.in_another_process():
                # Another process does not inherit this call's context, such as an API request's deadline.
                Context().run(self.meanwhile)
            return self._intercept(operation, params, send)
        try:
            return CALL_FAULTS[kind](operation, params, send, self.rng)
        except Crash:
            call.crashed = True
            raise
        finally:
            call.failed = True

    def _counting_stale_answers(self, send):
        def counted(params):
            store = self.world.dynamodb
            stale, behind = send(params), store.behind
            store.behind = None
            self.counts["fault: stale_index"] += stale != store.query(**params)
            store.behind = behind
            return stale

        return counted

    def _striking(self, operation):
        struck = None
        for entry in self._faults:
            fault, seen = entry
            if fault.kind == "stalled" or STRIKES[CALL_FAULTS[fault.kind]](operation):
                entry[1] += 1
                if struck is None and fault.at <= seen < fault.at + fault.times:
                    struck = fault.kind
        return struck

    def observe(self, changes):
        try:
            self._observe(changes)
        except Exception as error:
            # The product would take it for a failure of AWS, and go on.
            raise Violation(f"the simulation itself failed: {error!r}") from error

    def _observe(self, changes):
        call = self._calls[-1] if self._calls else Call()
        self.model.expire(clock.now())
        for change in changes:
            self.ttl.note(change)
        if any(map(call.commits, changes)):
            self._happen(call, changes)
        self.sharing.observe(call, changes)
        for feature in self.features:
            changes = feature.observe(call, changes)
        content = [change for change in changes if change.store not in ("ledger", "audit")]
        for change in content:
            if change.before is None:
                self._created(call, change)
            elif change.after is not None and "hidden_at" in change.after:
                recorded = [other.after for other in changes if other.store == "ledger" and other.after]
                require(
                    any(row.get("id") == change.after["id"] for row in recorded),
                    f"it always finishes: {change.key} was hidden with no record of the duty to erase it",
                )
        self._destroyed(call, [piece_of(change) for change in content if change.after is None])
        for change in changes:
            if change.store in ("ledger", "audit") and change.after is not None:
                require(SECRET not in repr(change), f"the pipeline holds content: {change}")
                if change.store == "ledger":
                    self._recorded(call, change.before or {}, change.after)

    def _created(self, call, change):
        thing = call.writer
        require(thing is not None, f"{change.key} was written with no row to own it")
        late = change.store == "files" and self.guarantees.is_late(thing)
        self.own(thing, piece_of(change), late=late)
        self.counts["late objects"] += late
        if thing.kind == "file":
            thing.content = [change.after] if change.store == "files" else []

    def own(self, thing, piece, *, late=False):
        if piece not in thing.pieces:
            self.model.owners.setdefault(piece, []).append(thing)
        thing.pieces[piece] = late

    def disown(self, piece):
        for thing in self.model.owners.pop(piece):
            del thing.pieces[piece]

    def pass_on(self, thing, piece):
        """From now on only its other owners have a say in it."""
        self.model.owners[piece].remove(thing)
        del thing.pieces[piece]
        thing.passed_on.add(piece)

    def _destroyed(self, call, pieces):
        owned = [(thing, piece) for piece in pieces for thing in self.model.owners[piece]]
        # A hold is checked first and on every owner, whichever of them the purge was about.
        for thing, piece in owned:
            self.guarantees.check_not_held(thing, piece, call.holds & self.model.holds)
        for thing, piece in owned:
            self.guarantees.check_due(thing, piece)
        for piece in pieces:
            self.guarantees.check_told_if_too_late(piece, self.model.holds - call.holds)
            self.disown(piece)
            self.moved_at = clock.now()
            self.counts[f"destroyed: {piece[0]}"] += 1
        for thing, piece in owned:
            if piece in thing.own_rows:
                self.guarantees.check_pointer_went_last(thing)

    def _lapsed(self, table, row):
        is_record = table == "ledger" and "state" in row
        self.counts[f"lapsed: {row['kind'] if is_record else table}"] += 1
        if is_record and self.guarantees.check_lapse(row):
            self.model.lapse(row["account"], row["kind"], row["id"])
        for feature in self.features if is_record else ():
            feature.record_lapsed(row)

    def _recorded(self, call, before, row):
        if row.get("closed_at") and not before.get("closed_at"):
            tenant = self.model.tenants[row["account"]]
            due_at = call.started if call.closes == row["account"] else tenant.grace_ends_at
            require(due_at is not None and due_at <= clock.now(), f"{tenant.present} was closed unasked")
            self.model.close(row["account"], due_at)
        if "state" not in row:
            return
        keeping = dict.fromkeys(("expires_at", "pinned_at"))
        if before and row | keeping == before | keeping:
            # Changing how long a record or its rows are kept makes no new claim.
            return
        if row["state"] != before.get("state"):
            self.moved_at = clock.now()
        for thing in () if before else self.model.of_kind(row["kind"]):
            if (thing.account, thing.id) == (row["account"], row["id"]) and not thing.recorded:
                # Asked for by its id in an app that is out of reach, it loses only its provider copies.
                thing.excused |= self.model.is_passed_by(thing) and not row.get("variant")
                self.model.record(thing)
        self.guarantees.check_record(row)
        for request in self.model.requests:
            if (request.account, request.id) == (row["account"], row.get("request_id")):
                request.hid.add((row["kind"], row["id"]))
        if call.failed and call.writer and (row["kind"], row["id"]) == ("file", call.writer.id):
            # The library withdraws a new file whose bytes it could not write.
            call.writer.hide(call.started)
        if row["state"] == "scheduled" and not before:
            require(call.schedules == row["account"], f"an old event scheduled {row['account']} again")
            grace = self.world.config.grace_seconds * clock.SECOND
            self.model.tenants[row["account"]].grace_ends_at = call.started + grace
        if row["state"] == "confirmed" != before.get("state"):
            self.counts[f"confirmed: {row['kind']}"] += 1
        if row.get("waiting_on") not in (None, before.get("waiting_on")):
            self.counts[f"waited on: {row['waiting_on']}"] += 1


def piece_of(change):
    return change.store, change.key[1] if change.store == "provider" else change.key
