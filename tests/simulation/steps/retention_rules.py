"""Temporary chats, and accounts that count from last activity, with writes that race an expiry or a switch.

The model takes a chat's last activity to be no earlier than the start of its last write that was stored, and
no later than five minutes after the app last changed its row.
"""

from contextlib import contextmanager

from chatpurge.core import keys
from tests.simulation.faults import Fault
from tests.simulation.harness import piece_of
from tests.simulation.model import ACTIVITY_STEP, DAY
from tests.simulation.product import clock
from tests.simulation.steps.attached import AttachedApp
from tests.simulation.steps.attached_bucket import AttachedBucket
from tests.simulation.steps.feature import ACCOUNTS, HOURS, SECONDS, USERS, Feature, step
from tests.simulation.violation import require

RULES = ("creation", "last_activity")


class RetentionRules(Feature):
    EXPECTED = (
        *("temporary chats swept on time", "idle chats swept on time", "busy chats passed over"),
        *("late writes that kept a chat", "late writes that were refused", "switches during a write"),
    )

    def start(self):
        # These apps' mappings name no date of activity, so their accounts are refused the rule.
        self._may_switch = not any(isinstance(one, AttachedApp | AttachedBucket) for one in self.sim.features)
        self.product.deploy(allow_last_activity=True)
        for chat in filter(lambda chat: chat.pieces and not chat.place, self.model.of_kind("chat")):
            chat.active_until = clock.now() + ACTIVITY_STEP
        for account in ACCOUNTS if self._may_switch else ():
            self.sim.set_period(account, self._offered_days(account), "last_activity")

    def observe(self, call, changes):
        rest, is_append = [], call.writer is not None and call.writer.kind == "chat"
        for change in changes:
            piece = piece_of(change)
            if change.store == "chats" and change.before is None and change.key[1].startswith("DUE#"):
                self._own_reminder(call, piece, changes)
                continue
            rest.append(change)
            if change.store != "chats" or change.after is None:
                continue
            if "role" in change.after and "role" not in (change.before or ()) and is_append:
                call.writer.active_from = max(call.writer.active_from, call.started)
            elif change.before is None and "active_at" in change.after:
                # Registering a chat over HTTP is activity, whatever date of creation it gives.
                call.writer.active_until = clock.now() + ACTIVITY_STEP
            elif change.before is not None and (chat := self._chat_with_row(piece)):
                self._row_changed(chat, change)
        return rest

    def _chat_with_row(self, piece):
        owners = self.model.owners.get(piece, ()) if piece[1][1].startswith("CHAT#") else ()
        return next((one for one in owners if one.kind == "chat"), None)

    def _own_reminder(self, call, piece, changes):
        """A chat's creation or a sweep writes it, in one transaction with the chat's row."""
        if call.writer is not None:
            call.writer.own_rows -= {piece}
            self.sim.own(call.writer, piece)
            return
        chats = filter(None, (self._chat_with_row(piece_of(one)) for one in changes if one.store == "chats"))
        [chat] = [one for one in chats if keys.chat_partition(one.account, one.id) == piece[1][0]]
        self.sim.own(chat, piece)
        self.counts["busy chats passed over"] += 1

    def _row_changed(self, chat, change):
        if "hidden_at" in change.after:
            if chat.idle_at is not None and not chat.hidden and chat.doomed_at is None:
                chat.doom(chat.idle_at)
        elif any(change.before.get(name) != change.after.get(name) for name in ("active_at", "written_at")):
            chat.active_until = clock.now() + ACTIVITY_STEP

    def _offered_days(self, account):
        """The account's period, unless a deploy has withdrawn it."""
        days, offered = self.model.tenants[account].days, self.world.config.retention_choices
        return days if days in offered else max(offered)

    @step(4)
    def create_temporary_chat(self):
        account = self.rng.choice(ACCOUNTS)
        folder = self.pick("folder", account=account) if self.rng.random() < 0.3 else None
        lasts = self.rng.choice([40, 600, 86400, 20 * 86400, 100 * 86400]) * clock.SECOND
        chat_id = self.new_id(account, "t")
        return self.sim.create_chat(account, chat_id, self.rng.choice(USERS), folder, lasts=lasts)

    @step(3, meanwhile=4, stalls=SECONDS)
    def switch_rule(self, account=None):
        account = account or self.rng.choice(ACCOUNTS)
        days = self.rng.choice([self._offered_days(account), *self.world.config.retention_choices])
        if self._may_switch:
            self.sim.set_period(account, days, self.rng.choice([*RULES, "last_activity"]))

    def _living_chat(self, counted_from=None):
        """Months pass in these steps, so they make a chat if all have expired."""
        if self._may_switch and not self._living_chats(counted_from):
            account = self.rng.choice(ACCOUNTS)
            self.sim.set_period(account, self._offered_days(account), counted_from)
            self.sim.create_chat(account, self.new_id(account, "t"), USERS[0])
        return self.rng.choice(self._living_chats(counted_from) or [None])

    def _living_chats(self, counted_from):
        return [
            chat
            for chat in self.model.of_kind("chat")
            if chat.handle and not chat.place and chat.may_go_from is None
            if counted_from in (None, self.model.tenants[chat.account].counted_from)
        ]

    def _idle_from(self, chat):
        return max(chat.created_at, chat.active_from) + self.model.tenants[chat.account].days * DAY

    @contextmanager
    def _stalling(self, at, meanwhile):
        self.sim.meanwhile, usual = meanwhile, self.sim.meanwhile
        try:
            with self.sim.injecting(Fault("stalled", at)):
                yield
        finally:
            self.sim.meanwhile = usual

    @step(10, meanwhile=0)
    def write_at_the_last_moment(self):
        """The write is checked in time, and lands after the expiry, a reader, a sweep or a switch."""
        sim, chat = self.sim, self._living_chat("last_activity")
        if chat is None:
            return
        sim.go_to(self._idle_from(chat) - clock.SECOND)
        others = [sim.guarantees.check_all, sim.sweep, lambda: self.switch_rule(chat.account)]
        stalled, said = [], len(chat.content)

        def meanwhile():
            stalled.append(True)
            self.world.advance(seconds=self.rng.choice([2, 302]))
            for other in self.rng.sample(others, self.rng.randrange(3)):
                other()

        with self._stalling(self.rng.choice([0, 1, 1, 2]), meanwhile):
            sim.append(chat)
        if stalled:
            self.counts[
                f"late writes that {'kept a chat' if len(chat.content) > said else 'were refused'}"
            ] += 1

    @step(4, meanwhile=0)
    def write_across_a_switch(self):
        if (chat := self._living_chat()) is None or not self._may_switch:
            return

        def meanwhile():
            self.counts["switches during a write"] += 1
            self.switch_rule(chat.account)
            self.rng.choice([self.sim.guarantees.check_all, self.sim.sweep, lambda: None])()

        with self._stalling(self.rng.randrange(3), meanwhile):
            self.sim.append(chat)

    @step(6, meanwhile=0, lasts=HOURS, pipeline=True)
    def keep_a_chat_busy(self):
        """It outlives its period, and goes with the first sweep after it was left idle."""
        if (chat := self._living_chat("last_activity")) is None:
            return
        for _ in range(self.rng.randint(1, 2)):
            self.sim.go_to(self._idle_from(chat) - DAY)
            self.sim.append(chat)
            self.world.advance(days=2)
            self.sim.sweep()
        if self.rng.random() < 0.5:
            self.sim.go_to(self._idle_from(chat) + ACTIVITY_STEP)
            self._require_swept(chat, "idle chats swept on time")

    @step(2, meanwhile=0, lasts=HOURS, pipeline=True)
    def outwait_a_temporary_chat(self):
        account = self.rng.choice(ACCOUNTS)
        self.sim.sweep()
        self.sim.lag()
        chat = self.sim.create_chat(account, self.new_id(account, "t"), USERS[0], lasts=clock.HOUR // 4)
        self.sim.sweep()
        if chat is not None:
            self._require_swept(chat, "temporary chats swept on time")

    def _require_swept(self, chat, event):
        # Past any lease that a crash has left.
        self.world.advance(minutes=16)
        self.model.expire(clock.now())
        is_due = chat.hidden and not chat.owner.is_gone and not chat.has_lapsed
        with self.sim.injecting():
            # The first may only finish a round that was left open.
            self.sim.sweep()
            self.sim.sweep()
        if is_due:
            require(chat.recorded or chat.has_lapsed, f"it always finishes: {chat} is not swept")
            self.counts[event] += 1
