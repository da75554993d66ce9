"""Reopen a purge if an object is uploaded for its subject after the erasure."""

from collections.abc import Mapping
from typing import Any

from chatpurge.purge.repair import late_uploads
from functions import wiring


@wiring.with_deadline()
def handler(event: dict[str, Any], context: Any) -> Mapping[str, object]:
    return late_uploads.receive_batch(wiring.stores(), event)
