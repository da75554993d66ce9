"""The loop by which every source destroys data: read what is left of a subject, delete that, read again.

The dangers are to delete what nobody asked for, and to call a subject gone while some of it is left. So
the loop deletes only the entries that the source has just read for that subject, and only a reading that
finds nothing ends a subject's job. An entry that is listed again after its deletion is an error. Callers must
check cooldowns and holds. The loop needs no cursor, because each read returns only what is still there.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from chatpurge.aws.bucket import MAX_DELETE, Bucket
from chatpurge.aws.clients import error_code
from chatpurge.aws.parallel import in_shared_batches
from chatpurge.core.clock import Deadline
from chatpurge.core.model import PassResult, Wait

# In place of an error code: the entry was not deleted, and is left to the next pass.
LATER = "later"


@dataclass(frozen=True)
class Deleter:
    """How one kind of entry is deleted. The entries of equal deleters share batches."""

    store: Literal["s3", "dynamodb"]
    # The count in `PassResult` that each deleted entry adds to.
    counts_as: Literal["uploads", "objects", "rows"] | None
    batch_size: int
    # Returns the error code of each entry that was not deleted.
    delete: Callable[[Sequence[Any]], Mapping[Any, str]]


def of_uploads(bucket: Bucket) -> Deleter:
    return Deleter("s3", "uploads", 1, bucket.abort)


def of_versions(bucket: Bucket) -> Deleter:
    return Deleter("s3", "objects", MAX_DELETE, bucket.delete)


# The entries that one read found, by their deleter. They may be deleted in any order.
Layer = Mapping[Deleter, Sequence[Hashable]]


@dataclass(eq=False, kw_only=True)
class Job:
    """The erasing of one subject in one pass."""

    result: PassResult = field(default_factory=PassResult)
    # Set if the subject's record says `erased`. That claim is withdrawn before anything is destroyed, so that
    # a crash cannot leave the record `erased` with its old date.
    look_only: bool = False
    layer: Layer = field(default_factory=dict)
    deleted: set[tuple[Deleter, Hashable]] = field(default_factory=set)

    @property
    def is_stopped(self) -> bool:
        return self.result.wait is not None

    def fail(self, store: str, error: Exception | str) -> None:
        code = error if isinstance(error, str) else error_code(error)
        self.result.wait = Wait("error", error=code, store=store)

    def note_left(self, layer: Layer) -> None:
        self.layer = {deleter: entries for deleter, entries in layer.items() if entries}
        for deleter, entries in self.layer.items():
            if any((deleter, entry) in self.deleted for entry in entries):
                self.fail(deleter.store, "StillThere")
                return


J = TypeVar("J", bound=Job)


def drain(
    jobs: Sequence[J],
    read: Callable[[Sequence[J]], None],
    *,
    turns: int,
    deadline: Deadline,
    threads: int,
    reading_is_slow: bool = False,
) -> list[J]:
    """Read and delete in turn, and return the jobs whose latest reading found nothing.

    `read` either notes what is left of each job, or stops it. The first turn runs even past the deadline,
    so that every pass gets somewhere. If reading is slow, the next pass reads back the last turn.
    """
    empty: list[J] = []

    def is_over(turn: int) -> bool:
        return turn == turns or (turn > 0 and deadline.passed)

    for turn in range(turns + 1):
        if not jobs or (reading_is_slow and is_over(turn)):
            break
        read(jobs)
        empty += [job for job in jobs if not job.is_stopped and not job.layer]
        jobs = [job for job in jobs if not job.is_stopped and job.layer]
        for job in jobs:
            job.result.found = True
            if job.look_only:
                job.result.wait = Wait(None)
        jobs = [job for job in jobs if not job.is_stopped]
        if not reading_is_slow and is_over(turn):
            break
        for deleter in dict.fromkeys(deleter for job in jobs for deleter in job.layer):
            unfinished = _delete(deleter, [job for job in jobs if deleter in job.layer], threads)
            jobs = [job for job in jobs if job not in unfinished]
    return empty


def _delete(deleter: Deleter, jobs: Sequence[Job], threads: int) -> set[Job]:
    """Delete the jobs' entries of one kind. Returns the jobs of which some entry was not deleted."""
    doomed = {job: job.layer[deleter] for job in jobs}
    failed = in_shared_batches(deleter.delete, doomed, size=deleter.batch_size, threads=threads)
    unfinished = set()
    for job, entries in doomed.items():
        job.deleted.update((deleter, entry) for entry in entries)
        codes = [failed[entry] for entry in entries if entry in failed]
        if count := deleter.counts_as:
            setattr(job.result, count, getattr(job.result, count) + len(entries) - len(codes))
        if codes:
            unfinished.add(job)
        if errors := [code for code in codes if code != LATER]:
            job.fail(deleter.store, errors[0])
    return unfinished
