"""Operations about attached apps."""

from typing import TYPE_CHECKING, cast

from botocore.exceptions import ClientError

from chatpurge.aws.clients import error_code
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.operations import cursors, schemas
from chatpurge.operations.call import WORK_SECONDS, Call
from chatpurge.operations.roles import operation
from chatpurge.sources.mapped.survey_page import Survey

if TYPE_CHECKING:
    from chatpurge.sources.mapped.source import MappedSource

_MISSING = {"ResourceNotFoundException": "its table", "NoSuchBucket": "one of its buckets"}


class SurveyRequest(schemas.Body):
    source: str
    cursor: str | None = None


@operation("operator")
def survey(call: Call, body: SurveyRequest) -> Survey:
    attached, listing = call.pipeline.settings.sources, ("survey", body.source)
    if body.source not in attached:
        raise NotFound(
            f"there is no source {body.source!r}; the sources are: {', '.join(attached) or 'none'}"
        )
    position = cursors.unseal(call.stores, body.cursor, *listing)
    try:
        page = cast("MappedSource", call.pipeline.sources[body.source]).survey(
            position, call.deadline.at_most(WORK_SECONDS)
        )
    except ClientError as error:
        if missing := _MISSING.get(error_code(error)):
            raise Conflict(
                f"source {body.source!r}: {missing} is not in this AWS account and Region"
            ) from None
        raise
    return page.model_copy(update={"cursor": cursors.seal(call.stores, page.cursor, *listing)})
