"""Answer the routes that a chat backend calls for every message, apart from the operators' calls."""

from typing import Any

from chatpurge.operations.api import app
from chatpurge.operations.call import Service
from functions import wiring


@wiring.with_deadline(wiring.HTTP_SECONDS)
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    # These routes start no work. A copy that is tracked late is erased by the schedule, within a minute.
    service = Service(wiring.pipeline(), start_lanes=lambda: None, start_sweep=lambda: None)
    return app.serve(service, event, context)
