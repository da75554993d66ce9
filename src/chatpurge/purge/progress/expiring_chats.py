"""How many of an account's readable chats a cutoff would expire, in every source in `enforce` mode."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.core import rules
from chatpurge.core.clock import Deadline
from chatpurge.core.model import BUILTIN, AccountPolicy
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
    pipeline: Pipeline, policy: AccountPolicy, now: int, cutoffs: Sequence[rules.Cutoffs], deadline: Deadline
) -> Expiring:
    """Counts the chats that are readable now, and that each of the cutoffs would expire."""
    present = rules.cutoffs(policy, now)
    own, in_apps, complete = [0] * len(cutoffs), [0] * len(cutoffs), True
    if all(map(present.cover, cutoffs)):
        return Expiring(own, in_apps, complete)
    for name, source in pipeline.sources.items():
        found = None
        try:
            if isinstance(source, Counting):
                found = source.count_expiring(policy.account, present, cutoffs, deadline)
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
    return Expiring(list(map(sum, zip(own, in_apps, strict=True))), in_apps, complete)
