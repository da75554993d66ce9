"""Who has a say in a provider copy that several owners have tracked, or that a purge did not find."""

from tests.simulation.memory_world import CONNECTION
from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.violation import require

# The kind of the thing that holds a copy in the model while no pointer leads to it.
_NOBODY = "nobody"


def writes_pointer(change, remote_id):
    row = (change.store == "ledger" and change.after) or {}
    return row.get("remote_id") == remote_id and row["outcome"] == "pending"


def _says_not_found(row, pointer):
    same = ("account", "path", "connection", "remote_id")
    return row and row.get("outcome") == "not_found" and all(row.get(one) == pointer.get(one) for one in same)


class Sharing:
    def __init__(self, harness):
        self._harness, self._model, self._counts = harness, harness.model, harness.counts
        # The copies whose pointers went because the provider said that it did not have them, and when.
        self._not_found = {}

    def not_found(self):
        """Those of them that the provider still has."""
        return {
            one: at for one, at in self._not_found.items() if one.id in self._harness.world.provider.copies
        }

    def has_no_owner(self, remote_id):
        return all(one.kind == _NOBODY for one in self._model.owners["provider", remote_id])

    def add_owner(self, owner, kind, remote_id, at, connection=CONNECTION):
        piece = ("provider", remote_id)
        others = self._model.owners.get(piece, [])
        # Tracking it again gives the owner a new pointer, and so a new thing in the model.
        for former in [one for one in self._not_found if (one.owner, one.id) == (owner, remote_id)]:
            del self._not_found[former]
        for former in owner.members:
            former.passed_on.discard(piece)
        if owner in [copy.owner for copy in others]:
            return
        self._counts["copies shared"] += bool(others)
        self._counts["copies shared by two accounts"] += any(one.account != owner.account for one in others)
        copy = Thing("copy", owner.account, remote_id, owner, at, owner.user, owner.chat, connection)
        copy.copy_kind = kind
        for one in (copy, *others):
            one.is_shared = True
        self._claim(self._model.add(copy), piece)
        self._harness.world.provider.copies.add(remote_id)

    def _claim(self, copy, piece, *, late=False):
        given_up = list(filter(self._has_given_up, self._model.owners.get(piece, [])))
        self._harness.own(copy, piece, late=late)
        for one in given_up:
            self._harness.pass_on(one, piece)

    def _has_given_up(self, copy):
        """A waived copy loses its claim. A chat in a waived source keeps its claim."""
        return copy.kind == _NOBODY or (
            copy.excused and (self._model.is_waived(copy) or not copy.owner.excused)
        )

    def observe(self, call, changes):
        rows = [(one.before or {}, one.after) for one in changes if one.store == "ledger"]
        for before, after in rows:
            if after is None and before.get("outcome") == "pending":
                was_waived = any(row and row.get("outcome") == "waived" for _, row in rows)
                if any(_says_not_found(row, before) for _, row in rows):
                    self._missed(call, before)
                self._pointer_went(call, before, was_waived)
                self._keep_other_pointers(before)
            elif after and after.get("outcome") == "pending" and not before:
                self._pointer_came(after)

    def _is_pointer_of(self, copy, pointer):
        if (copy.kind, copy.account, copy.id) != ("copy", pointer["account"], pointer.get("remote_id")):
            return False
        return copy.owner.kind == "account" or self._harness.product.is_owner(copy.owner, pointer["path"])

    def _missed(self, call, pointer):
        """If the provider has the copy after all, its owner has no say in it until it has a pointer again."""
        harness, piece = self._harness, ("provider", pointer.get("remote_id"))
        owners = self._model.owners.get(piece, [])
        for copy in [one for one in owners if self._is_pointer_of(one, pointer)]:
            was_said = copy.id in harness.world.provider.missed
            require(was_said, f"false receipt: {copy} is called not found, which its provider never said")
            harness.guarantees.check_destruction(copy, piece, call.holds & self._model.holds)
            if len(owners) == 1:
                nobody = Thing(_NOBODY, copy.account, copy.id, None, clock.now())
                if self._has_early_pointer(copy):
                    nobody.doom(copy.may_go_from)
                harness.own(nobody, piece)
            owners.remove(copy)
            del copy.pieces[piece]
            self._not_found[copy] = clock.now()

    def _has_early_pointer(self, copy):
        """Whether the account still has the pointer that it kept until the copy's chat was created."""
        early = {"remote_id": copy.id, "for_chat": copy.owner.id, "outcome": "pending"}.items()
        return any(early <= row.items() for row in self._harness.world.rows("ledger").values())

    def _keep_other_pointers(self, gone):
        """An owner can have a pointer through each of two connections. It has a say until the last goes."""
        if any(self._is_pointer_of(one, gone) for one in self.not_found()):
            for row in self._harness.world.rows("ledger").values():
                if row.get("outcome") == "pending" and row.get("remote_id") == gone["remote_id"]:
                    self._pointer_came(row)

    def _pointer_came(self, pointer):
        for copy in [one for one in self.not_found() if self._is_pointer_of(one, pointer)]:
            piece = ("provider", copy.id)
            del self._not_found[copy]
            # From here on it is like a copy that was tracked late.
            copy.entered_at = clock.now()
            self._claim(copy, piece, late=True)
            owners = self._model.owners[piece]
            for one in owners:
                one.is_shared |= len(owners) > 1

    def _pointer_went(self, call, pointer, was_waived):
        """With its pointer, an owner loses its say. So for that owner it is as if the copy were destroyed."""
        harness, piece = self._harness, ("provider", pointer.get("remote_id"))
        owners = self._model.owners.get(piece, [])
        for copy in [one for one in owners if one.is_shared and self._is_pointer_of(one, pointer)]:
            if not was_waived:
                harness.guarantees.check_destruction(copy, piece, call.holds & self._model.holds)
            if len(owners) > 1:
                harness.pass_on(copy, piece)
                self._counts["copies left to another owner"] += 1
            else:
                require(was_waived or copy.excused, f"nothing left: {piece} outlived all of its owners")
                copy.excused = True
