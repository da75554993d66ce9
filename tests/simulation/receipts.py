"""What a confirmed receipt said never shrinks."""

from datetime import datetime

from tests.simulation.violation import require

# Reading every receipt after every step would be most of a run's time.
_SAMPLED = 1


class ConfirmedReceipts:
    def __init__(self, read, counts, rng):
        self._read, self._counts, self._rng = read, counts, rng
        self._said = {}
        self._to_read = {}

    def note(self, row):
        """A purge record was written."""
        subject = (row["account"], row["kind"], None if row["kind"] == "account" else row["id"])
        if row["kind"] not in ("copy", "revision", "user") and (
            row["state"] == "confirmed" or subject in self._said
        ):
            self._to_read[subject] = True

    def read_all_again(self):
        self._to_read |= dict.fromkeys(self._said, True)

    def check(self):
        sample = self._rng.sample(list(self._said), min(_SAMPLED, len(self._said)))
        for subject in self._to_read | dict.fromkeys(sample):
            now, then = self._read(*subject), self._said.get(subject)
            # An account's receipt is that of its latest offboarding.
            if then and (subject[1] != "account" or (now and now["hidden_at"] == then["hidden_at"])):
                self._counts["confirmed receipts read again"] += 1
                require(now is not None, f"a receipt shrank: that of {subject} is gone")
                losses = list(_losses(then, now))
                require(not losses, f"a receipt shrank: that of {subject} lost {losses}")
            if now and now["state"] == "confirmed":
                self._said[subject] = now
        self._to_read.clear()


def _losses(then, now):
    for said in then["remaining_copies"]:
        same = [one for one in now["remaining_copies"] if _name(one) == _name(said)]
        if not any(_is_as_late(one["lapses_at"], said["lapses_at"]) for one in same):
            yield *_name(said), said["lapses_at"], "now", [one["lapses_at"] for one in same]
    # With nothing remaining there is no last date either, and that is not the latest of all.
    if then["remaining_copies"] and not _is_as_late(now["last_copy_lapses_at"], then["last_copy_lapses_at"]):
        yield "the last date", then["last_copy_lapses_at"], "now", now["last_copy_lapses_at"]
    if now["copies_complete"]:
        yield from sorted(_copies(then) - _copies(now))


def _name(remaining):
    return remaining["holder"], remaining["what"], remaining["place"]


def _copies(receipt):
    return {(copy["connection"], copy["remote_id"]) for copy in receipt["copies"]}


def _is_as_late(end, than):
    """Having no end is the latest of all."""
    return end is None or (than is not None and datetime.fromisoformat(end) >= datetime.fromisoformat(than))
