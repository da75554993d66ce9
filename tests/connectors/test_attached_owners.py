"""Whether an attached app's chat still needs a trace that it shares with a chat of the built-in store."""

import pytest

from tests.connectors.stores import DELETED, SHARED, Deployed
from tests.langfuse_mock import LangfuseMock
from tests.mapped.conftest import attach, genu  # noqa: F401
from tests.mapped.test_outside_stores import deploy as connect


@pytest.mark.parametrize(
    ("mode", "is_alive", "outcome"),
    [("enforce", True, SHARED), ("enforce", False, DELETED), ("observe", False, SHARED)],
)
def test_a_trace_stays_while_the_apps_chat_lives_or_cannot_be_seen(
    world, request, monkeypatch, mode, is_alive, outcome
):
    monkeypatch.setattr("chatpurge.purge.erasing.asking_connectors.CONNECTION_SECONDS", 300)
    monkeypatch.setattr("chatpurge.purge.erasing.other_owners._SEARCH_SECONDS", 300)
    attached = request.getfixturevalue("genu")
    with LangfuseMock() as langfuse:
        world.admin.client("secretsmanager").create_secret(Name="langfuse-keys", SecretString=langfuse.key)
        connect(world, attached, langfuse.connection(), mode)
        world.pipeline.terms.refresh()
        trace = langfuse.add_trace("ours", tags=["account:acme"])
        langfuse.add_trace(
            attached.chats[0].id if is_alive else "unknown", tags=["account:acme"], trace=trace
        )
        app = Deployed(world, None)
        world.account().create_chat("u1", chat_id="ours")
        app.delete("ours")
        assert app.outcome("ours", connection="memory") == outcome
        assert langfuse.stored() == ({trace} if outcome == SHARED else set())
