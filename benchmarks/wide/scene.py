"""The deployment that every row is measured on.

Its size multiplies the numbers in `USUAL`. The user `ann`, with her five chats, is the same at every size. So
a row about her or one of her chats should not grow at all. Her account also has an attached app, which is
the dearer case.
"""

import json
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

from benchmarks.wide.meter import Meter
from chatpurge.core import clock, keys
from chatpurge.core.copies import Attempt
from chatpurge.ledger import holds
from chatpurge.ledger.secret import read_secret
from chatpurge.operations.call import Service
from chatpurge.purge.monitoring import dead_letters
from tests.langfuse_mock import LangfuseMock
from tests.mapped import apps
from tests.operations.sample import deliver, event
from tests.web.client import Pages, Visitor
from tests.world import START, World

USUAL = {
    "other accounts": 100,
    "holds on them": 20,
    "open purges in them": 100,
    "living chats of other users in the account, each with a tracked copy": 100,
    "folders, which hold half of those chats": 5,
    "erased chats in the request `big`": 40,
    "other requests": 3,
    "failing purges": 2,
    "messages in the chat `long`": 20,
    "files in the folder `f0`": 10,
    "chats in the attached app": 20,
}
ACCOUNT, TICKET = {"account_id": "acme"}, {"ticket": "T-9"}
DAY = f"{START:%Y-%m-%d}"


class _Visitor(Visitor):
    """It follows no redirect."""

    _is_sending = False

    def send(self, method, address, body=b"", headers=None):
        if self._is_sending:
            return self.page
        self._is_sending = True
        try:
            return super().send(method, address, body, headers)
        finally:
            self._is_sending = False


class Scene:
    """A property that fetches a handle starts the count again, so a row pays only for its own call."""

    def __init__(self, world, size, directory, langfuse, app):
        self.world, self.size, self.directory = world, size, directory
        self.deployment, self.account = world.deployment, world.account()
        self.api, self.pages = world.api, Pages(world)
        world.admin.client("secretsmanager").create_secret(Name="langfuse-keys", SecretString=langfuse.key)
        world.pipeline.deleter.notify = lambda *_, **__: Attempt("deleted")
        world.pipeline.deleter.delete = lambda _connection, _kind, remote_id, **_: (
            Attempt("pending", "Http401") if remote_id.startswith("stuck") else Attempt("deleted")
        )
        self._fill(app, *(size * number for number in USUAL.values()))
        self._cookies = {
            "console": self.pages.sign_in("operator").cookies,
            "admin": self.pages.sign_in("admin").cookies,
        }
        self._saved = self._copied(world.memory.dynamodb.tables, vars(world.memory.s3)), world.now
        self.meter = Meter(world)

    def _fill(self, app, accounts, held, backlog, chats, folders, erased, requests, failing, *contents):
        world, account = self.world, self.account
        self.erased = [self._chat(f"e{number}", f"gone{number % 4}").id for number in range(erased)]
        self._chat("erased", "ann").delete()
        self._purge("big", chat_ids=[*self.erased, "unknown"])
        for number in range(requests):
            self._purge(f"r{number}", user_id=self._chat(f"one{number}", f"left{number}").user)
        for number in range(failing):
            self._chat(f"stuck{number}", "unlucky").delete()
        self.deployment.create_account("closed")
        self.api("POST", "/v1/offboardings", account_id="closed", **TICKET)
        world.run_for(hours=3)

        for number in range(folders):
            account.create_folder("Folder", f"f{number}")
        for number in range(chats):
            self._chat(f"c{number}", f"u{number // 5}", f"f{number // 2 % folders}" if number % 2 else None)
        self._fill_contents(app, *contents)
        names = [self.deployment.create_account(f"tenant{number}").id for number in range(accounts)]
        for name in names[:: accounts // held]:
            holds.place(world.stores, name, user_id="suspect", ticket="L-1", actor="legal")
        self.hold = holds.place(world.stores, "acme", user_id="u1", ticket="L-2", actor="legal").id
        self.deployment.create_account("leaving")
        deliver(world, event(world, account_id="leaving"))
        world.sweep()
        world.look()
        for key in (keys.CURSOR_SECRET, keys.SEAL_SECRET):
            read_secret(world.stores, key)
        for number in range(backlog):
            world.account(names[number % 10]).create_chat("u1", chat_id=f"c{number}").delete()
        world.advance(minutes=1)

    def _fill_contents(self, app, messages, files, attached):
        for number in range(5):
            chat = self._chat(f"ann{number}", "ann", "f1" if number % 2 else None)
            chat.attach("result.csv", b"1,2")
        long = self._chat("long", "talker")
        for number in range(messages):
            long.append("user", "Why did churn rise in the third quarter?", f"m{number}")
        for _ in range(files):
            self.account.folder("f0").attach("notes.txt", b"notes")
        for number in range(attached):
            app.put(id=f"user#u{number}", createdDate=str(clock.now()), chatId=f"chat#c{number}")
        sandbox = keys.scratch_prefix("acme", "ann0") + "plot.png"
        self.account.chat("ann0").scratch_access()
        self.world.s3.put_object(Bucket="files", Key=sandbox, Body=b"plot")

    def _chat(self, chat_id, user, folder_id=None):
        chat = self.account.create_chat(user, "A title", chat_id, folder_id)
        chat.append("user", "Hello", "first")
        self.account.track(connection="openai", remote_id=f"{chat_id}-copy", model="gpt-5", chat_id=chat_id)
        return chat

    def _purge(self, request_id, **selection):
        self.api(
            "POST", "/v1/purges", **ACCOUNT, ticket=f"T-{request_id}", request_id=request_id, **selection
        )

    @staticmethod
    def _copied(tables, s3):
        # An item is replaced and never changed, so a table's copy can share its items.
        kept = {name: s3[name] for name in ("buckets", "_versions")}
        return {name: table.copy() for name, table in tables.items()}, deepcopy(kept)

    def measure(self, run):
        """What `run(scene)` costs. The stores and the clock are put back afterwards."""
        world, (stores, now) = self.world, self._saved
        self.meter.restart()
        try:
            run(self)
            return self.meter.read()
        finally:
            if self.meter.has_written:
                world.memory.dynamodb.tables, s3 = self._copied(*stores)
                vars(world.memory.s3).update(s3)
                self.meter.has_written = False
            world.advance(seconds=(now - world.now).total_seconds())
            for file in self.directory.iterdir():
                file.unlink()

    def given(self, prepared):
        """Leaves all that came before, such as preparing this value, out of the count."""
        self.meter.restart()
        return prepared

    @property
    def chat(self):
        return self.given(self.account.chat("ann0"))

    @property
    def long_chat(self):
        return self.given(self.account.chat("long"))

    @property
    def folder(self):
        return self.given(self.account.folder("f0"))

    @property
    def file(self):
        return self.given(self.chat.files()[0])

    @property
    def sandbox_file(self):
        return self.given(self.chat.sandbox_files()[0])

    @property
    def dead_letter(self):
        body = json.dumps(event(self.world, account_id="tenant11"))
        return self.given(self.sqs.send_message(QueueUrl=self.queue, MessageBody=body)["MessageId"])

    @property
    def chats_to_import(self):
        """Twenty at the usual size."""
        known = {"user_id": "ann", "created_at": START.isoformat()}
        return [{"chat_id": f"old{number}", **known} for number in range(20 * self.size)]

    def visitor(self, area):
        visitor = _Visitor(self.pages, area)
        visitor.cookies = dict(self._cookies[area])
        return visitor

    def cli(self, *arguments):
        result = self.world.cli(*arguments)
        # `status` and `check` exit with 1 when they have something to report.
        assert result.code in (0, 1), result.err
        assert "Error" not in result.err, result.err
        return result.out


@contextmanager
def scene(size):
    with ExitStack() as exits:
        enter, app = exits.enter_context, apps.preset("genu", START)
        langfuse = enter(LangfuseMock())
        connections = {
            "openai": {"provider": "openai", "secret": "unused"},
            "search": {"provider": "lambda", "function": "search"},
            "traces": {**langfuse.connection(), "account": "tenant12", "account_tag": None},
        }
        world = enter(World(web=True, connections=connections, sources={"app": app.source}))
        app.create(world.dynamodb, world.s3)
        made = Scene(world, size, Path(enter(TemporaryDirectory())), langfuse, app)
        made.sqs = world.admin.client("sqs")
        made.queue = made.sqs.create_queue(QueueName="dead-letters")["QueueUrl"]
        enter(mock.patch("tests.world.Service", partial(Service, dead_letters_url=made.queue)))
        # The world's clock stands still, so moto would wait for ever for a message.
        enter(mock.patch.object(dead_letters, "_WAIT_SECONDS", 0))
        # Deadlines go by real time, so on a busy machine they would decide the counts.
        enter(mock.patch.object(clock.Deadline, "passed", False))
        # On AWS these run in other functions, and no caller waits for them.
        enter(mock.patch("tests.world.sweep", SimpleNamespace(sweep=lambda *_, **__: None)))
        world.erase = world.look = lambda: None
        yield made
