"""Sends authenticated requests over one connection.

It is plain HTTP because the providers' SDKs take seconds to import. The tests compare it with them.
"""

import json
import time
from base64 import b64encode
from collections.abc import Mapping

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError

from chatpurge.aws.retrying import send_with_retries
from chatpurge.connectors.access import Access
from chatpurge.connectors.breaker import Breaker, Fault, seconds_left
from chatpurge.connectors.connections import (
    AnthropicConnection,
    BedrockConnection,
    GeminiConnection,
    LangfuseConnection,
    OpenAIConnection,
    OpenSearchConnection,
)
from chatpurge.connectors.replies import Reply

TIMEOUT_SECONDS = 4.0
BACKOFF_SECONDS = (0.1, 0.4)

HttpConnection = OpenAIConnection | BedrockConnection | AnthropicConnection | GeminiConnection
_Reached = HttpConnection | LangfuseConnection | OpenSearchConnection


class _Transient(Fault):
    """A failure that may be gone on a retry a moment later."""


class Channel:
    def __init__(
        self, connection: _Reached, access: Access, breaker: Breaker, *, timeout_seconds: float | None = None
    ) -> None:
        self._timeout_seconds = timeout_seconds
        self.connection = connection
        self._access = access
        self._breaker = breaker
        # Without retries urllib3 follows no redirect either, which could take the key to another host.
        self._pool = urllib3.PoolManager(retries=False, maxsize=16)

    def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        deadline: float,
        *,
        optional: bool = False,
        body: object = None,
    ) -> Reply:
        """Return the reply, whatever its status, unless the failure is transient. That raises `Fault`.

        If the request is `optional`, its `Retry-After` does not pause the connection's other requests.
        """
        data = None if body is None else json.dumps(body).encode()

        def send_once() -> Reply:
            self._breaker.wait_out_pause(deadline)
            try:
                reply = self._send_with_current_key(method, path, headers, data, deadline)
            except HTTPError as error:
                raise _Transient(_network_code(error)) from None
            if not reply.transient:
                return reply
            if reply.retry_after_seconds and optional:
                raise Fault(reply.code, reply.retry_after_seconds)
            if reply.retry_after_seconds:
                self._breaker.pause(reply.retry_after_seconds, reply.code)
            raise _Transient(reply.code, reply.retry_after_seconds)

        def should_retry(outcome: Reply | Exception, pause: float) -> bool:
            is_transient = isinstance(outcome, _Transient) and outcome.code != "Timeout"
            return is_transient and time.monotonic() + pause < deadline

        # Retries help with a brief failure. During an outage they would only triple the load.
        return send_with_retries(send_once, () if self._breaker.failing else BACKOFF_SECONDS, should_retry)

    def _send_with_current_key(
        self, method: str, path: str, headers: Mapping[str, str], data: bytes | None, deadline: float
    ) -> Reply:
        secret = None if isinstance(self.connection, BedrockConnection) else self.connection.secret
        if secret is None:
            return self._request(method, path, headers, data, "", deadline)
        key = self._access.key(secret, deadline)
        reply = self._request(method, path, headers, data, key, deadline)
        if reply.refuses_key:
            rotated = self._access.key(secret, deadline, fresh=True)
            if rotated != key:
                return self._request(method, path, headers, data, rotated, deadline)
        return reply

    def _request(
        self, method: str, path: str, extra: Mapping[str, str], data: bytes | None, key: str, deadline: float
    ) -> Reply:
        base_url, own = _address(self.connection, key)
        url = f"{base_url}/{path}"
        headers = {"Accept": "application/json", **{name: v for name, v in own.items() if v}, **extra}
        if data is not None:
            headers["Content-Type"] = "application/json"
        if isinstance(self.connection, BedrockConnection | OpenSearchConnection) and not key:
            headers = self._access.sign(self.connection, method, url, headers, data)
        timeout = urllib3.Timeout(total=min(self._timeout_seconds or TIMEOUT_SECONDS, seconds_left(deadline)))
        response = self._pool.urlopen(
            method, url, body=data, headers=headers, timeout=timeout, redirect=False
        )
        return Reply(response.status, response.headers, response.data, path)


def _address(connection: _Reached, key: str) -> tuple[str, dict[str, str | None]]:
    match connection:
        case OpenAIConnection():
            return connection.base_url, {
                "Authorization": f"Bearer {key}",
                "OpenAI-Organization": connection.organization,
                "OpenAI-Project": connection.project,
            }
        case BedrockConnection():
            project = None if connection.project == "default" else connection.project
            return connection.url, {"OpenAI-Project": project}
        case AnthropicConnection():
            return f"{connection.base_url}/v1", {
                "Authorization": f"Bearer {key}",
                "anthropic-version": connection.version,
                "anthropic-workspace-id": connection.workspace,
            }
        case GeminiConnection():
            return f"{connection.base_url}/{connection.version}", {"x-goog-api-key": key}
        case LangfuseConnection() | OpenSearchConnection():
            if key and ":" not in key:
                raise Fault("Secret:NotAPair")
            return connection.base_url, {"Authorization": key and f"Basic {b64encode(key.encode()).decode()}"}


def _network_code(error: HTTPError) -> str:
    # In urllib3, the error for a refused connection is a subclass of the timeout error.
    if isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(error, NewConnectionError):
        return "Timeout"
    return "Tls" if isinstance(error, SSLError) else "Unreachable"
