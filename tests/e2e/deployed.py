"""A deployment as its users meet it: through the library, the CLI and the bus, each with its own policy."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

import boto3
from botocore.exceptions import ClientError

from chatpurge import NotFound
from chatpurge.core.config import Config, parameter_name
from chatpurge.deployment.settings import Settings
from chatpurge.local import applied, isolated
from tests.e2e.raw_client import RawClient

# A test can wait for the schedule, and has time to act inside each period on a busy machine.
SETTINGS = {"sweep_minutes": 1, "cooldown_seconds": 10, "second_pass_seconds": 10, "grace_seconds": 20}
CHATPURGE = Path(sys.executable).with_name("chatpurge")
# Only a broken pipeline waits this long.
PATIENCE_SECONDS = 900


def eventually(find, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return found


def policy(*statements):
    return json.dumps(
        {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **one} for one in statements]}
    )


class Deployed:
    """`role` is such as "app" or "export", for that managed policy alone; None is the admin."""

    def __init__(self, stack):
        self.stack = stack
        self.stack_name = Settings(name=stack.name).stack_name
        self.variables = cache(self._variables)
        self.client = cache(self._client)
        self.api = cache(self._api)
        self.connections = {}
        self._added = {}

    @property
    def outputs(self):
        return self.stack.outputs

    @property
    def config(self):
        parameter = self.client("ssm").get_parameter(Name=parameter_name(self.stack.name))
        return Config.model_validate_json(parameter["Parameter"]["Value"])

    @cached_property
    def root_arn(self):
        _, partition, _, _, account, _ = self.client("sts").get_caller_identity()["Arn"].split(":", 5)
        return f"arn:{partition}:iam::{account}:root"

    def own_name(self, purpose):
        """For a role, queue or table that a test makes. A throwaway copy removes these with itself."""
        return f"{self.stack_name}-test-{purpose}"

    def acting_as(self, role):
        """Inside this block, `chatpurge.connect()` and new boto3 sessions have the role's credentials."""
        return applied(self.variables(role))

    def cli(self, *arguments, role="operator", stdin="", check=True, timeout=PATIENCE_SECONDS):
        done = subprocess.run(
            [CHATPURGE, *map(str, arguments)],
            env=isolated(self.variables(role)),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or done.returncode == 0, (
            f"{arguments} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done

    def cli_json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def receipt(self, account, **subject):
        """Empty while there is none."""
        with suppress(NotFound):
            return self.api().get("/v1/receipts", account_id=account, **subject)
        return {}

    def await_receipt(self, account, *states, waiting_on=None, hurry=True, **subject):
        """`hurry` dispatches meanwhile, which spares the wait for the schedule."""

        def reached():
            if hurry:
                self.api().post("/v1/runs", sweep=False)
            receipt = self.receipt(account, **subject)
            is_there = receipt.get("state") in states or (
                waiting_on and receipt.get("waiting_on") == waiting_on
            )
            if hurry and not is_there:
                time.sleep(1)
            return is_there and receipt

        return eventually(reached, f"{account} {subject} to be {states or waiting_on}")

    def send_event(self, name, detail, *, source="account-system", **entry):
        entry |= {"Source": source, "DetailType": name, "Detail": json.dumps(detail)}
        answer = self.client("events").put_events(Entries=[{"EventBusName": self.config.bus, **entry}])
        assert not answer["FailedEntryCount"]

    def logs(self, function):
        """All that a function, such as "erase", has logged."""
        return self.log_group(f"/aws/lambda/{self.stack_name}-{function}")

    def log_group(self, name):
        pages = self.client("logs").get_paginator("filter_log_events").paginate(logGroupName=name)
        return "\n".join(pages.search("events[].message"))

    def redeploy(self, **settings):
        """Keeps the data. These replace what an earlier call added; see `LAST` in conftest.py."""
        entries = {
            setting: dict.fromkeys(self._added.get(setting, ())) | settings.get(setting, {})
            for setting in ("connections", "sources")
        }
        self.stack.up(SETTINGS | {"chats_table": None} | settings | entries)
        self._added = settings
        self.connections = settings.get("connections", {})

    def _api(self, role="operator"):
        """The CLI's client in this process, for a call that must land inside a cooldown."""
        with self.acting_as(role):
            return RawClient(self.stack.name)

    def _client(self, service, role=None):
        with self.acting_as(role):
            return boto3.Session().client(service)

    def _variables(self, role=None):
        if role is None:
            return self.stack.variables
        iam, name = self.client("iam"), self.own_name(role)
        trust = policy({"Principal": {"AWS": self.root_arn}, "Action": "sts:AssumeRole"})
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        iam.attach_role_policy(RoleName=name, PolicyArn=self.outputs[f"{role.capitalize()}PolicyArn"])
        return eventually(lambda: self.assume(arn), f"IAM to let {name} read the configuration")

    def assume(self, arn):
        # On AWS, a new role and its policy take some seconds to count.
        with suppress(ClientError):
            issued = self.client("sts").assume_role(RoleArn=arn, RoleSessionName="e2e")["Credentials"]
            variables = self.stack.variables | {
                "AWS_ACCESS_KEY_ID": issued["AccessKeyId"],
                "AWS_SECRET_ACCESS_KEY": issued["SecretAccessKey"],
                "AWS_SESSION_TOKEN": issued["SessionToken"],
            }
            with applied(variables):
                boto3.Session().client("ssm").get_parameter(Name=parameter_name(self.stack.name))
            return variables
        return None
