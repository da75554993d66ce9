"""S3 Vectors: keys that are tracked in bulk, and keys that several chats share."""

from itertools import count

from botocore.exceptions import ClientError

from tests.simulation.harness import Call, Change
from tests.simulation.model import Thing
from tests.simulation.steps.feature import Feature, step
from tests.simulation.violation import require

_NAME = "vectors"
_SHARED_KEYS = ("shared1", "shared10")


class Vectors(Feature):
    EXPECTED = ("destroyed: vector", "late vectors", "shared vectors destroyed", "shared vectors left")

    def start(self):
        self._keys, self._numbers, self._trouble = set(), count(), None
        # The model gives a piece one owner, so these are judged here. By key, each owner's copy.
        self._shared = {}
        self._waived = set()
        service = self.sim.service(get_vectors=self._get, delete_vectors=self._delete)
        self.product.clients["s3vectors"] = service
        connection = {"provider": "s3vectors", "bucket": "embeddings", "index": "chats"}
        self.product.deploy(connections=self.product.settings["connections"] | {_NAME: connection})
        for _ in range(3):
            self.put_vectors()
            self.share_vector()

    def stored(self):
        return {("vector", key) for key in self._keys}

    def _get(self, keys, **_):
        if self._trouble == "down":
            raise ClientError({"Error": {"Code": "ServiceUnavailableException"}}, "GetVectors")
        return {"vectors": [{"key": key} for key in keys if key in self._keys or key in self._shared]}

    def _delete(self, keys, **_):
        if self._trouble != "deaf":
            found = [key for key in keys if key in self._keys or key in self._shared]
            self._keys.difference_update(found)
            self.sim.observe([Change("vector", key, True, None) for key in found])
        return {}

    def observe(self, call, changes):
        for change in changes:
            row = change.after if change.store == "ledger" and change.after else {}
            if row.get("remote_id") in _SHARED_KEYS:
                self.counts["shared vectors left"] += row["outcome"] == "undeletable"
                self._waived.update([row["remote_id"]] * (row["outcome"] == "waived"))
            if change.store == "vector" and change.key in _SHARED_KEYS:
                self.counts["shared vectors destroyed"] += 1
                for copy in self._shared.pop(change.key):
                    # An owner that has let go of the key has no more say.
                    if not copy.excused:
                        self.sim.guarantees.check_destruction(copy, change.key, call.holds & self.model.holds)
            if row.get("remote_id") in self._shared and row["outcome"] in ("undeletable", "waived"):
                for copy in self._shared[row["remote_id"]]:
                    if copy.account == row["account"] and self.product.is_owner(copy.owner, row["path"]):
                        require(copy.may_go_from is not None, f"nothing else: the living {copy} lost its key")
                        copy.excused = True
        return [change for change in changes if change.key not in _SHARED_KEYS]

    def _track(self, owner, keys, effect):
        call = Call(
            commits=lambda change: change.store == "ledger" and (change.after or {}).get("remote_id") in keys
        )
        call.effect = lambda _: effect(
            Thing("copy", owner.account, key, owner, call.started, owner.user, owner.chat, _NAME)
            for key in keys
        )
        named = {"connection": _NAME, "kind": "vector", "remote_id": keys, f"{owner.kind}_id": owner.id}
        if _NAME not in self.model.out_of_reach and not owner.has_lapsed:
            self.sim.attempt(lambda: self.world.account(owner.account).track(**named), call)

    @step(4)
    def put_vectors(self):
        def stored(copies):
            for copy in copies:
                self._keys.add(copy.id)
                self.sim.own(self.model.add(copy), ("vector", copy.id))
                self.counts["late vectors"] += self.sim.guarantees.is_late(copy)

        keys = [f"vector{next(self._numbers)}" for _ in range(self.rng.randint(1, 3))]
        self._track(self.pick("chat", "chat", "folder"), keys, stored)

    # No claim can stop a delete that is already on its way.
    @step(3, meanwhile=0)
    def share_vector(self):
        key, chat = self.rng.choice(_SHARED_KEYS), self.pick("chat")
        self._track(chat, [key], lambda copies: self._shared.setdefault(key, []).extend(copies))

    @step(2)
    def index_changes(self):
        self._trouble = None if self._trouble else self.rng.choice(["down", "deaf"])

    @property
    def is_broken(self):
        return self._trouble is not None

    def recover(self):
        self._trouble = None

    def check_drained(self, owed):
        for key, copies in self._shared.items():
            is_owed = all(copy.owner in owed for copy in copies) and key not in self._waived
            require(not is_owed, f"nothing left: {key} outlived all of its owners")
