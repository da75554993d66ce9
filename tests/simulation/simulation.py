"""All that the app, operators, the account system and the pipeline can do, and what each means."""

from contextlib import suppress
from datetime import timedelta
from itertools import count

from chatpurge import Conflict, Gone, InvalidInput
from tests.simulation.guarantees import SECRET
from tests.simulation.harness import Call, Harness, piece_of
from tests.simulation.memory_world import CONNECTION
from tests.simulation.model import CHATS, Hold, Request, Thing
from tests.simulation.product import SPILL_BYTES, clock
from tests.simulation.violation import require

_TICKET = "T-1"


def _is_new_row(change):
    """A vacant row is no message yet, and the message that fills it is a new one."""
    if change.store != "chats" or change.after is None or "vacant" in change.after:
        return False
    return change.before is None or "vacant" in change.before


def _ledger_row(**fields):
    return lambda change: change.store == "ledger" and fields.items() <= (change.after or {}).items()


def _audits(action):
    """The audit row is written with the decision. Other writes can come first, such as that of a secret."""
    return lambda change: change.store == "audit" and (change.after or {}).get("action") == action


class Simulation(Harness):
    def __init__(self, world, seed=0):
        super().__init__(world, seed)
        self._numbers = count()
        self._overdue_checked_at = 0
        # Upload URLs and sandbox credentials: the thing, where it may write, and until when.
        self.grants = []

    def _text(self):
        return f"{SECRET}-{next(self._numbers)}"

    def present(self, account):
        return self.model.tenants[account].present

    # The app

    def create_account(self, account, days):
        self.world.deployment.create_account(account, days)
        self.model.open_account(account, days, clock.now())

    def _create(self, work, describe, fetch, *, through, refusals=()):
        """The thing is born at the commit of its row, and gets the handle that a reader would."""
        call = Call(commits=_is_new_row)

        def born(changes):
            rows = list(filter(_is_new_row, changes))
            require(rows, "nothing lost: a call returned and created nothing")
            thing = describe(rows[0].after["id"], call.started)
            for other in self.model.of_kind(thing.kind):
                if (other.account, other.id) == (thing.account, thing.id):
                    require(other.has_lapsed, f"gone for good: {thing} is back")
                    self.model.replace(other)
            closed = [one for one in thing.owner.and_owners() if one.kind != "chat" and one.hidden]
            require(not closed, f"nothing comes back: {thing} was created in {closed}")
            thing.own_rows = frozenset(map(piece_of, rows))
            call.writer = self.model.add(thing)
            with suppress(Gone):
                thing.handle = fetch(thing)

        call.effect = born
        return self.attempt(work, call, through=through, refusals=refusals)

    def _id_is_used(self, account, kind, own_id):
        return any((thing.account, thing.id) == (account, own_id) for thing in self.model.of_kind(kind))

    def create_folder(self, account, folder_id):
        handle = self.world.account(account)
        return self._create(
            lambda: handle.create_folder(self._text(), folder_id, {"prompt": self._text()}),
            lambda own_id, now: Thing("folder", account, own_id, self.present(account), now),
            lambda thing: handle.folder(thing.id),
            through=lambda: self.present(account),
            refusals=(Gone, Conflict) if self._id_is_used(account, "folder", folder_id) else (),
        ).writer

    def create_chat(self, account, chat_id, user, folder=None, age=0, lasts=None):
        """`lasts` is the life of a temporary chat, in milliseconds."""
        handle, created_at = self.world.account(account), clock.now() - age
        life = {"expires_in": timedelta(milliseconds=lasts)} if lasts else {}
        ends_at = lasts and created_at + lasts
        return self._create(
            lambda: handle.create_chat(
                user, self._text(), chat_id, folder and folder.id, clock.to_datetime(created_at), **life
            ),
            lambda own_id, _: Thing(
                "chat", account, own_id, folder or self.present(account), created_at, user, ends_at=ends_at
            ),
            lambda thing: handle.chat(thing.id),
            through=lambda: folder or self.present(account),
            refusals=((Gone, Conflict) if self._id_is_used(account, "chat", chat_id) else ())
            + ((InvalidInput,) if age or lasts else ()),
        ).writer

    def append(self, chat, *, large=False):
        text = self._text() + "." * SPILL_BYTES * large
        call = Call(chat, _is_new_row, lambda _: chat.content.append(text))
        self.attempt(
            lambda: chat.handle.append("user", text, f"m{next(self._numbers)}"), call, through=lambda: chat
        )

    def _create_file(self, work, origin, owner, user):
        chat = origin if origin.kind == "chat" else None
        return self._create(
            work,
            lambda own_id, now: Thing("file", owner.account, own_id, owner, now, user, chat),
            lambda thing: next((file for file in owner.handle.files() if file.id == thing.id), None),
            through=lambda: owner if owner.may_go_from is not None and not origin.is_gone else origin,
        )

    @staticmethod
    def _keeper(origin):
        return origin.owner if origin.kind == "chat" and origin.owner.kind == "folder" else origin

    def attach(self, origin, user=None):
        named = {} if origin.kind == "chat" else {"user": user}
        work = lambda: origin.handle.attach(self._text(), self._text().encode(), **named)  # noqa: E731
        return self._create_file(work, origin, self._keeper(origin), origin.user or user).writer

    def write_scratch(self, chat):
        work = lambda: chat.handle.write_scratch(self._text(), self._text().encode())  # noqa: E731
        return self._create_file(work, chat, chat, chat.user).writer

    def export(self, chat, folder):
        return self._create_file(
            lambda: chat.handle.export(to_folder=folder.id), chat, folder, chat.user
        ).writer

    def issue_upload_url(self, chat):
        work = lambda: chat.handle.upload(self._text(), max_bytes=100)  # noqa: E731
        call = self._create_file(work, chat, self._keeper(chat), chat.user)
        if call.returned:
            self._grant(call.writer, call.result.fields["key"])
        return call.writer

    def issue_sandbox_access(self, chat):
        call = self.attempt(chat.handle.scratch_access, through=lambda: chat)
        if call.returned:
            self._grant(chat, call.result.uri.split("/", 3)[3] + self._text())

    def _grant(self, thing, key):
        self.grants.append((thing, key, clock.now() + self.world.config.upload_seconds * clock.SECOND))

    def use_grant(self, grant, operation="put_object"):
        """A browser or a sandbox writes straight to the bucket, whatever has become of the owner."""
        thing, key, _ = grant
        params = {"Bucket": "files", "Key": key} | ({"Body": b"late"} if operation == "put_object" else {})
        with self.injecting():
            self.attempt(lambda: self.world.send(getattr(self.world.s3, operation), params), Call(thing))

    def delete(self, thing):
        if thing.has_lapsed:
            return None
        call = Call(commits=_ledger_row(account=thing.account, kind=thing.kind, id=thing.id, state="hidden"))
        call.effect = lambda _: thing.hide(call.started)
        return self.attempt(lambda: thing.handle.delete("someone"), call)

    def start_batch(self, owner):
        """No provider deletes a batch, so it stays for good, and each receipt that covers it must say so."""
        return self.track(owner, f"batch_{next(self._numbers)}", "batch")

    def track(self, owner, remote_id=None, kind="response", send=None, connection=CONNECTION):
        """`send` stands in for the library's call."""
        if connection in self.model.out_of_reach or owner.has_lapsed:
            return None
        remote_id = remote_id or f"resp_{next(self._numbers)}"
        call, was_closed = Call(commits=_ledger_row(remote_id=remote_id)), self.present(owner.account).hidden

        def tracked(_):
            if remote_id in self.world.provider.copies:
                return
            parent = self.present(owner.account) if owner.kind == "account" else owner
            copy = Thing(
                "copy", owner.account, remote_id, parent, call.started, owner.user, owner.chat, connection
            )
            self.own(self.model.add(copy), ("provider", remote_id))
            self.world.provider.copies.add(remote_id)
            copy.copy_kind = kind
            copy.excused |= kind == "batch"
            self.counts["late copies"] += self.guarantees.is_late(copy)
            if was_closed and owner.kind == "account":
                copy.doom(call.started)

        call.effect = tracked
        named = {} if owner.kind == "account" else {f"{owner.subject_kind}_id": owner.id}
        send = send or self.world.account(owner.account).track
        named |= {"connection": connection, "kind": kind, "remote_id": remote_id, "model": "gpt-5"}
        return self.attempt(lambda: send(**named), call)

    def set_period(self, account, days, counted_from=None):
        call, handle = Call(commits=_ledger_row(account=account, days=days)), self.world.account(account)
        call.effect = lambda _: self.model.set_period(account, days, clock.now(), counted_from)
        work = lambda: handle.set_retention(days, actor="admin", counted_from=counted_from)  # noqa: E731
        return self.attempt(work, call, through=lambda: self.present(account))

    # Operators and the account system

    def operate(self, method, path, account=None, call=None, refusals=(), **arguments):
        arguments = {"account_id": account, "ticket": _TICKET} | arguments
        return self.attempt(lambda: self.product.api(method, path, **arguments), call, refusals=refusals)

    def purge(
        self,
        account,
        *,
        things=(),
        user=None,
        before=None,
        with_files=False,
        seconds=60,
        request_id=None,
        refusals=(),
    ):
        """`things` are some chats, or one file, or one folder."""
        request_id = request_id or f"req-{next(self._numbers)}"
        if things and things[0].kind == "chat":
            selection = {"chat_ids": [*(chat.id for chat in things), "nobody"]}
        elif things:
            selection = {f"{things[0].kind}_id": things[0].id}
        else:
            selection = {"user_id": user, "created_before": before and clock.to_datetime(before).isoformat()}
        selection |= {"with_files": with_files, "request_id": request_id}
        surely = _selector(things, user, before or clock.now() + 1, with_files)
        call, request = self._request(
            lambda: self.product.purge(seconds, account_id=account, ticket=_TICKET, **selection),
            account,
            surely,
            # Without a date, the request's own time is some instant of the call.
            possibly=lambda: _selector(things, user, before or clock.now() + 1, with_files),
            by_id=bool(things),
            by_user=user is not None,
            refusals=refusals,
        )
        if request and call.returned and call.result["all_hidden"]:
            for thing in request.covers:
                # Files are found through an index.
                if thing.kind != "file" or not (call.disturbed or self.world.dynamodb.behind):
                    thing.hide(call.started)
        return call

    def _request(self, work, account, selects, *, possibly=None, by_id=False, by_user=False, refusals=()):
        call, made = Call(commits=_ledger_row(account=account, kind="request", state="hidden")), []

        def recorded(changes):
            for change in filter(call.commits, changes):
                if change.before is None:
                    request = Request(
                        account,
                        change.after["id"],
                        call.started,
                        possibly() if possibly else selects,
                        by_id=by_id,
                        by_user=by_user,
                    )
                    made.append(self.model.submit(request, selects))

        call.effect = recorded
        self.attempt(work, call, refusals=refusals)
        return call, made[0] if made else None

    def _event(self, name, at, **detail):
        event = {"source": "account-system", "detail-type": name, "detail": detail}
        return lambda: self.product.receive(event | {"time": clock.to_datetime(at).isoformat()}, at)

    def user_event(self, account, user, at=None):
        at = at or clock.now()
        # The time decides the form, so that a repeated event is the same event.
        form = at // clock.SECOND % 4
        detail = {"account_ids": [account, account]} if form % 2 else {"account_id": account}
        detail |= {"with_files": True, "ticket": _TICKET} if form > 1 else {}
        event = self._event("User Offboarded", at, user_id=user, **detail)
        return self._request(event, account, _selector((), user, at + 1, form > 1), by_user=True)[0]

    def account_event(self, account, at=None):
        tenant, at = self.model.tenants[account], at or clock.now()
        is_new = at not in tenant.events
        event = self._event("Account Offboarded", at, account_id=account, ticket=f"BILL-{at % 3}")
        call = self.attempt(event, Call(schedules=account if is_new else None))
        if call.returned and is_new:
            tenant.events.append(at)
            taken = tenant.grace_ends_at is not None or tenant.present.hidden
            require(taken or call.disturbed, f"it always finishes: the event for {account} was dropped")
        return call

    def offboard(self, account):
        call = self.operate("POST", "offboardings", account, Call(closes=account))
        if call.returned and not call.disturbed:
            self.present(account).hide(call.started)
        return call

    def cancel(self, account):
        tenant = self.model.tenants[account]

        def cancelled(_):
            require(not tenant.present.hidden, f"{tenant.present} was closed, and the cancellation succeeded")
            tenant.grace_ends_at = None
            self.counts["cancellations"] += 1

        call = Call(commits=_audits("Account Cancelled"), effect=cancelled)
        refusals = (Conflict,) if tenant.grace_ends_at is None else ()
        self.operate("POST", "offboardings/cancel", account, call, refusals)

    def reopen(self, account):
        def reopened(_):
            require(self.present(account).hidden, f"{account} was reopened while it was open")
            self.model.open_account(account, None, clock.now())
            self.counts["reopenings"] += 1

        call = Call(commits=_audits("Account Reopened"), effect=reopened)
        self.operate("POST", "reopenings", account, call, (Conflict,))

    def hold(self, account, chat_id=None, user=None):
        call = Call(commits=_ledger_row(account=account, ticket=_TICKET))
        call.effect = lambda changes: self.model.holds.add(
            Hold(next(filter(call.commits, changes)).after["id"], account, chat_id, user)
        )
        self.operate("POST", "holds", account, call, chat_id=chat_id, user_id=user)
        if call.returned and (too_late := call.result.get("too_late")) and too_late["complete"]:
            named = {account if one["kind"] == "account" else one["id"] for one in too_late["subjects"]}
            self.model.too_late[call.result["id"]] = named

    def pause(self):
        call = Call(commits=_ledger_row(sk="PAUSE"))
        call.effect = lambda _: self.model.holds.add(Hold("pause"))
        self.operate("PUT", "pause", call=call, paused=True)

    def release(self, hold):
        def lifted(changes):
            # Where nothing was left to delete, somebody else released it, and may have paused again since.
            if changes:
                self.model.holds.discard(hold)

        call = Call(commits=lambda change: change.store == "ledger" and change.after is None, effect=lifted)
        if hold.account is None:
            self.operate("PUT", "pause", call=call, paused=False)
        else:
            self.operate("POST", "holds/release", call=call, refusals=(Gone,), id=hold.id)

    def retry(self):
        self.operate("POST", "retries", ticket=None)

    # The pipeline

    def sweep(self, seconds=60):
        return self.attempt(lambda: self.product.sweep(seconds))

    def check_on_schedule(self):
        """A whole round of the scheduled check, which is daily here. A slice that fails is run again."""
        for days in (0, 1):
            # The first slice may only finish a round that has read past what is to be found.
            self.world.advance(days=days)
            if self.attempt(lambda: self.product.check_a_slice(60)).disturbed:
                with self.injecting():
                    self.attempt(lambda: self.product.check_a_slice(60))

    def _queued(self):
        """The test's own look at the ledger, which spares it polling lanes that have no work."""
        return [
            (int(item["due_at"]["N"]), item["lane"]["S"])
            for item in dict.values(self.world.dynamodb.tables["ledger"])
            if "lane" in item and "state" in item
        ]

    def next_due(self):
        return min((due_at for due_at, _ in self._queued()), default=None)

    def erase(self, seconds=60, until=lambda: False):
        """One turn of each lane that has work."""
        due = sorted({lane for due_at, lane in self._queued() if due_at <= clock.now()})
        for lane in self.rng.sample(due, len(due)):
            self.attempt(lambda lane=lane: self.product.drain(lane, seconds))
            if until():
                return

    def erase_stale_candidates(self):
        """An index that is far behind proposes every record, due or not."""
        stored = self.world.dynamodb.tables["ledger"]
        candidates = [key for key, item in stored.items() if "state" in item]
        self.attempt(lambda: self.product.erase(candidates))

    def run_for(self, seconds):
        end = clock.now() + seconds * clock.SECOND
        for _ in range(2000):
            self.erase()
            if clock.now() >= end:
                return
            # An index that lags is not helped by asking again at once.
            least = 10 * clock.SECOND if self.world.dynamodb.behind else 1
            self.world.advance(milliseconds=max(least, min(self.next_due() or end, end) - clock.now()))
        require(False, f"it always finishes: {self._queued()} stays due")

    def first_pass(self):
        self.run_for(self.world.config.cooldown_seconds + 30)

    def go_to(self, instant):
        """A reopened purge's outcomes outlast a stopped eraser by only 30 days, so it never stops so long."""
        is_long_stop = instant > max((self.next_due() or instant) + 25 * clock.DAY, clock.now() + clock.DAY)
        if is_long_stop and self.ttl.deletes_an_outcome_by(instant):
            with self.injecting():
                self.run_for(2 * 4300)
        self.world.advance(milliseconds=max(0, instant - clock.now()))

    def open_records(self):
        rows = self.world.rows("ledger").values()
        fields = ("account", "kind", "id", "state", "waiting_on", "error")
        return [tuple(map(row.get, fields)) for row in rows if row.get("state") in ("hidden", "erased")]

    def check_what_is_stuck_is_overdue(self):
        """For a time with no faults. Nothing waits for longer than a second pass, unless it is stuck."""
        config = self.world.config
        quiet = (config.second_pass_seconds + config.overdue_seconds + 600) * clock.SECOND
        if clock.now() < max(self.moved_at + quiet, self._overdue_checked_at + clock.HOUR):
            return
        self._overdue_checked_at = clock.now()
        # The wake-up after a release may have been lost, and time under a hold is not lateness.
        if stuck := [record for record in self.open_records() if record[4] not in ("hold", "pause")]:
            self.counts["overdue checked"] += 1
            overdue = self.product.api("GET", "status")["overdue"]
            require(overdue, f"it always finishes: {stuck} do not move, and nothing is overdue")


def _selector(things, user, before, with_files):
    def selects_chat(chat):
        return chat in things if things else user in (None, chat.user) and chat.created_at < before

    def selects(thing):
        if thing in things or (thing.kind in CHATS and selects_chat(thing)):
            return True
        if not (with_files and thing.kind == "file" and thing.owner.kind == "folder"):
            return False
        if thing.chat is not None:
            return selects_chat(thing.chat) or thing.chat.owner in things
        return user is not None and thing.user == user and thing.created_at < before

    return selects
