"""Each kind of outside store, behind the few things that the contract's tests do with one."""

import json
from io import BytesIO
from itertools import count, product

from chatpurge.core import clock
from tests.agentcore_mock import AgentCoreMock
from tests.langfuse_mock import LangfuseMock
from tests.opensearch import Gateway
from tests.provider_mock import Answer, ProviderMock
from tests.world import OFFLINE

_numbers = count(1)


class Deployed:
    def __init__(self, world, store):
        self.world, self.store = world, store

    def chat(self, chat_id="c1", account="acme", user="u1", items=2):
        """Makes a chat, and gives the ids of what the store then holds of it."""
        self.world.account(account).open_chat(chat_id, user=user)
        return {self.store.put(account, chat_id, user) for _ in range(items)}

    def delete(self, *chat_ids, account="acme"):
        for chat_id in chat_ids or ["c1"]:
            self.world.account(account).chat(chat_id).delete()
        self.world.run_for(hours=4)

    def decide(self, what, account="acme", **selection):
        answer = self.world.api("POST", f"/v1/{what}", account_id=account, ticket="T-1", **selection)
        self.world.run_for(hours=8)
        return answer

    def release(self, hold):
        self.world.api("POST", "/v1/holds/release", id=hold["id"])
        self.world.run_for(hours=30)

    def outcome(self, chat_id="c1", account="acme", connection="store"):
        """Whether the chat's purge is confirmed, and the outcomes at the store with their errors."""
        receipt = self.world.receipt(account, chat_id=chat_id)
        own = [one for one in receipt["copies"] if one["connection"] == connection]
        return receipt["state"] == "confirmed", {(one["outcome"], one["error"]) for one in own}

    def remains(self, **subject):
        lines = self.world.receipt(**subject)["remaining_copies"]
        return {one["what"] for one in lines if one["holder"] in ("store", "Connection store")}

    def trial(self, **subject):
        return self.world.api(
            "POST", "/v1/connection-trials", connection="store", account_id="acme", **subject
        )


DELETED = (True, {("deleted", None)})
NOT_FOUND = (True, {("not_found", None)})
SHARED = (True, {("undeletable", "SharedKey")})
OUT_OF_REACH = (True, {("undeletable", "OutOfReach")})


def waiting(error):
    return False, {("pending", error)}


class Store:
    # Ids of chats that the store can hold, each of which a careless match could take for another.
    odd_ids = (
        "*",
        "c?",
        'c1" OR "c2',
        "c1 c2",
        "c1,c2",
        "%",
        "{account}",
        "../c1",
        "c1\\",
        "会話",
        "c1&limit=0",
    )

    def open(self, exits):
        pass

    def join(self, world, exits):
        self.world = world

    def secret(self, name, value):
        self.world.admin.client("secretsmanager").create_secret(Name=name, SecretString=value)


class _Served(Store):
    def stored(self):
        return self.mock.stored()

    def connection(self):
        return self.mock.connection()

    def calls(self):
        return len(self.mock.requests)

    def go_down(self):
        self.mock.fail(503, times=None)

    def ignore_deletes(self):
        self.mock.ignores_deletes = True

    def heal(self):
        self.mock.heal()
        self.mock.ignores_deletes = False


class Index(_Served):
    FIELDS = {name: {"type": "keyword"} for name in ("tenant", "chat_id", "file_id", "folder_id", "user_id")}  # noqa: RUF012

    def __init__(self, server, **fields):
        self.server, self.name = server, f"messages{next(_numbers)}x"
        self._fields = fields

    def open(self, exits):
        self.mock = exits.enter_context(Gateway(self.server, OFFLINE["AWS_SECRET_ACCESS_KEY"]))
        self.create(self.name, **self._fields)
        exits.callback(self.server.call, "DELETE", f"{self.name}*?expand_wildcards=all")

    def create(self, name, shards=1, **fields):
        # It is never refreshed by itself, so a connector that does not refresh finds nothing.
        settings = {"refresh_interval": -1, "number_of_shards": shards, "number_of_replicas": 0}
        mappings = {"properties": self.FIELDS | {"created": {"type": "date"}} | fields}
        self.server.call("PUT", name, {"settings": settings, "mappings": mappings})

    def connection(self):
        fields = {"account_field": "tenant", "chat_field": "chat_id"}
        return {"provider": "opensearch", "base_url": self.mock.origin, "index": self.name, **fields}

    def add(self, index=None, **document):
        return self.server.call("POST", f"{index or self.name}/_doc", {"text": "secret", **document})["_id"]

    def put(self, account, chat, user):
        return self.add(tenant=account, chat_id=chat, user_id=user)

    def share(self, *, accounts=("acme",), chats=(), users=()):
        """One document that names all of these."""
        return self.add(tenant=accounts, chat_id=chats, user_id=users, created=clock.now())

    def stored(self):
        return self.server.ids(f"{self.name}*")

    def ignore_deletes(self):
        self.mock.fail(Answer(200, {"deleted": 0, "failures": []}), path="_delete_by_query", times=None)


class Database(Store):
    """A database of its own on the real server. The eraser's role owns nothing in it."""

    odd_ids = (*Store.odd_ids, "null", "NULL", "c1'; DROP TABLE messages; --", ":p0", "c_", '{"c1"}')
    MESSAGES = {"table": "messages", "account": "tenant", "chat": "chat_id"}  # noqa: RUF012
    SCHEMA = """
        CREATE TABLE messages (
            id text PRIMARY KEY, tenant text, chat_id text, file_id text, folder_id text, user_id text,
            created timestamptz, content text DEFAULT 'secret', embedding vector(3) DEFAULT '[1,2,3]');
        CREATE INDEX ON messages (tenant, chat_id);
    """

    def __init__(self, server, schema=SCHEMA, tables=(MESSAGES,)):
        self.server, self._schema, self._tables = server, schema, tables

    def open(self, exits):
        self.db = exits.enter_context(self.server.database(self._schema))

    def connection(self):
        return {"provider": "postgres", "secret": "app-db", "tables": list(self._tables)}

    def join(self, world, exits):
        super().join(world, exits)
        self.secret("app-db", self.db.url)
        self.secret("other-keys", self.db.url.replace("@", "x@"))

    def add(self, table="messages", **row):
        return self.db.insert(table, **{"id": f"row{next(_numbers)}"} | row)

    def put(self, account, chat, user):
        return self.add(tenant=account, chat_id=chat, user_id=user)

    def stored(self):
        return self.db.ids("messages")

    def calls(self):
        return self.db.logins()

    def go_down(self):
        self.db.run(f"ALTER ROLE {self.db.role} CONNECTION LIMIT 0")

    def ignore_deletes(self):
        self.db.on_delete("messages", "RETURN NULL")

    def heal(self):
        self.db.run(
            f"ALTER ROLE {self.db.role} CONNECTION LIMIT -1; DROP FUNCTION IF EXISTS on_delete CASCADE"
        )


class Memory(_Served):
    odd_ids = ("c1-", "c1_", "c1-c2", "c")

    def open(self, exits):
        self.mock = exits.enter_context(AgentCoreMock())

    def put(self, account, chat, user):
        return self.mock.add_event(f"{account}/{user}", chat)


class Traces(_Served):
    def open(self, exits):
        self.mock = exits.enter_context(LangfuseMock())

    def join(self, world, exits):
        super().join(world, exits)
        self.secret("langfuse-keys", self.mock.key)
        self.secret("other-keys", "pk-lf-other:sk-lf-other")

    def put(self, account, chat, user):
        return self.mock.add_trace(chat, user, [f"account:{account}"])

    def share(self, *, accounts=("acme",), chats=(), users=()):
        """One trace whose observations name all of these."""
        trace = None
        for account, chat, user in product(accounts, chats or [None], users or [None]):
            trace = self.mock.add_trace(chat, user, [f"account:{account}"], trace=trace)
        return trace


class Provider(_Served):
    def open(self, exits):
        self.mock = exits.enter_context(ProviderMock("openai"))

    def join(self, world, exits):
        super().join(world, exits)
        self.secret("provider-key", self.mock.key)
        self.secret("other-keys", "other")

    def put(self, account, chat, user):
        id = self.mock.add("file")
        self.world.account(account).track(connection="store", kind="file", remote_id=id, chat_id=chat)
        return id


class _Hooked(Store):
    _trouble = None

    def go_down(self):
        self._trouble = "down"

    def ignore_deletes(self):
        self._trouble = "deaf"

    def heal(self):
        self._trouble = None


class Vectors(_Hooked):
    """The index is moto's."""

    _INDEX = {"vectorBucketName": "embeddings", "indexName": "chats"}  # noqa: RUF012

    def connection(self):
        return {"provider": "s3vectors", "bucket": "embeddings", "index": "chats"}

    def join(self, world, exits):
        super().join(world, exits)
        self._client = world.admin.client("s3vectors")
        self._client.create_vector_bucket(vectorBucketName="embeddings")
        self._client.create_index(**self._INDEX, dataType="float32", dimension=1, distanceMetric="cosine")
        down = {"Error": {"Code": "ServiceUnavailableException"}}
        exits.enter_context(world.hook("GetVectors", lambda _: down if self._trouble == "down" else None))
        exits.enter_context(world.hook("DeleteVectors", lambda _: {} if self._trouble == "deaf" else None))

    def put(self, account, chat, user):
        key = f"key{next(_numbers)}"
        self._client.put_vectors(**self._INDEX, vectors=[{"key": key, "data": {"float32": [1.0]}}])
        self.world.account(account).track(connection="store", kind="vector", remote_id=key, chat_id=chat)
        return key

    def stored(self):
        return {one["key"] for one in self._client.list_vectors(**self._INDEX)["vectors"]}


class Function(_Hooked):
    """A function that does as its payload says."""

    def __init__(self):
        self._items = {}

    def connection(self):
        return {"provider": "lambda", "function": "erase-mine"}

    def join(self, world, exits):
        super().join(world, exits)
        exits.enter_context(world.hook("Invoke", self._invoke))

    def _invoke(self, params):
        if self._trouble or params["FunctionName"] != "erase-mine":
            return {"Error": {"Code": "ServiceException" if self._trouble else "ResourceNotFoundException"}}
        asked = json.loads(params["Payload"])
        own = [
            id
            for id, (account, *owner) in self._items.items()
            if account == asked["account_id"]
            and (asked["kind"], asked["id"]) in (tuple(owner), ("account", account))
        ]
        for id in own:
            del self._items[id]
        return {"Payload": BytesIO(json.dumps({"outcome": "deleted" if own else "not_found"}).encode())}

    def put(self, account, chat, user):
        return self._add(account, "chat", chat)

    def put_for_file(self, account, file):
        return self._add(account, "file", file)

    def _add(self, *owner):
        id = f"item{next(_numbers)}"
        self._items[id] = owner
        return id

    def stored(self):
        return set(self._items)
