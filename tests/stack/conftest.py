"""Two templates, each synthesized once: the default one, and one with every setting in use."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from chatpurge.deployment.settings import Settings
from chatpurge.local import tools

KEY = "arn:aws:kms:eu-west-1:111122223333:key/0a1b2c3d-1111-2222-3333-444455556666"
OLD_KEY = "arn:aws:kms:eu-west-1:111122223333:key/old"
FUNCTIONS = ["expire", "dispatch", "erase", "serve", "offboard", "announce", "discover"]
EVERYTHING = {
    "name": "staging",
    "backup_days": "0",
    "sweep_minutes": "60",
    "check_days": "7",
    "log_days": "7",
    "lanes": "64",
    "backend_calls_per_second": "400",
    "backend_concurrency": "50",
    "disposable": "true",
    "web": "true",
    "kms_key_arn": KEY,
    "other_kms_key_arns": [OLD_KEY],
    "chats_table": "restored-chats",
    "app_roles": '["arn:aws:iam::111122223333:role/chat-backend"]',
    "cors_origins": '["https://chat.example.com"]',
    "offboarding_sources": '["billing"]',
    "offboarding_senders": '["444455556666"]',
    "alarm_emails": '["oncall@example.com"]',
    "connections": {
        "openai": {"provider": "openai", "secret": "openai-key"},
        "tokyo": {"provider": "bedrock", "region": "ap-northeast-1"},
        "embeddings": {"provider": "s3vectors", "bucket": "embeddings", "index": "chats"},
        "search": {
            "provider": "opensearch",
            "base_url": "https://vpc-chat-search-abc123.eu-west-1.es.amazonaws.com",
            "index": "messages",
            "account_field": "tenant",
            "chat_field": "chat_id",
        },
        "memory": {"provider": "agentcore_memory", "memory": "chats-0123456789"},
        "vectors": {"provider": "lambda", "function": "erase-embeddings"},
    },
    "sources": {
        "watched": {"preset": "genu", "table": "watched-table", "bucket": "watched-files", "account": "a"},
        "sessions": {
            "preset": "strands",
            "bucket": "bare",
            "prefix": "app/{user}",
            "account": "a",
            "mode": "enforce",
        },
        "threads": {"preset": "langgraph", "table": "graph-table", "account": "a", "mode": "enforce"},
        "purged": {
            "preset": "bedrock-chat",
            "table": "purged-table",
            "bucket": "purged-files",
            "account": "a",
            "mode": "enforce",
            "kms_key_arn": "arn:aws:kms:eu-west-1:111122223333:key/theirs",
        },
    },
    "catalogue": {"openai": {"source": "Contract 12", "checked": "2026-12-01", "place": "EU"}},
}


def flat(value):
    """A template's value as plain data, with references written as `${Id}` or `${Id.Attribute}`."""
    match value:
        case {"Ref": name}:
            return f"${{{name}}}"
        case {"Fn::GetAtt": [name, attribute]}:
            return f"${{{name}.{attribute}}}"
        case {"Fn::Join": [separator, parts]}:
            return separator.join(str(flat(part)) for part in parts)
        case dict():
            return {key: flat(item) for key, item in value.items()}
        case list():
            return [flat(item) for item in value]
    return value


def listed(value):
    return value if isinstance(value, list) else [value]


@dataclass
class Synthesized:
    settings: Settings
    directory: Path
    stack: object

    def __post_init__(self):
        self.path = self.directory / f"{self.settings.stack_name}.template.json"
        self.resources = flat(json.loads(self.path.read_text())["Resources"])

    def of_type(self, kind):
        return {
            id: found["Properties"] for id, found in self.resources.items() if found["Type"] == f"AWS::{kind}"
        }

    def one(self, kind, prefix=""):
        (found,) = (properties for id, properties in self.of_type(kind).items() if id.startswith(prefix))
        return found

    def function(self, verb):
        return self.one("Lambda::Function", f"Functions{verb.capitalize()}")

    def statements(self):
        """Every identity policy's statements, by holder: "erase", "app", "scratch" and so on."""
        policies = self.of_type("IAM::Policy") | self.of_type("IAM::ManagedPolicy")
        found = {}
        for id, policy in policies.items():
            holder = id[:-8].removeprefix("Functions").removeprefix("Policies").partition("Role")[0].lower()
            found.setdefault(holder, []).extend(policy["PolicyDocument"]["Statement"])
        return found

    def actions(self, holder, resource=""):
        """What a holder may do to the resources whose name contains `resource`."""
        return {
            action
            for statement in self.statements()[holder]
            if any(resource in name for name in listed(statement["Resource"]))
            for action in listed(statement["Action"])
        }

    def statement(self, holder, action, resource=""):
        (found,) = (
            statement
            for statement in self.statements()[holder]
            if action in listed(statement["Action"]) and resource in str(statement["Resource"])
        )
        return found


def synthesize(context, directory):
    # Imported late: loading CDK starts Node, which no other test should wait for.
    os.environ.update(tools.QUIET_CDK)
    from aws_cdk import App

    from stacks.stack import ChatpurgeStack

    settings = Settings.from_context(context)
    app = App(outdir=str(directory))
    stack = ChatpurgeStack(app, settings)
    app.synth()
    return Synthesized(settings, directory, stack)
