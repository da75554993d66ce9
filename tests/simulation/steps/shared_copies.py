"""Provider copies that several chats or folders track, and batches, which no provider lets anyone delete."""

from itertools import count

from tests.simulation.harness import Call
from tests.simulation.memory_world import CONNECTION
from tests.simulation.sharing import writes_pointer
from tests.simulation.steps.attached import AttachedApp
from tests.simulation.steps.feature import MINUTES, Feature, step
from tests.simulation.violation import require

_KINDS = ("file", "vector_store", "conversation", "container")
# Another key of the same project.
_SECOND = "openai-too"


class SharedCopies(Feature):
    EXPECTED = (
        *("copies shared", "copies shared by two accounts", "copies left to another owner"),
        *("unseen chats found by their user", "copies shared by two connections"),
    )

    def start(self):
        # The kind of each shared copy, by its id.
        self._kinds, self._numbers = {}, count()
        self._app = next((one for one in self.sim.features if isinstance(one, AttachedApp)), None)
        # By the id of a user's purge, the copy that it can find only through the user that `track` was told.
        self._to_find = {}
        # The connection through which each owner tracks its shared copies.
        self._connections = {}
        connections = self.product.settings["connections"]
        self.product.deploy(connections=connections | {_SECOND: connections[CONNECTION]})
        for _ in range(2):
            self.share_copy()
        self.start_batch()

    def _track(self, owner, remote_id, *, names_user=False):
        connection = self._connections.setdefault(owner, self.rng.choice([CONNECTION, CONNECTION, _SECOND]))
        if connection in self.model.out_of_reach or owner.has_lapsed:
            return
        is_new = remote_id not in self._kinds
        kind = self._kinds.setdefault(remote_id, self.rng.choice(_KINDS))

        def tracked(_):
            # A provider never uses an id again, so tracking one that is gone brings nothing back.
            if is_new or remote_id in self.world.provider.copies:
                self.sim.sharing.add_owner(owner, kind, remote_id, call.started, connection)
                places = {copy.place for copy in self.model.owners["provider", remote_id]}
                self.counts["copies shared by two connections"] += {CONNECTION, _SECOND} <= places

        call = Call(commits=lambda change: writes_pointer(change, remote_id), effect=tracked)
        named = {"connection": connection, "kind": kind, "remote_id": remote_id, f"{owner.kind}_id": owner.id}
        if owner.kind == "chat" and (names_user or self.rng.random() < 0.5):
            named["user"] = owner.user
        self.sim.attempt(lambda: self.world.account(owner.account).track(**named), call)

    def _pick_owner(self, *kinds):
        attached = [chat for chat in self.model.of_kind("chat") if chat.place]
        return self.mostly_living(attached) if attached and self.rng.random() < 0.3 else self.pick(*kinds)

    def observe(self, call, changes):
        for change in changes:
            row = (change.store == "ledger" and change.after) or {}
            if (row.get("kind"), row.get("state")) == ("request", "confirmed") and row["id"] in self._to_find:
                self._check_found(self._to_find.pop(row["id"]))
        return changes

    def _check_found(self, copy):
        """Once the chat or its account has a purge, the general checks see to it that the copy goes."""
        is_found = copy.chat.recorded or copy.chat.owner.may_go_from is not None
        is_left = copy.pieces and not copy.excused
        require(is_found or not is_left, f"nothing left: the purge of {copy.user} missed their {copy}")
        self.counts["unseen chats found by their user"] += copy.chat.recorded and not copy.chat.noted

    # No claim can stop a delete that is already on its way.
    @step(4, meanwhile=0)
    def share_copy(self):
        """Mostly one that is there already."""
        there = [one for one in self._kinds if one in self.world.provider.copies]
        is_new = not there or self.rng.random() < 0.3
        remote_id = f"joint{next(self._numbers)}" if is_new else self.rng.choice(there)
        for _ in range(1 + is_new):
            self._track(self._pick_owner("chat", "folder"), remote_id)

    @step(2, meanwhile=0, stalls=MINUTES, pipeline=True)
    def hold_one_owner_and_delete_both(self):
        held, other, remote_id = self._pick_owner("chat"), self.pick("chat"), f"joint{next(self._numbers)}"
        with self.sim.injecting():
            for chat in (held, other):
                self._track(chat, remote_id)
            self.sim.hold(held.account, **self.rng.choice([{"chat_id": held.id}, {"user": held.user}]))
            for chat in (held, other):
                if chat.place:
                    self.sim.purge(chat.account, things=[chat])
                else:
                    self.sim.delete(chat)
        self.sim.first_pass()

    @step(3, meanwhile=0, stalls=MINUTES, pipeline=True)
    def purge_user_of_a_chat_that_the_app_deleted(self):
        """Unless a sweep has read the chat, only `track` has said whose it was."""
        chat = self._app and self._app.app_deletes()
        if not chat:
            return
        remote_id = f"joint{next(self._numbers)}"
        with self.sim.injecting():
            self._track(chat, remote_id, names_user=True)
            if self.rng.random() < 0.5:
                self._track(self.pick("chat"), remote_id)
        self.world.advance(seconds=1)
        if not self.model.is_passed_by(chat):
            self._to_find |= {f"of-{remote_id}": copy for copy in chat.members if copy.id == remote_id}
        self.sim.purge(chat.account, user=chat.user, request_id=f"of-{remote_id}")
        self.sim.first_pass()

    @step(2)
    def start_batch(self):
        self.sim.start_batch(self.pick("chat", "chat", "chat", "folder"))
