"""How many of an account's readable chats a cutoff would expire, in every source in `enforce` mode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aws_lambda_powertools import Logger
from boto3.dynamodb.conditions import Attr

from chatpurge.aws.clients import error_code
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys, paging, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import BUILTIN, AccountPolicy, Selection
from chatpurge.deployment.context import Pipeline
from chatpurge.sources.protocol import Counting

logger = Logger(child=True)


@dataclass(frozen=True)
class Expiring:
    # One count for each cutoff that was asked about.
    counts: list[int]
    # How many of each count are chats of attached apps, which stay readable until a sweep hides them.
    in_apps: list[int]
    # False if an attached app is left out, because it could not be read in time.
    complete: bool


def by_cutoffs(
    pipeline: Pipeline, policy: AccountPolicy, cutoffs: Sequence[int], deadline: Deadline
) -> Expiring:
    """Counts the chats that are readable now, and were created at or before each cutoff."""
    present = rules.cutoff(policy, clock.now())
    own, in_apps, complete = [0] * len(cutoffs), [0] * len(cutoffs), True
    if max(cutoffs) <= present:
        return Expiring(own, in_apps, complete)
    for name, source in pipeline.sources.items():
        found = None
        # The library refuses an expired chat at once. An attached app shows it until the sweep hides it.
        after = present if name == BUILTIN else 0
        try:
            if isinstance(source, Counting):
                found = source.count_created(policy.account, after, cutoffs, deadline)
        except Exception as error:
            # An attached app that is broken must not keep anyone from changing their period.
            if name == BUILTIN:
                raise
            logger.warning("A source was not counted", extra={"source": name, "error": error_code(error)})
        if found is None:
            complete = False
        elif name == BUILTIN:
            own = found
        else:
            in_apps = list(map(sum, zip(in_apps, found, strict=True)))
    gone = list(_created_in_deleted_folders(pipeline, policy.account, deadline)) if any(own) else []
    counts = [
        max(0, number - sum(present < created_at <= cutoff for created_at in gone)) + attached
        for cutoff, number, attached in zip(cutoffs, own, in_apps, strict=True)
    ]
    return Expiring(counts, in_apps, complete)


def _created_in_deleted_folders(pipeline: Pipeline, account: str, deadline: Deadline) -> Iterator[int]:
    """The creation times of chats that went with their folder, and that the eraser has not marked yet.

    Nobody can read these chats, but the index by age still counts them. If time runs out, some of them stay
    in the count, which is then too high and never too low.
    """
    folders = in_partition(keys.record(account, "folder", "-").pk, "folder#")
    for folder in pipeline.stores.ledger.rows(folders, where=Attr("state").eq("hidden")):
        if folder.get("progress", {}).get("phase") == "counting":
            continue
        found = pipeline.search(account, Selection(in_folder=folder["id"]), None)
        for target in (target for page in paging.in_time(found, deadline) for target in page.targets):
            if target.subject.kind == "chat" and target.writes:
                yield target.subject.created_at or 0
        if deadline.passed:
            return
