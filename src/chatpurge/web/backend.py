"""The pages read and change everything through one route of the API. See `operations/api/page_calls.py`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from chatpurge.aws.api import Api, result
from chatpurge.core.errors import ChatpurgeError
from chatpurge.operations.api.routes import PAGE_CALLS
from chatpurge.operations.roles import name_of, shape

Answer = TypeVar("Answer")

# This code marks an API error that has no code of its own, and so cannot be translated. An error that a page
# raises itself needs no code, because its text is already translated.
ONLY_IN_ENGLISH = "only_in_english"


def ask(
    api: Api, token: str, function: Callable[..., Answer], arguments: dict[str, Any], *, repeatable: bool
) -> Answer:
    plain = {
        name: one.model_dump(mode="json", exclude_unset=True) if isinstance(one, BaseModel) else one
        for name, one in arguments.items()
    }
    body = {"token": token, "name": name_of(function), "arguments": plain}
    try:
        answer = result(api.send("POST", PAGE_CALLS, body, repeatable=repeatable))
    except ChatpurgeError as error:
        error.code = error.code or ONLY_IN_ENGLISH
        raise
    return cast(Answer, shape(function, "return").validate_python(answer))
