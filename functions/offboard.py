"""Act on offboarding events from the queue."""

import os
from collections.abc import Mapping
from typing import Any

from chatpurge.purge.triggers import inbound_events
from functions import wiring


@wiring.with_deadline()
def handler(event: dict[str, Any], context: Any) -> Mapping[str, object]:
    answer = inbound_events.receive_batch(wiring.pipeline(), event, os.environ["CHATPURGE_DEAD_LETTERS_URL"])
    wiring.start_lanes()
    return answer
