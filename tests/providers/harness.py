"""A Deleter wired to loopback stand-ins for a provider, Secrets Manager and Lambda."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import boto3
import pytest

from chatpurge.connectors.connections import CONNECTIONS
from chatpurge.connectors.deleting import Deleter
from tests.provider_mock import Answer, LoopbackServer, ProviderMock

AWS_KEYS = {"access_key_id": "testing", "secret_access_key": "testing-secret"}


class AwsStub(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.secrets = {"provider-key": "test-key"}
        self.functions = {}

    def error(self, status, message):
        return Answer(status, {"__type": "InternalServiceError"})

    def answer(self, request):
        if request.path.endswith("/invocations"):
            result = self.functions.get(unquote(request.path.split("/")[-2]))
            if result is not None:
                return result if isinstance(result, Answer) else Answer(200, result)
        elif (name := request.json["SecretId"]) in self.secrets:
            return Answer(200, {"SecretString": self.secrets[name]})
        return Answer(404, {"__type": "ResourceNotFoundException"})


class Rig:
    def __init__(self, stack, aws):
        self._stack, self.aws = stack, aws

    def mock(self, provider="openai"):
        return self._stack.enter_context(ProviderMock(provider, aws_secret=AWS_KEYS["secret_access_key"]))

    def connect(self, **connections):
        keys = {f"aws_{name}": value for name, value in AWS_KEYS.items()}
        session = boto3.Session(region_name="us-east-1", **keys)
        self.deleter = Deleter(CONNECTIONS.validate_python(connections), session)

    def start(self, provider="openai", **settings):
        mock = self.mock(provider)
        self.connect(main=mock.connection(**settings))
        return mock

    def delete(self, kind, remote_id, *, age=timedelta(0), deadline=None, connection="main", state=None):
        return self.deleter.delete(
            connection,
            kind,
            remote_id,
            tracked_at=datetime.now(UTC) - age,
            deadline=deadline or time.monotonic() + 60,
            state=state,
        )


@pytest.fixture
def rig(monkeypatch):
    with ExitStack() as stack:
        aws = stack.enter_context(AwsStub())
        monkeypatch.setenv("AWS_ENDPOINT_URL", aws.origin)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setattr("chatpurge.connectors.channel.BACKOFF_SECONDS", (0.001, 0.001))
        yield Rig(stack, aws)
