"""A backend that keeps its chats elsewhere, and registers them and their copies over HTTP.

The model takes a registered chat for any other, so every other step and check applies to it too.
"""

from itertools import count
from unittest import mock

from chatpurge import Conflict, Gone, InvalidInput
from tests.simulation.memory_world import CONNECTION
from tests.simulation.model import ACTIVITY_STEP, DAY, Thing
from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, SECONDS, USERS, Feature, step
from tests.simulation.violation import require


class RegisteredChats(Feature):
    EXPECTED = (
        *(
            "chats registered",
            "expired chats imported",
            "imports refused",
            "repeats",
            "early copies handed over",
        ),
        *("registered chats read", "told that a chat is gone", "copies tracked over HTTP"),
    )

    def start(self):
        self._numbers = count()
        for _ in range(2):
            self.register_chat()

    def _new_chat(self, age):
        """The account, the fields of a call, the date, and a function that gives the chat's owner."""
        account = self.rng.choice(ACCOUNTS)
        folder = self.pick("folder", account=account) if self.rng.random() < 0.4 else None
        # The id of a folder whose receipt has lapsed would make a new folder.
        folder = None if folder is None or folder.is_gone else folder
        created_at = clock.now() - age(account)
        fields = {
            "chat_id": self.new_id(account, "r"),
            "user_id": self.rng.choice(USERS),
            "folder_id": folder and folder.id,
            "created_at": clock.to_datetime(created_at).isoformat(),
        }
        return account, fields, created_at, lambda: folder or self.sim.present(account)

    def _create(self, work, account, fields, created_at, owner, refusals, *, is_activity=False):
        def describe(own_id, started):
            chat = Thing("chat", account, own_id, owner(), created_at, fields["user_id"])
            if is_activity:
                chat.active_from, chat.active_until = started, clock.now() + ACTIVITY_STEP
            return chat

        fetch = lambda thing: self.world.account(account).chat(thing.id)  # noqa: E731
        return self.sim._create(work, describe, fetch, through=owner, refusals=refusals)

    def _put(self, account, **fields):
        return lambda: self.product.api("PUT", "chats", account_id=account, **fields)

    @step(4)
    def register_chat(self, new=None):
        account, fields, created_at, owner = new or self._new_chat(self.age)
        refusals = (InvalidInput,) if created_at < clock.now() - DAY else ()
        call = self._create(
            self._put(account, **fields), account, fields, created_at, owner, refusals, is_activity=True
        )
        self.counts["chats registered"] += call.returned
        return call

    @step(3)
    def register_again(self, chat=None):
        chat = chat or self.pick("chat")
        if chat is not None and not chat.has_lapsed:
            call = self.sim.attempt(
                self._put(chat.account, chat_id=chat.id, user_id=chat.user), through=lambda: chat
            )
            if call.returned:
                chat.active_from = max(chat.active_from, call.started)
                self.counts["repeats"] += 1

    @step(3, meanwhile=0, stalls=SECONDS)
    def track_before_registering(self):
        """The backend repeats a call that failed. The copy must then go with the chat, and no sooner."""
        account, fields, *_ = new = self._new_chat(lambda _: 0)
        if CONNECTION in self.model.out_of_reach or self.product.settings.get("sources"):
            return
        remote_id = f"resp_early{next(self._numbers)}"
        named = {"connection": CONNECTION, "remote_ids": [remote_id], "chat_id": fields["chat_id"]}
        named["model"] = "gpt-5"
        work = lambda: self.product.api("POST", "copies", account_id=account, **named)  # noqa: E731
        if self.sim.present(account).may_go_from is not None or not self.sim.attempt(work).returned:
            return
        call = self.register_chat(new)
        if (chat := call.writer) is not None:
            if not call.returned:
                with self.sim.injecting():
                    self.register_again(chat)
            copy = Thing("copy", account, remote_id, chat, call.started, chat.user, chat, CONNECTION)
            self.sim.own(self.model.add(copy), ("provider", remote_id))
            self.world.provider.copies.add(remote_id)
            self.counts["early copies handed over"] += 1

    @step(4)
    def import_chat(self):
        """The operator agrees to purge a chat that has expired, or does not."""
        account, fields, created_at, owner = self._new_chat(lambda _: self.rng.choice([1, 20, 40, 90]) * DAY)
        agreed = self.rng.choice([0, 1, 1])
        has_expired = created_at + self.model.tenants[account].days * DAY <= clock.now()
        chat = fields | {"active_at": fields["created_at"]}

        def work():
            answer = self.product.api(
                "POST", "imports", account_id=account, chats=[chat], expect_expiring=agreed
            )
            if answer["refused"]:
                require(answer["refused"] == {chat["chat_id"]: "folder_gone"}, f"an import gave {answer}")
                raise Gone

        # The sweep that an import asks for runs in another function, so its writes are not this chat's.
        with mock.patch("chatpurge.operations.call.Call.sweep_now"):
            call = self._create(work, account, fields, created_at, owner, () if agreed else (Conflict,))
        if has_expired and not call.disturbed:
            require(agreed or call.writer is None, f"nothing else: {call.writer} expired without a preview")
            self.counts["expired chats imported" if call.writer else "imports refused"] += 1

    @step(4)
    def ask_about_chat(self):
        """A 410 is all that stops the backend from showing a chat, so it must be neither late nor false."""
        chat = self.pick("chat")
        if chat is not None and not chat.has_lapsed:
            work = lambda: self.product.api("GET", "chats", account_id=chat.account, chat_id=chat.id)  # noqa: E731
            call = self.sim.attempt(work, through=lambda: chat)
            self.counts["registered chats read"] += call.returned
            self.counts["told that a chat is gone"] += chat.is_gone and not call.disturbed

    @step(2)
    def register_as_another_user(self):
        chat = self.pick("chat")
        if chat is not None and not chat.has_lapsed and chat.is_stored:
            named = {"account_id": chat.account, "chat_id": chat.id, "user_id": "stranger"}
            call = self.sim.attempt(
                lambda: self.product.api("PUT", "chats", **named), refusals=(Conflict, Gone)
            )
            require(not call.returned, f"nothing else: a stranger was let into {chat}")

    @step(4)
    def track_over_http(self):
        chat = self.pick("chat")
        if chat is None:
            return

        def send(remote_id, **named):
            self.product.api("POST", "copies", account_id=chat.account, remote_ids=[remote_id], **named)
            self.counts["copies tracked over HTTP"] += 1

        self.sim.track(chat, send=send)
