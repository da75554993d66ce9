"""Signed calls to a deployment's HTTP API."""

import json
import os
import random
from typing import Any

from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, NoCredentialsError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies
from pydantic_core import to_json

from chatpurge.aws.clients import Clients, sign
from chatpurge.aws.retrying import send_with_retries
from chatpurge.core.errors import ChatpurgeError, Conflict, Forbidden, Gone, InvalidInput, NotFound, SignedOut

_ERRORS = {kind.__name__: kind for kind in (InvalidInput, NotFound, Gone, Conflict, Forbidden, SignedOut)}
# The longest random pause before each retry, in seconds.
_LONGEST_PAUSES = (0.04, 0.08, 0.16, 0.32)


def problem(answer: Any) -> dict[str, Any]:
    return json.loads(answer.content) if answer.content.startswith(b"{") else {}


def result(answer: Any) -> Any:
    """Return the response's JSON, or raise the API's error with its code, field and parameters."""
    if answer.status_code < 300:
        return json.loads(answer.content)
    found = problem(answer)
    message = found.get("message", f"the API answered {answer.status_code}")
    error = _ERRORS.get(found.get("error", ""), ChatpurgeError)(message)
    raise error.about(found.get("field"), found.get("code"), found.get("params"))


class Api:
    def __init__(self, clients: Clients, url: str, region: str, *, seconds: int = 35) -> None:
        self._clients, self._url, self._region = clients, url.rstrip("/"), region
        self._http = URLLib3Session(
            verify=os.environ.get("AWS_CA_BUNDLE") or True,  # type: ignore[arg-type]  # It accepts a path too.
            proxies=get_environ_proxies(url),
            timeout=seconds,
        )

    def send(self, method: str, path: str, body: dict[str, Any] | None, *, repeatable: bool = True) -> Any:
        def send_once() -> Any:
            request = AWSRequest(method, self._url + path)
            if body is not None:
                request.data, request.headers["Content-Type"] = to_json(body), "application/json"
            sign(request, self._clients.session.get_credentials(), "execute-api", self._region)
            return self._http.send(request.prepare())

        pauses = (random.uniform(0, longest) for longest in _LONGEST_PAUSES if repeatable)
        return send_with_retries(send_once, pauses, _is_transient)


def _is_transient(outcome: Any, _pause: float) -> bool:
    if isinstance(outcome, Exception):
        return isinstance(outcome, BotoCoreError) and not isinstance(outcome, NoCredentialsError)
    return bool(outcome.status_code == 429 or outcome.status_code >= 500)
