"""Authorizes operations. Each operation declares its roles with `@operation`, which refuses all others.

Every form, command and API route ends up calling an operation. So the decorator is also where ids that staff
pasted with a stray space are refused.
"""

from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast, get_args, get_type_hints

from pydantic import TypeAdapter

from chatpurge.core import validate
from chatpurge.core.errors import Forbidden
from chatpurge.operations.call import Call, Principal, Role
from chatpurge.purge.triggers import given_ids

STAFF: tuple[Role, ...] = ("operator", "auditor", "support", "legal")

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Operation = Callable[Concatenate[Call, Arguments], Answer]

_ROLES: dict[Callable[..., Any], frozenset[Role]] = {}


def operation(*roles: Role) -> Callable[[Operation[Arguments, Answer]], Operation[Arguments, Answer]]:
    """Allow only these roles to run the decorated function.

    The function must receive its account as the keyword argument `account_id`, or in `body.account_id`. That
    is how an admin is restricted to their own account.
    """

    def guard(run: Operation[Arguments, Answer]) -> Operation[Arguments, Answer]:
        @wraps(run)
        def guarded(call: Call, /, *by_position: Any, **arguments: Any) -> Answer:
            given = arguments | dict(arguments.get("body") or {})
            _admit(call.principal, roles, given.get("account_id"))
            # The app and its admins pass ids that the app stored. Only staff paste ids, with stray spaces.
            if call.principal.role not in ("app", "admin") and not given.get("as_given"):
                _refuse_stray_spaces(call, given)
            return run(call, *by_position, **arguments)

        _ROLES[guarded] = frozenset(roles)
        return cast(Operation[Arguments, Answer], guarded)

    return guard


def roles_of(guarded: Callable[..., Any]) -> frozenset[Role]:
    return _ROLES[guarded]


def name_of(function: Callable[..., Any]) -> str:
    """The name by which the pages ask for an operation, such as `holds.place_hold`."""
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


@cache
def shape(function: Callable[..., Any], parameter: str) -> TypeAdapter[Any]:
    """Validates and serializes one of the function's parameters or, given "return", its answer."""
    return TypeAdapter(get_type_hints(function, include_extras=True)[parameter])


def every_operation() -> dict[str, Callable[..., Any]]:
    return {name_of(one): one for one in _ROLES}


def _admit(principal: Principal, roles: tuple[Role, ...], account: object) -> None:
    if principal.role not in roles:
        raise Forbidden(f"the role {principal.role} may not do this")
    is_bound = principal.account is not None or principal.role == "admin"
    if is_bound and (account is None or account != principal.account):
        raise Forbidden(f"this {principal.role} may only act on their own account")


def _refuse_stray_spaces(call: Call, given: Mapping[str, Any]) -> None:
    if (account := given.get("account_id")) is None:
        return
    for kind in get_args(given_ids.IdKind):
        field = f"{kind}_id"
        one = validate.optional_identifier(field, given.get(field))
        given_ids.refuse_slips(call.pipeline, account, kind, [one] if one else given.get(f"{field}s") or ())
