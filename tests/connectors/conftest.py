from contextlib import ExitStack

import pytest

from tests.connectors.stores import Database, Deployed
from tests.postgres import running


@pytest.fixture(scope="session")
def postgres():
    """A real server. Give its tests the marks in `tests.postgres.MARKS`."""
    with running() as server:
        yield server


@pytest.fixture
def deploy(make_world, monkeypatch):
    """`deploy(store, **settings)`: a world in which that store is the connection `store`."""
    # On a busy machine, real time would otherwise decide what a test sees.
    monkeypatch.setattr("chatpurge.purge.erasing.asking_connectors.CONNECTION_SECONDS", 300)
    monkeypatch.setattr("chatpurge.purge.monitoring.connection_trial._SECONDS", 300)
    monkeypatch.setattr("chatpurge.purge.monitoring.connection_trial._SEARCH_SECONDS", 300)
    monkeypatch.setattr("chatpurge.purge.erasing.other_owners._SEARCH_SECONDS", 300)
    with ExitStack() as exits:

        def deploy(store, beside=None, **settings):
            stores = {"store": store} | ({"beside": beside} if beside else {})
            for one in stores.values():
                one.open(exits)
            connections = {name: one.connection() for name, one in stores.items()}
            connections["store"] |= settings
            world = make_world(connections=connections, lanes=1)
            for one in stores.values():
                one.join(world, exits)
            return Deployed(world, store)

        yield deploy


@pytest.fixture
def on_tables(deploy, postgres):
    """`on_tables(schema, *tables, **settings)`: a world whose connection `store` is a new database."""
    return lambda schema, *tables, **settings: deploy(Database(postgres, schema, tables), **settings)
