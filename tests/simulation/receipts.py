"""What a confirmed receipt said never shrinks."""

from datetime import datetime, time, timedelta

from tests.simulation.leftovers import store_of_line
from tests.simulation.product import clock
from tests.simulation.violation import require

# Reading every receipt after every step would be most of a run's time.
_SAMPLED = 1
_RECEIPT_DAYS = 400
_GOES_WITH_USER = "when the user or the account is"


class ConfirmedReceipts:
    def __init__(self, read, model, counts, rng):
        self._read, self._model, self._counts, self._rng = read, model, counts, rng
        self._said = {}
        self._to_read = {}

    def note(self, row):
        """A purge record was written."""
        subject = (row["account"], row["kind"], None if row["kind"] == "account" else row["id"])
        if row["kind"] not in ("copy", "revision", "user") and (
            row["state"] == "confirmed" or subject in self._said
        ):
            self._to_read[subject] = True

    def note_lapse(self, row, is_last):
        """A receipt is kept until every date that it names has passed."""
        subject = (row["account"], row["kind"], row["id"])
        said, _ = self._said.pop(subject, None), self._to_read.pop(subject, None)
        now = clock.to_datetime(clock.now()).isoformat()
        for one in said["remaining_copies"] if said and is_last else ():
            has_passed = one["lapses_at"] is None or _is_as_late(now, one["lapses_at"])
            require(has_passed, f"a receipt shrank: that of {subject} lapsed before {one}")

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
                losses = list(_losses(then, now, self._emptied_since(subject, then)))
                require(not losses, f"a receipt shrank: that of {subject} lost {losses}")
            if now and now["state"] == "confirmed":
                self._said[subject] = now
        self._to_read.clear()

    def _emptied_since(self, subject, then):
        """The stores that a purge of users had not erased, and in which the model has nothing left over."""
        account, kind, _ = subject
        left = {
            one.place for one in self._model.things if one.account == account and one.excused and one.pieces
        }
        unerased = set(map(store_of_line, then["remaining_copies"])) - {None}
        return unerased - left if kind in ("account", "request") else set()


def _losses(then, now, emptied):
    # A store that is asked after all loses its line. `leftovers` requires it while the store has anything.
    for said in (line for line in then["remaining_copies"] if store_of_line(line) is None):
        if _GOES_WITH_USER in (said["note"] or "") and said["holder"].rpartition(" ")[2] in emptied:
            continue
        same = [one for one in now["remaining_copies"] if _name(one) == _name(said)]
        if not any(_is_as_late(one["lapses_at"], _at_least(then, said["lapses_at"])) for one in same):
            yield *_name(said), said["lapses_at"], "now", [one["lapses_at"] for one in same]
    # With nothing remaining there is no last date either, and that is not the latest of all.
    has_end = then["last_copy_lapses_at"] or not _has_unerased_store(then)
    is_as_late = _is_as_late(now["last_copy_lapses_at"], _at_least(then, then["last_copy_lapses_at"]))
    if then["remaining_copies"] and has_end and not is_as_late:
        yield "the last date", then["last_copy_lapses_at"], "now", now["last_copy_lapses_at"]
    # These two can outlive their members' records. After `receipt_days`, their lines speak for the copies.
    if now["copies_complete"] and not (now["kind"] in ("account", "request") and _is_over_a_year_old(then)):
        yield from sorted(_copies(then) - _copies(now))


def _at_least(receipt, end):
    """A receipt that cannot list each copy rounds dates up to midnight. A later one may be exact."""
    if end is None or receipt["copies_complete"] or (at := datetime.fromisoformat(end)).time() != time():
        return end
    return (at - timedelta(days=1)).isoformat()


def _has_unerased_store(receipt):
    is_unasked = any(one["answer"] in ("not_asked", "unproven") for one in receipt.get("stores", ()))
    return is_unasked or any(map(store_of_line, receipt["remaining_copies"]))


def _is_over_a_year_old(receipt):
    long_ago = clock.to_datetime(clock.now() - _RECEIPT_DAYS * clock.DAY)
    return any(datetime.fromisoformat(one["tracked_at"]) <= long_ago for one in receipt["copies"])


def _name(remaining):
    return remaining["holder"], remaining["what"], remaining["place"]


def _copies(receipt):
    return {(copy["connection"], copy["remote_id"]) for copy in receipt["copies"]}


def _is_as_late(end, than):
    """Having no end is the latest of all."""
    return end is None or (than is not None and datetime.fromisoformat(end) >= datetime.fromisoformat(than))
