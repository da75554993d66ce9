"""Sends the CLI's calls to a deployment's API. The caller needs one of its managed IAM policies."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from pydantic_core import ValidationError, to_jsonable_python

from chatpurge.aws.api import Api, problem, result
from chatpurge.aws.clients import Clients, default_session
from chatpurge.core import validate
from chatpurge.core.errors import ChatpurgeError
from chatpurge.operations import client, holds, purging
from chatpurge.operations.api.routes import PREFIXED, ROLES, ROUTES, Route
from chatpurge.operations.roles import roles_of, shape
from chatpurge.store.connecting import read_config

_MAX_TEXT_BYTES = 64 * 1024
_ROUTE_OF = {route.operation: route for route in ROUTES}
# These calls are not idempotent. After a lost response, a retry would place a second hold or report a false
# error.
_NOT_RETRIED = (holds.place_hold, holds.release_hold, purging.cancel_offboarding, purging.reopen)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    for name, value in arguments.items():
        # A shell argument that is not valid UTF-8 cannot be sent as JSON, so it is refused here and not by
        # the API.
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                validate.text(name, text, min_bytes=0, max_bytes=_MAX_TEXT_BYTES)
    return {name: value for name, value in arguments.items() if value is not None}


class Client(client.Client):
    def __init__(self, name: str, *, role: str | None = None) -> None:
        """With `role`, every call uses that role. Otherwise each call uses a role that may make it."""
        super().__init__(self._run)
        self.clients = Clients(default_session())
        self.config = read_config(self.clients, name)
        self._api = Api(self.clients, self.config.api_url, self.config.region)
        self._role = role
        self._last_prefix = ""

    @cached_property
    def where(self) -> str:
        """Names the deployment and its AWS account, for a command that is about to destroy something."""
        account = self.clients["sts"].get_caller_identity()["Account"]
        return f"deployment {self.config.name} in AWS account {account} ({self.config.region})"

    def _run(self, operation: Callable[..., Any], /, *_: Any, **arguments: Any) -> Any:
        if "body" in arguments:
            arguments = arguments["body"].model_dump(exclude_unset=True)
        answer = self.call(_ROUTE_OF[operation], arguments)
        try:
            return shape(operation, "return").validate_python(answer)
        except ValidationError:
            raise ChatpurgeError(
                "the call was made, but its answer cannot be read: use the deployment's version of chatpurge"
            ) from None

    def call(self, route: Route, arguments: dict[str, Any]) -> Any:
        """The JSON of the route's answer."""
        given, reason = _given(arguments), ""
        path, body = (f"{route.path}{_query(given)}", None) if route.method == "GET" else (route.path, given)
        repeatable = route.operation not in _NOT_RETRIED or given.get("dry_run", False)
        for prefix in self._prefixes(route):
            answer = self._api.send(route.method, prefix + path, body, repeatable=repeatable)
            if answer.status_code not in (401, 403):
                self._last_prefix = prefix
                return result(answer)
            if (refusal := problem(answer)).get("error") == "Forbidden":
                reason = reason or f": {refusal['message']}"
        raise ChatpurgeError(f"these credentials may not call {route.method} {route.path}{reason}")

    def _prefixes(self, route: Route) -> Iterator[str]:
        """Yield the path prefixes to try, such as "/support". IAM grants each role its own prefix.

        Operators use no prefix. That is tried first, so an operator never needs the call that lists roles.
        """
        if self._role is not None:
            yield f"/{self._role}" if self._role in PREFIXED else ""
            return
        yield self._last_prefix
        allowed = ["", *(f"/{role}" for role in self._roles if role in roles_of(route.operation))]
        yield from (prefix for prefix in allowed if prefix != self._last_prefix)

    @cached_property
    def _roles(self) -> list[str]:
        answer = self._api.send("GET", ROLES, None)
        # The API cannot always find out the caller's roles, for example if a policy has conditions. Then all
        # roles are tried.
        return (result(answer)["roles"] if answer.status_code == 200 else []) or list(PREFIXED)


def _query(arguments: dict[str, Any]) -> str:
    return f"?{urlencode(to_jsonable_python(arguments), quote_via=quote)}" if arguments else ""
