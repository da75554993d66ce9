import pytest

from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from tests.mapped import apps


@pytest.fixture
def attach(world):
    """`attach(app, **settings)` creates its stores if need be, and redeploys with it as source `app`."""

    def deploy(app, **settings):
        if not hasattr(app, "dynamodb"):
            app.create(world.dynamodb, world.s3)
        source = app.source | {"mode": "enforce"} | settings
        world.settings = Settings.from_context({"sources": {"app": source}})
        # The functions get their settings as JSON.
        world.pipeline = Pipeline(
            world.stores, Settings.model_validate_json(world.settings.model_dump_json())
        )
        return app

    return deploy


@pytest.fixture
def genu(world, attach):
    return attach(apps.preset("genu", world.now))


@pytest.fixture
def bedrock(world, attach):
    return attach(apps.preset("bedrock-chat", world.now))


@pytest.fixture
def helpdesk(world, attach):
    return attach(apps.helpdesk(world.now))


@pytest.fixture
def purge(world):
    def request(*chats, account="acme", **selector):
        selector |= {"chat_ids": [getattr(chat, "id", chat) for chat in chats]} if chats else {}
        return world.api("POST", "/v1/purges", account_id=account, ticket="T-1", **selector)["request_id"]

    return request


@pytest.fixture
def finish(world):
    """Both passes, with no sweep."""
    return lambda: world.run_for(hours=3)
