"""The former names of what `retention/facts.py` and `core/receipt.py` now have."""

from collections.abc import Sequence

from chatpurge.core.model import PurgeRecord
from chatpurge.core.receipt import ProviderCopy
from chatpurge.deployment.context import Pipeline
from chatpurge.retention import facts

describe = ProviderCopy.of


def gather(
    pipeline: Pipeline, record: PurgeRecord, subjects: Sequence[PurgeRecord] | None, erased_at: int | None
) -> PurgeRecord:
    return facts.stored_on(pipeline, record, subjects, erased_at)


def fixed(request: PurgeRecord, left: PurgeRecord) -> PurgeRecord:
    return left
