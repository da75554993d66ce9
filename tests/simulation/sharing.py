"""Who has a say in a provider copy that several owners have tracked."""

from tests.simulation.memory_world import CONNECTION
from tests.simulation.model import Thing
from tests.simulation.violation import require


def writes_pointer(change, remote_id):
    row = (change.store == "ledger" and change.after) or {}
    return row.get("remote_id") == remote_id and row["outcome"] == "pending"


class Sharing:
    def __init__(self, harness):
        self._harness, self._model, self._counts = harness, harness.model, harness.counts

    def add_owner(self, owner, kind, remote_id, at):
        piece = ("provider", remote_id)
        others = self._model.owners.get(piece, [])
        if owner in [copy.owner for copy in others]:
            return
        self._counts["copies shared"] += bool(others)
        self._counts["copies shared by two accounts"] += any(one.account != owner.account for one in others)
        copy = Thing("copy", owner.account, remote_id, owner, at, owner.user, owner.chat, CONNECTION)
        copy.copy_kind = kind
        for one in (copy, *others):
            one.is_shared = True
        # An owner whose copy was waived has given up its claim.
        waived = [one for one in others if one.excused]
        self._harness.own(self._model.add(copy), piece)
        self._harness.world.provider.copies.add(remote_id)
        for one in waived:
            self._harness.pass_on(one, piece)

    def observe(self, call, changes):
        rows = [(one.before or {}, one.after) for one in changes if one.store == "ledger"]
        for before, after in rows:
            if after is None and before.get("outcome") == "pending":
                was_waived = any(row and row.get("outcome") == "waived" for _, row in rows)
                self._pointer_went(call, before, was_waived)

    def _pointer_went(self, call, pointer, was_waived):
        """With its pointer, an owner loses its say. So for that owner it is as if the copy were destroyed."""
        harness, piece = self._harness, ("provider", pointer.get("remote_id"))
        owners = self._model.owners.get(piece, [])
        for copy in [one for one in owners if one.is_shared and one.account == pointer["account"]]:
            if not harness.product.is_owner(copy.owner, pointer["path"]):
                continue
            if not was_waived:
                harness.guarantees.check_destruction(copy, piece, call.holds & self._model.holds)
            if len(owners) > 1:
                harness.pass_on(copy, piece)
                self._counts["copies left to another owner"] += 1
            else:
                require(was_waived or copy.excused, f"nothing left: {piece} outlived all of its owners")
                copy.excused = True
