"""Open a purge again if an object has landed after it."""

from collections.abc import Mapping
from typing import Any

from chatpurge.purge.repair import late_uploads
from functions import wiring


def handler(event: dict[str, Any], context: Any) -> Mapping[str, object]:
    return late_uploads.receive_batch(wiring.stores(), event)
