"""The AWS side of reaching a connection: API keys, request signatures and function calls."""

import json
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import boto3
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.aws.clients import sign
from chatpurge.connectors.breaker import Fault, seconds_left
from chatpurge.connectors.connections import BedrockConnection, OpenSearchConnection

if TYPE_CHECKING:
    from types_boto3_lambda import LambdaClient
    from types_boto3_secretsmanager import SecretsManagerClient

KEY_CACHE_SECONDS = 300
# botocore fixes a timeout per client, so a call picks the longest of these that fits its deadline.
_TIMEOUT_STEPS = (10, 4, 1)


@contextmanager
def as_fault(prefix: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        raise Fault(f"{prefix}:{error.response.get('Error', {}).get('Code')}") from None
    except BotoCoreError as error:
        raise Fault(f"{prefix}:{type(error).__name__}") from None


class Access:
    def __init__(self, session: boto3.Session) -> None:
        self._session = session
        # A boto3 session is not thread-safe; its clients are.
        self._lock = threading.Lock()
        self._clients: dict[tuple[str, str | None, int, str | None], Any] = {}
        self._secrets: dict[str, tuple[str, float]] = {}

    @property
    def region(self) -> str:
        """The deployment's Region."""
        return self._session.region_name

    def key(self, secret: str, deadline: float, *, fresh: bool = False) -> str:
        key = self.secret(secret, deadline, fresh=fresh)
        if key.startswith("{") or not re.fullmatch(r"[!-~]+", key):
            self.forget(secret)
            raise Fault("Secret:NotAPlainKey")
        return key

    def secret(self, name: str, deadline: float, *, fresh: bool = False) -> str:
        text, good_until = self._secrets.get(name, ("", 0.0))
        if fresh or time.monotonic() >= good_until:
            with as_fault("Secret"):
                client: SecretsManagerClient = self._client(
                    "secretsmanager", None, min(4, seconds_left(deadline))
                )
                text = client.get_secret_value(SecretId=name).get("SecretString", "").strip()
            self._secrets[name] = (text, time.monotonic() + KEY_CACHE_SECONDS)
        return text

    def forget(self, secret: str) -> None:
        self._secrets.pop(secret, None)

    def sign(
        self,
        connection: BedrockConnection | OpenSearchConnection,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
    ) -> dict[str, str]:
        request = AWSRequest(method, url, dict(headers), body)
        with as_fault("Signing"):
            with self._lock:
                credentials = self._session.get_credentials()
            sign(request, credentials, connection.signing_name, connection.region or self.region)
        return dict(request.headers)

    def invoke(self, function: str, payload: Mapping[str, object], deadline: float) -> bytes:
        region = function.split(":")[3] if function.startswith("arn:") else None
        with as_fault("Lambda"):
            client: LambdaClient = self.client("lambda", region, deadline)
            result = client.invoke(FunctionName=function, Payload=json.dumps(payload))
            answer = result["Payload"].read()
        if result.get("FunctionError"):
            raise Fault("Lambda:FunctionError")
        return answer

    def client(self, service: Any, region: str | None, deadline: float, endpoint: str | None = None) -> Any:
        """A client that tries once, and gives up by the deadline. Call it inside `as_fault`."""
        return self._client(service, region, seconds_left(deadline), endpoint)

    def _client(self, service: Any, region: str | None, seconds: float, endpoint: str | None = None) -> Any:
        timeout = next((step for step in _TIMEOUT_STEPS if step <= seconds), _TIMEOUT_STEPS[-1])
        with self._lock:
            if (service, region, timeout, endpoint) not in self._clients:
                config = Config(
                    connect_timeout=min(timeout, 3),
                    read_timeout=timeout,
                    retries={"total_max_attempts": 1},
                    # The functions of all connections are called at the same time, through one client.
                    max_pool_connections=64,
                )
                self._clients[service, region, timeout, endpoint] = self._session.client(
                    service, region_name=region, config=config, endpoint_url=endpoint
                )
            return self._clients[service, region, timeout, endpoint]
