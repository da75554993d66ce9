"""The API route through which the web pages run operations.

Operations read tables that hold chat content. The function that serves the pages is exposed to browsers, so
it has no access to any store. It sends a session token and an operation's name to this route, which runs the
operation with that session's role.
"""

import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from pydantic import Field, ValidationError

from chatpurge import operations
from chatpurge.core import validate
from chatpurge.core.errors import Forbidden, InvalidInput
from chatpurge.ledger import audit, session_lists, sessions
from chatpurge.operations.call import Call, Principal, Service
from chatpurge.operations.roles import every_operation, name_of, shape
from chatpurge.operations.schemas import Body

_SESSION_FUNCTIONS: list[Callable[..., Any]] = [
    sessions.read_link,
    sessions.sign_in,
    sessions.read,
    sessions.sign_out,
    sessions.claim_form,
    sessions.finish_form,
    session_lists.keep,
    session_lists.read,
]


class PageCall(Body):
    token: str = Field(max_length=100)
    name: str
    arguments: dict[str, Any]


@cache
def _functions() -> dict[str, Callable[..., Any]]:
    # Some operations serve only pages, so no route has imported them.
    for module in pkgutil.iter_modules(operations.__path__):
        import_module(f"{operations.__name__}.{module.name}")
    return every_operation() | {name_of(one): one for one in _SESSION_FUNCTIONS}


def invalid(error: ValidationError) -> InvalidInput:
    return validate.from_pydantic(error.errors()[0])


def answer(service: Service, asked: PageCall) -> str:
    stores = service.pipeline.stores
    function = _functions().get(asked.name)
    if function is None or not stores.config.web_url:
        raise Forbidden("the pages may not do this")
    if function in _SESSION_FUNCTIONS:
        return _run(function, (stores, asked.token), asked.arguments)
    session = sessions.read(stores, asked.token)
    call = Call(service, Principal(session.role, session.identity, session.account, is_session=True))
    # IAM authenticated this caller when the link was made.
    with audit.verified_caller(stores, session.identity.partition(" for ")[0]):
        return _run(function, (call,), asked.arguments)


def _run(function: Callable[..., Any], leading: tuple[object, ...], arguments: dict[str, Any]) -> str:
    try:
        inspect.signature(function).bind(*leading, **arguments)
        given = {name: shape(function, name).validate_python(one) for name, one in arguments.items()}
    except TypeError as error:
        raise InvalidInput(str(error)) from None
    except ValidationError as error:
        raise invalid(error) from None
    return shape(function, "return").dump_json(function(*leading, **given), by_alias=True).decode()
