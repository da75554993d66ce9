"""Keeping botocore from resending a write that must not be applied twice.

botocore sends a request again when it gets no answer, although DynamoDB may have applied it. If the process
is frozen in between, as a Lambda function can be, the second request may arrive hours after the first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_IS_FORBIDDEN = ContextVar("resending_is_forbidden", default=False)


@contextmanager
def forbidden() -> Iterator[None]:
    """In this block, a `PutItem` that gets no answer, a server error or throttling raises at once."""
    token = _IS_FORBIDDEN.set(True)
    try:
        yield
    finally:
        _IS_FORBIDDEN.reset(token)


def control(client: Any) -> None:
    """Make a DynamoDB client obey `forbidden`."""
    client.meta.events.register_first("needs-retry.dynamodb.PutItem", _needs_retry, unique_id=__name__)


def _needs_retry(**_: Any) -> bool | None:
    # botocore takes the first answer that is not None.
    return False if _IS_FORBIDDEN.get() else None
