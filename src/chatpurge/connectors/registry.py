"""The one place where a connection's settings become its connector."""

from collections.abc import Mapping

import boto3

from chatpurge.connectors.access import Access
from chatpurge.connectors.agentcore_memory import AgentCoreMemory
from chatpurge.connectors.connections import (
    AgentCoreMemoryConnection,
    Connection,
    LambdaConnection,
    LangfuseConnection,
    OpenSearchConnection,
    PostgresConnection,
    S3VectorsConnection,
    SearchedStore,
)
from chatpurge.connectors.deleting import Deleter
from chatpurge.connectors.langfuse import Langfuse
from chatpurge.connectors.observed import Observed
from chatpurge.connectors.one_by_one import FunctionConnector, ProviderConnector
from chatpurge.connectors.opensearch import OpenSearch
from chatpurge.connectors.protocol import Connector
from chatpurge.connectors.s3vectors import S3Vectors


def configured(
    connections: Mapping[str, Connection], session: boto3.Session, deleter: Deleter, threads: int
) -> dict[str, Connector]:
    access = Access(session)
    made = {name: _connector(name, one, access, deleter, threads) for name, one in connections.items()}
    observed = [
        name for name, one in connections.items() if isinstance(one, SearchedStore) and one.mode == "observe"
    ]
    return made | {name: Observed(made[name]) for name in observed}


def _connector(
    name: str, connection: Connection, access: Access, deleter: Deleter, threads: int
) -> Connector:
    match connection:
        case LambdaConnection():
            return FunctionConnector(name, deleter, threads, connection.users, connection.backup_days)
        case S3VectorsConnection():
            return S3Vectors(connection, access)
        case OpenSearchConnection():
            return OpenSearch(connection, access)
        case AgentCoreMemoryConnection():
            return AgentCoreMemory(connection, access, threads)
        case LangfuseConnection():
            return Langfuse(connection, access)
        case PostgresConnection():
            # Imported here, so that a deployment without this connection never loads the driver.
            from chatpurge.connectors.postgres.connector import Postgres

            return Postgres(connection, access)
        case _:
            return ProviderConnector(name, deleter, threads)
