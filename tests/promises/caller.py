"""The program's ways into a deployment. Only this file may follow a change of the product's insides."""

import json
import os
import shlex
from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

from chatpurge.deployment.settings import Settings
from functions import offboard, wiring
from tests.library.kit import announced
from tests.mapped import apps
from tests.promises import program
from tests.provider_mock import ProviderMock
from tests.world import START, World

_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def shape(value, path=""):
    """Every path in a JSON value and, unless it is null there, the path with its type."""
    yield path
    if value is not None:
        yield f"{path}:{_JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for name, item in value.items():
            yield from shape(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from shape(item, f"{path}[]")


class Caller:
    """Keeps in `shapes` what each command, route and event has answered with."""

    def __init__(self, world, provider, app):
        self.world, self.provider, self.app = world, provider, app
        self.shapes = defaultdict(set)

    def note(self, label, answer):
        self.shapes[label].update(shape(answer))
        return answer

    def text(self, line, code=0):
        done = self.world.cli(*shlex.split(line))
        assert done.code == code, done.out + done.err
        return done.out

    def cli(self, line, code=0):
        return self.note(line.split()[0], json.loads(self.text(f"{line} --json", code)))

    def api(self, route, expect=200, **arguments):
        return self.note(f"{route} {expect}", self.world.api(*route.split(), expect, **arguments))

    def send(self, name, **detail):
        """Deliver an event as the bus does: through the queue, to its function."""
        now = self.world.now
        event = {"source": "account-system", "detail-type": name, "time": now.isoformat(), "detail": detail}
        sent = {"SentTimestamp": str(int(now.timestamp() * 1000))}
        message = {"messageId": "1", "body": json.dumps(event), "attributes": sent}
        with (
            mock.patch.multiple(wiring, pipeline=lambda: self.world.pipeline, start_lanes=self.world.erase),
            mock.patch.dict(os.environ, CHATPURGE_DEAD_LETTERS_URL="unused"),
        ):
            assert offboard.handler({"Records": [message]}, None) == {"batchItemFailures": []}

    def events(self):
        return [self.note(event["detail-type"], event) for event in announced(self.world)]

    def finish(self):
        """Let all that is under way come to its end."""
        self.world.sweep()
        self.world.run_for(minutes=5)

    def check_settings(self, context):
        Settings.from_context(context)


@contextmanager
def deployment(*, attached=False):
    app = apps.preset("genu", START) if attached else None
    with ProviderMock("openai") as provider:
        settings = {"cooldown_seconds": 10, "second_pass_seconds": 20, "grace_seconds": 60}
        settings["connections"] = {"main": provider.connection()}
        with World(**settings, sources={"app": app.source} if app else {}) as world:
            world.admin.client("secretsmanager").create_secret(Name="provider-key", SecretString=provider.key)
            parameter = {"Name": "/chatpurge/chatpurge/config", "Value": world.config.model_dump_json()}
            world.admin.client("ssm").put_parameter(**parameter, Type="String")
            if app:
                app.create(world.dynamodb, world.s3)
            yield Caller(world, provider, app)


def run(part, folder):
    """Run one part of the program on a new deployment. Returns the shapes of its answers."""
    with deployment(attached=part in program.NEED_AN_ATTACHED_APP) as caller:
        part(caller, folder)
    return {label: sorted(paths) for label, paths in caller.shapes.items()}
