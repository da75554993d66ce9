"""How many of an account's living chats are about to expire, in every source that is enforced."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.core import clock, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import BUILTIN, AccountPolicy
from chatpurge.deployment.context import Pipeline
from chatpurge.sources.protocol import Counting

logger = Logger(child=True)


@dataclass(frozen=True)
class Expiring:
    # One for each cutoff that was asked about.
    counts: list[int]
    # False if an attached app is left out, because it could not be read in time.
    complete: bool


def by_cutoffs(
    pipeline: Pipeline, policy: AccountPolicy, cutoffs: Sequence[int], deadline: Deadline
) -> Expiring:
    """The chats that are readable now, and were created at or before each cutoff."""
    present = rules.cutoff(policy, clock.now())
    counts, complete = [0] * len(cutoffs), True
    for name, source in pipeline.sources.items() if max(cutoffs) > present else ():
        found = None
        try:
            if isinstance(source, Counting):
                found = source.count_created(policy.account, present, cutoffs, deadline)
        except Exception as error:
            # An attached app that is broken must not keep anyone from changing their period.
            if name == BUILTIN:
                raise
            logger.warning("A source was not counted", extra={"source": name, "error": error_code(error)})
        if found is None:
            complete = False
        else:
            counts = list(map(sum, zip(counts, found, strict=True)))
    return Expiring(counts, complete)
