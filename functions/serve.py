"""Answer the HTTP API."""

import json
import os
from typing import Any

from chatpurge.core.errors import Conflict
from chatpurge.operations.api import app
from chatpurge.operations.call import Service
from chatpurge.purge.monitoring.connection_trial import Question, Trial
from functions import wiring


def _start(variable: str, event: dict[str, Any]) -> None:
    """Invokes the function that this environment variable names, and does not wait for its result."""
    wiring.stores().clients["lambda"].invoke(
        FunctionName=os.environ[variable], InvocationType="Event", Payload=json.dumps(event)
    )


def _start_sweep() -> None:
    _start("CHATPURGE_EXPIRE_FUNCTION", {"requested": True})


def _start_look() -> None:
    _start("CHATPURGE_DISCOVER_FUNCTION", {})


def _ask_eraser(question: Question) -> Trial:
    client, payload = wiring.stores().clients["lambda"], json.dumps({"trial": question.model_dump()})
    answer = client.invoke(FunctionName=os.environ["CHATPURGE_ERASE_FUNCTION"], Payload=payload)
    if answer.get("FunctionError"):
        raise Conflict("the erase function failed; its log says why")
    return Trial.model_validate_json(answer["Payload"].read())


@wiring.with_deadline(wiring.HTTP_SECONDS)
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    dead_letters_url = os.environ["CHATPURGE_DEAD_LETTERS_URL"]
    service = Service(
        wiring.pipeline(), wiring.start_lanes, _start_sweep, _start_look, _ask_eraser, dead_letters_url
    )
    return app.serve(service, event, context)
