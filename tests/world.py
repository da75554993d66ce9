"""The real library, pipeline, API and CLI in one process, under a clock that only the test moves.

DynamoDB and S3 are the stores in memory, or moto's with `pytest --moto`. Other services are always moto's.
"""

import json
import os
import sys
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from io import StringIO
from types import SimpleNamespace
from unittest import mock
from urllib.parse import parse_qsl, urlencode, urlsplit

import time_machine
from botocore.awsrequest import AWSResponse

from chatpurge import Deployment
from chatpurge.aws.clients import Clients
from chatpurge.aws.stores import Stores
from chatpurge.cli.main import main
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.config import Config, Policy, parameter_name
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import lane_use, records
from chatpurge.operations.api import app, callers, routes
from chatpurge.operations.call import Service
from chatpurge.purge.erasing import lanes
from chatpurge.purge.monitoring import connection_trial
from chatpurge.purge.triggers import sweep
from chatpurge.retention.discovery import looking
from chatpurge.store import ids_only
from tests import tables
from tests.attribute_access import partition_of, requests_of
from tests.discovery.aws_account import AwsAccount
from tests.memory.clients import MemoryAws
from tests.memory.kms import SIGNING_KEY, MemoryKms
from tests.sessions import ENDPOINT, OfflineSession, borrowed_session, moto_answering

OFFLINE = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": ENDPOINT,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
START = datetime(2026, 6, 1, 12, tzinfo=UTC)
OPERATOR = "arn:aws:sts::123456789012:assumed-role/operator/on-call"
_IN_API = ContextVar("in_api", default=False)


class Crash(BaseException):
    """The process dies. No handler may catch it."""


class ReadsContent(BaseException):
    """The API made a read that the IAM policy of `serve` refuses. No emulator enforces that policy."""


def _run(in_api, work, *arguments):
    """What the API starts runs in another function, under another policy."""
    token = _IN_API.set(in_api)
    try:
        return work(*arguments)
    finally:
        _IN_API.reset(token)


def check_reads_no_content(operation, params):
    if operation not in ("GetItem", "BatchGetItem", "Query", "Scan"):
        return
    for table, action, request in requests_of(operation, params):
        if table == "chats" and "IndexName" not in request:
            named = set(request.get("ExpressionAttributeNames", {}).values())
            is_projected = "ProjectionExpression" in request and named.isdisjoint(
                {"content", *ids_only.CONTENT}
            )
            is_moved = action != "Scan" and partition_of(request).startswith(keys.HIDDEN)
            if action == "GetItem" or not (is_projected or is_moved):
                raise ReadsContent(f"use get_many or a query, and project no content: {request}")


def gateway_allows(role, method, path):
    patterns = ["*"] if role == "operator" else routes.iam_patterns(role)
    return any(fnmatchcase(method + path, pattern) for pattern in patterns)


class World:
    on_moto = False

    def __init__(self, **settings):
        self.settings = Settings.from_context(settings, emulated=True)
        self.config = Config(
            **self.settings.model_dump(include=set(Policy.model_fields)),
            region="us-east-1",
            chats_table="chats",
            ledger_table="ledger",
            audit_table="audit",
            bucket="files",
            bus="chatpurge",
            api_url=ENDPOINT,
            scratch_role_arn="arn:aws:iam::123456789012:role/scratch",
            signing_key=SIGNING_KEY,
            web_url=(self.settings.web_url or "https://pages.test") if self.settings.web else "",
            sessions_table="sessions" if self.settings.web else "",
            providers={name: one.provider for name, one in self.settings.connections.items()},
            keeps_user_ids=self.settings.published_names.get("keeps_user_ids", False),
            compatible=self.settings.published_names.get("compatible"),
            regions=self.settings.published_names.get("regions"),
        )
        self._exits = ExitStack()
        self.kms = MemoryKms()
        self.aws = AwsAccount()
        self._hooks = []
        self._in_hook = False

    def __enter__(self):
        enter = self._exits.enter_context
        enter(mock.patch.dict(os.environ, OFFLINE))
        self._traveller = enter(time_machine.travel(START, tick=False))
        enter(mock.patch("time.sleep", lambda seconds: self.advance(seconds=seconds)))
        # This one is real time, and on a busy machine it would decide what a test sees.
        enter(mock.patch("chatpurge.operations.purging._HIDING_SECONDS", 60))
        enter(moto_answering())
        self.memory = None if self.on_moto else MemoryAws()
        # `admin` is the test's own: no hook sees its calls.
        self.admin = enter(borrowed_session(self.memory))
        self.session = enter(borrowed_session(self.memory, watcher=self))
        self.dynamodb, self.s3 = self.admin.client("dynamodb"), self.admin.client("s3")
        tables.create_stores(self.admin, self.config)
        # One thread, so that hooks see the calls in one order. moto also loses writes under several.
        self.stores = Stores(self.config, Clients(self.session), threads=1)
        self.pipeline = Pipeline(self.stores, self.settings)
        self.deployment = Deployment(self.stores)
        return self

    def __exit__(self, *_):
        self._exits.close()

    def new_session(self):
        return OfflineSession(self.memory)

    def account(self, account_id="acme"):
        return self.deployment.account(account_id)

    # Time and the pipeline

    @property
    def now(self):
        return datetime.now(UTC)

    def advance(self, **duration):
        self._traveller.shift(timedelta(**duration))

    def sweep(self, seconds=60):
        return sweep.sweep(self.pipeline, Deadline(seconds))

    def look(self, seconds=60):
        """Discovery, of the backups, streams and logs that the test has put into `self.aws`."""
        looking.look(self.pipeline, self.aws.connect, self.aws.alarm, Deadline(seconds))

    def erase(self):
        """Do all that is due now, in every lane."""
        names = self._lanes()
        while sum(lanes.drain(self.pipeline, lane, Deadline(60))["steps"] for lane in names):
            pass

    def _lanes(self):
        # As a dispatch learns them. No hook sees it, so a test's faults strike the work itself.
        with mock.patch.object(self, "_in_hook", True):
            return keys.lanes(lane_use.include(self.stores, self.config.lanes).most)

    def first_pass(self):
        self.run_for(seconds=self.config.cooldown_seconds + 120)

    def run_for(self, **duration):
        """Erase as the schedule would, moving the clock from one due time to the next. No sweeps."""
        end = clock.now() + timedelta(**duration) // timedelta(milliseconds=1)
        while True:
            self.erase()
            if clock.now() >= end:
                return
            due = [records.next_due(self.stores, lane) for lane in self._lanes()]
            self.advance(milliseconds=max(1, min([end, *filter(None, due)]) - clock.now()))

    def settle(self):
        """Sweep, then run for long enough that all that can be confirmed is."""
        self.sweep()
        self.run_for(seconds=3 * (self.config.cooldown_seconds + self.config.second_pass_seconds))

    def lapse(self):
        """Remove the rows that DynamoDB's TTL may have removed by now."""
        for table in ("ledger", "audit"):
            for (pk, sk), row in self.rows(table).items():
                if row.get("expires_at", float("inf")) <= self.now.timestamp():
                    self.dynamodb.delete_item(TableName=table, Key={"pk": {"S": pk}, "sk": {"S": sk}})

    # The stores, read directly

    def rows(self, table="chats"):
        return tables.read_table(self.dynamodb, table)

    def objects(self):
        return tables.read_bucket(self.s3, self.config.bucket)

    def content(self):
        """Every row of the chats table, and every version, marker and upload of the bucket."""
        return self.rows() | self.objects()

    def content_but_counts(self):
        """A living chat's row goes on counting the scratch files that it ever had."""
        return {
            key: {n: v for n, v in value.items() if n != "scratch_files"}
            if isinstance(value, dict)
            else value
            for key, value in self.content().items()
        }

    # Faults and interleavings

    @contextmanager
    def hook(self, operation, action, *, after=False, when=lambda params: True, times=None):
        """Call `action(params)` before or after the product's matching AWS calls. "*" matches all.

        It may raise, or call the product itself. A dict that it returns before a call stands in for
        AWS's answer, and one with "Error" is raised as botocore would.
        """
        hook = SimpleNamespace(
            operation=operation, action=action, after=after, when=when, left=times, calls=0
        )
        self._hooks.append(hook)
        try:
            yield hook
        finally:
            self._hooks = [other for other in self._hooks if other is not hook]

    def _run_hooks(self, operation, params, after):
        for hook in [] if self._in_hook else list(self._hooks):
            if (
                hook.after == after
                and hook.operation in ("*", operation)
                and hook.left != 0
                and hook.when(params)
            ):
                hook.calls += 1
                hook.left = hook.left and hook.left - 1
                self._in_hook = True
                try:
                    answer = hook.action(params)
                finally:
                    self._in_hook = False
                if isinstance(answer, dict) and not after:
                    return answer
        return None

    def before_call(self, operation, params):
        if _IN_API.get() and not self._in_hook:
            check_reads_no_content(operation, params)
        answer = self._run_hooks(operation, params, after=False)
        if answer is None:
            answer = self.kms.answer(operation, params)
        return (
            None
            if answer is None
            else (AWSResponse(ENDPOINT, 400 if "Error" in answer else 200, {}, None), answer)
        )

    def after_call(self, operation, params):
        self._run_hooks(operation, params, after=True)

    # The API and the CLI

    # Whose managed policy the caller has.
    role = "operator"

    def _serve(self, method, url, body, start_lanes=lambda: None):
        parts = urlsplit(url)
        if parts.path != routes.PAGE_CALLS and not gateway_allows(self.role, method, parts.path):
            return {"statusCode": 403, "body": '{"message": "Forbidden"}'}
        event = {
            "version": "2.0",
            "rawPath": parts.path,
            "rawQueryString": parts.query,
            "queryStringParameters": dict(parse_qsl(parts.query, keep_blank_values=True)),
            "headers": {"content-type": "application/json"},
            "body": body,
            "requestContext": {
                "stage": "$default",
                "http": {"method": method, "path": parts.path},
                "authorizer": {"iam": {"userArn": OPERATOR}},
            },
        }
        start_sweep = lambda: sweep.sweep(self.pipeline, Deadline(60), scheduled=False)  # noqa: E731
        # A lambda, because making a MagicMock for each call would slow the simulation.
        with mock.patch.object(callers, "may_list_holds", lambda *_, **__: self.role != "app"):  # noqa: PT008
            service = Service(
                self.pipeline,
                *(partial(_run, False, work) for work in (start_lanes, start_sweep, self.look)),
                ask_eraser=partial(_run, False, connection_trial.run, self.pipeline),
            )
            return _run(True, app.serve, service, event, None)

    def gateway(self, start_lanes=lambda: None):
        """Callers of the API that are made in this block reach `app.serve`."""

        def send(request):
            body = request.body and request.body.decode()
            answer = self._serve(request.method, request.url, body, start_lanes)
            return SimpleNamespace(status_code=answer["statusCode"], content=answer["body"].encode())

        return mock.patch("chatpurge.aws.api.URLLib3Session", return_value=SimpleNamespace(send=send))

    def api(self, method, path, expect=200, **arguments):
        if method == "GET":
            answer = self._serve(method, f"{path}?{urlencode(arguments)}", None)
        else:
            answer = self._serve(method, path, json.dumps(arguments))
        assert answer["statusCode"] == expect, answer["body"]
        return json.loads(answer["body"])

    def receipt(self, account_id="acme", **subject):
        return self.api("GET", "/v1/receipts", account_id=account_id, **subject)

    def cli(self, *arguments, stdin=""):
        """Run the command. Its API calls go to `app.serve`, and a dispatch erases what is due at once.

        `--wait` polls through the whole cooldown, so give such a test short ones.
        """

        self.admin.client("ssm").put_parameter(
            Name=parameter_name(self.config.name),
            Value=self.config.model_dump_json(),
            Type="String",
            Overwrite=True,
        )
        out, err, code = StringIO(), StringIO(), 0
        with (
            self.gateway(self.erase),
            mock.patch("chatpurge.cli.client.default_session", return_value=self.admin),
            mock.patch.object(sys, "argv", ["chatpurge", *map(str, arguments)]),
            mock.patch.object(sys, "stdin", StringIO(stdin)),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as stop:
                code = stop.code
        return SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())


class MotoWorld(World):
    on_moto = True
