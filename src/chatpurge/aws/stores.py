"""A deployment's tables and bucket, together."""

from collections.abc import Callable

from chatpurge.aws.bucket import Bucket
from chatpurge.aws.clients import Clients
from chatpurge.aws.dynamo import Dynamo
from chatpurge.aws.table import Table
from chatpurge.core.config import Config

THREADS = 32


class Stores:
    def __init__(
        self,
        config: Config,
        clients: Clients,
        *,
        threads: int = THREADS,
        pace: Callable[[int], None] | None = None,
    ) -> None:
        self.config = config
        self.clients = clients
        self.threads = threads
        self.db = Dynamo(clients, threads, pace)
        self.chats = Table(self.db, config.chats_table)
        self.ledger = Table(self.db, config.ledger_table)
        self.audit = Table(self.db, config.audit_table)
        self.sessions = Table(self.db, config.sessions_table)
        self.bucket = Bucket(clients, config.bucket)
