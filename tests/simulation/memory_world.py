"""The real library and pipeline on stores in memory, with every outside call passing one point."""

import random
import time
import uuid
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from unittest import mock

import time_machine

from chatpurge import Deployment
from chatpurge.aws import dynamo
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.deployment.context import Pipeline
from tests.memory.values import deserialized
from tests.provider_service import ProviderService
from tests.simulation.memory_aws import Change, MemoryDynamo, MemoryS3
from tests.world import START, World

CONNECTION = "openai"
# The cooldown is shorter than an upload URL's life, so that uploads land between the two passes.
SETTINGS = {
    "cooldown_seconds": 300,
    "second_pass_seconds": 3600,
    "upload_seconds": 900,
    "grace_seconds": 7200,
    "connections": {CONNECTION: {"provider": "openai", "secret": "unused"}},
}


class _Sts:
    @staticmethod
    def assume_role(**_):
        return {
            "Credentials": dict.fromkeys(["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"])
        }


class _Client:
    def __init__(self, world, service):
        self._world, self._service = world, service

    def __getattr__(self, operation):
        if not hasattr(self._service, operation):
            raise SystemExit(f"the stores in memory have no {operation}")
        send = partial(self._world.send, getattr(self._service, operation))
        setattr(self, operation, lambda **params: self._world.intercept(operation, params, send))
        return getattr(self, operation)

    @staticmethod
    def generate_presigned_post(bucket, key, **_):
        return {"url": bucket, "fields": {"key": key}}


def _serialized(value, otherwise=dynamo._serialize):
    """What boto3's serializer gives, but several times faster for the common types."""
    if type(value) is str:
        return {"S": value}
    return {"N": str(value)} if type(value) is int and abs(value) < 10**38 else otherwise(value)


class _Clients(dict):
    session = None


class MemoryWorld(World):
    """It has `World`'s clock, pipeline runs and API. `intercept` and `observe` take the place of hooks."""

    def __init__(self, seed=0, **settings):
        super().__init__(**SETTINGS | settings)
        self._seed = seed
        self._changes = []
        self._recorded = None
        indexes = {"chats": keys.CHATS_INDEXES, "ledger": keys.LEDGER_INDEXES, "audit": ()}
        self.dynamodb = MemoryDynamo(indexes, self._changes)
        self.s3 = MemoryS3(self._changes)
        self.provider = ProviderService()
        self.provider.on_delete = self._note_deleted_copy
        self.intercept = lambda operation, params, send: send(params)
        self.observe = lambda changes: None

    def __enter__(self):
        self._exits = ExitStack()
        enter = self._exits.enter_context
        self._traveller = enter(time_machine.travel(START, tick=False))
        enter(mock.patch("time.sleep", lambda seconds: self.advance(seconds=seconds)))
        # Deadlines, ids and jitter follow the seed and not the machine, so that a run can be replayed.
        enter(
            mock.patch(
                "chatpurge.core.clock.time", SimpleNamespace(time_ns=time.time_ns, monotonic=time.time)
            )
        )
        enter(mock.patch.multiple(dynamo, _serialize=_serialized, _deserialize=deserialized))
        if self._seed % 2:
            # Batches here are too small to share a listing by themselves.
            enter(mock.patch("chatpurge.sources.builtin.erasing._WORTH_SHARING", 1))
        ids = random.Random(self._seed)
        enter(mock.patch.multiple(uuid, uuid4=lambda: uuid.UUID(int=ids.getrandbits(128))))
        self._exits.callback(random.setstate, random.getstate())
        random.seed(self._seed)

        clients = _Clients(dynamodb=_Client(self, self.dynamodb), s3=_Client(self, self.s3), sts=_Sts)
        clients["kms"] = _Client(self, SimpleNamespace(sign=lambda **params: self.kms.answer("Sign", params)))
        self.stores = Stores(self.config, clients, threads=1)
        self.pipeline = Pipeline(self.stores, self.settings)
        provider = _Client(self, self.provider)
        self.pipeline.deleter = SimpleNamespace(
            delete=lambda connection, kind, remote_id, **_: provider.delete_copy(remote_id=remote_id)
        )
        self.deployment = Deployment(self.stores)
        return self

    def _note_deleted_copy(self, remote_id):
        self._changes.append(Change("provider", (CONNECTION, remote_id), remote_id, None))

    def advance(self, **duration):
        # Whole milliseconds, which is all that the product stores.
        milliseconds = -(-timedelta(**duration) // timedelta(milliseconds=1))
        self._traveller.shift(timedelta(milliseconds=milliseconds))

    def send(self, operation, params):
        answer = operation(**params)
        if self._recorded is not None:
            self._recorded.append((operation, params, answer))
        if self._changes:
            changes, self._changes[:] = self._changes[:], []
            self.observe(changes)
        return answer

    @contextmanager
    def recording(self):
        """Gives a list of each call that reaches a store in the block, with its parameters and its answer."""
        self._recorded = calls = []
        try:
            yield calls
        finally:
            self._recorded = None

    def rows(self, table="chats"):
        return {key: item.row for key, item in self.dynamodb.tables[table].items()}

    def objects(self):
        return {place: None if body == self.s3.MARKER else body for place, body in self.s3.entries.items()}
