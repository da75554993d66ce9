"""Which purges finish without having erased their chat, because its source was removed and waived."""

from chatpurge.core.model import PurgeRecord
from chatpurge.deployment.context import Pipeline


def left_unerased(pipeline: Pipeline, record: PurgeRecord) -> bool:
    return record.source not in pipeline.sources and record.source in pipeline.terms.waived_sources(record)
