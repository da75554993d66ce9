"""Operations about connections."""

from typing import Self

from pydantic import model_validator

from chatpurge.connectors.one_by_one import FunctionConnector, ProviderConnector
from chatpurge.core import validate
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.operations import schemas
from chatpurge.operations.call import Call
from chatpurge.operations.roles import operation
from chatpurge.purge.monitoring.connection_trial import Question, Trial


class TrialRequest(schemas.Body):
    connection: str
    account_id: schemas.Id
    chat_id: schemas.Id | None = None
    user_id: schemas.Id | None = None

    @model_validator(mode="after")
    def _names_one_subject(self) -> Self:
        validate.exactly_one(chat_id=self.chat_id, user_id=self.user_id)
        return self


@operation("operator")
def try_connection(call: Call, body: TrialRequest) -> Trial:
    connectors, name = call.pipeline.connectors, body.connection
    if name not in connectors:
        raise NotFound(
            f"there is no connection {name!r}; the connections are: {', '.join(connectors) or 'none'}"
        )
    if isinstance(connectors[name], FunctionConnector | ProviderConnector):
        raise Conflict(
            f"connection {name!r} cannot be tried: a function or a model provider is only asked to delete"
        )
    call.known_account(body.account_id)
    if call.service.ask_eraser is None:
        raise Conflict("there is no eraser to ask here")
    return call.service.ask_eraser(Question.model_validate(dict(body)))
