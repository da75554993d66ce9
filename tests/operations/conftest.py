import pytest

from chatpurge.operations import pause_and_repair, purging
from tests.operations.sample import QUICK, Sample
from tests.provider_mock import ProviderMock


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """The API's deadlines run on real time, and a busy machine must not change what a call gets done."""
    monkeypatch.setattr("chatpurge.operations.api.app.CALL_SECONDS", 600)
    monkeypatch.setattr(purging, "_HIDING_SECONDS", 600)
    monkeypatch.setattr(purging, "WORK_SECONDS", 600)
    monkeypatch.setattr(pause_and_repair, "WORK_SECONDS", 600)
    monkeypatch.setattr("chatpurge.operations.holds._COUNTING_SECONDS", 600)


@pytest.fixture
def world(make_world):
    return make_world(**QUICK)


@pytest.fixture
def sample(world):
    return Sample(world)


@pytest.fixture
def provider():
    with ProviderMock("openai") as mock:
        yield mock


@pytest.fixture
def connected(make_world, provider):
    """A world with the connection `openai`."""
    world = make_world(**QUICK, connections={"openai": provider.connection()})
    world.admin.client("secretsmanager").create_secret(Name="provider-key", SecretString=provider.key)
    return world
