"""The caller's side of the API. It needs only one of the deployment's managed policies."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from chatpurge.aws.api import Api, problem, result
from chatpurge.aws.clients import Clients, default_session
from chatpurge.core import validate
from chatpurge.core.errors import ChatpurgeError
from chatpurge.store.connecting import read_config

_MAX_TEXT_BYTES = 64 * 1024
_PREFIXES = ("", "/support", "/legal", "/auditor", "/export")


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    for name, value in arguments.items():
        # An argument that was not UTF-8 in the shell cannot even be sent, so the API cannot refuse it.
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                validate.text(name, text, min_bytes=0, max_bytes=_MAX_TEXT_BYTES)
    return {name: value for name, value in arguments.items() if value is not None}


class Client:
    def __init__(self, name: str) -> None:
        self.clients = Clients(default_session())
        self.config = read_config(self.clients, name)
        self._prefix = ""
        self._api = Api(self.clients, self.config.api_url, self.config.region)

    @cached_property
    def where(self) -> str:
        """For a command that destroys: which deployment, in which AWS account."""
        account = self.clients["sts"].get_caller_identity()["Account"]
        return f"deployment {self.config.name} in AWS account {account} ({self.config.region})"

    def get(self, path: str, **query: Any) -> Any:
        given = _given(query)
        return self._call("GET", f"{path}?{urlencode(given, quote_via=quote)}" if given else path, None)

    def post(self, path: str, *, repeatable: bool = True, **body: Any) -> Any:
        return self._call("POST", path, body, repeatable)

    def put(self, path: str, **body: Any) -> Any:
        return self._call("PUT", path, body)

    def pages(self, method: str, path: str, **arguments: Any) -> Iterator[Any]:
        cursor = None
        while True:
            page = (self.get if method == "GET" else self.post)(path, **arguments, cursor=cursor)
            yield page
            if (cursor := page["cursor"]) is None:
                return

    def _call(self, method: str, path: str, body: dict[str, Any] | None, repeatable: bool = True) -> Any:
        given, refusals = None if body is None else _given(body), []
        # Which policies the credentials have shows only in which paths IAM lets through.
        for prefix in dict.fromkeys([self._prefix, *_PREFIXES]):
            answer = self._api.send(method, prefix + path, given, repeatable=repeatable)
            if answer.status_code not in (401, 403):
                self._prefix = prefix
                break
            refusals.append(problem(answer))
        else:
            reasons = [f": {one['message']}" for one in refusals if one.get("error") == "Forbidden"]
            raise ChatpurgeError(
                f"these credentials may not call {method} {path.partition('?')[0]}{''.join(reasons[:1])}"
            )
        return result(answer)
