import pytest
from pydantic import ValidationError

from chatpurge.connectors.connections import CONNECTIONS
from chatpurge.core.kinds import KINDS

OPENAI = {"provider": "openai", "secret": "key"}
TOKYO = {"provider": "bedrock", "region": "ap-northeast-1"}


def parse(settings):
    return CONNECTIONS.validate_python({"main": settings})["main"]


def test_every_provider_has_a_region_and_kinds_and_survives_json():
    connections = CONNECTIONS.validate_python(
        {
            "a": OPENAI,
            "b": TOKYO,
            "c": {"provider": "anthropic", "secret": "key"},
            "d": {"provider": "gemini", "secret": "key"},
            "e": {"provider": "vertex", "region": "asia-northeast1"},
            "v": {"provider": "s3vectors", "bucket": "embeddings", "index": "chats"},
            "s": {
                "provider": "opensearch",
                "base_url": "https://s.invalid",
                "index": "i",
                "account": "a",
                "chat_field": "c",
            },
            "m": {"provider": "agentcore_memory", "memory": "chats-0123456789"},
            "t": {
                "provider": "langfuse",
                "base_url": "https://t.invalid",
                "secret": "k",
                "project": "p",
                "account": "a",
            },
            "f": {"provider": "lambda", "function": "erase-embeddings"},
            "p": {
                "provider": "postgres",
                "secret": "app-db",
                "tables": [{"table": "Message", "account": "tenantId", "chat": "chatId"}],
            },
        }
    )
    assert {c.provider for c in connections.values()} == set(KINDS)
    assert [c.region for c in connections.values() if c.region] == ["ap-northeast-1", "asia-northeast1"]
    assert CONNECTIONS.validate_json(CONNECTIONS.dump_json(connections)) == connections


@pytest.mark.parametrize(
    "settings",
    [
        {"provider": "openai"},
        {"provider": "other"},
        {**OPENAI, "base_url": "http://example.com/v1"},
        {**OPENAI, "base_url": "http://localhost.example.com/v1"},
        {**OPENAI, "base_url": "https://user:password@example.com"},
        {**OPENAI, "base_url": "https://example.com/v1?x=1"},
        {**OPENAI, "base_url": "https://example.com:port"},
        {**OPENAI, "base_url": "example.com"},
        {**OPENAI, "secret": "*"},
        {**OPENAI, "project": "a\n"},
        {**TOKYO, "region": "tokyo"},
        {**TOKYO, "project": "proj_1"},
        {**TOKYO, "base_url": "https://bedrock-mantle.ap-northeast-1.api.aws/v1"},
        {**TOKYO, "base_url": "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1"},
        {"provider": "lambda", "function": "*"},
    ],
)
def test_unsafe_or_contradictory_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        parse(settings)


def test_a_key_pasted_into_the_settings_is_refused_and_not_printed():
    with pytest.raises(ValidationError, match="api_key") as refusal:
        parse({**OPENAI, "api_key": "sk-private"})
    assert "sk-private" not in str(refusal.value)


def test_a_bedrock_connection_names_its_least_privilege():
    runtime, mantle = parse(TOKYO), parse({**TOKYO, "endpoint": "mantle", "project": "proj_1"})
    assert runtime.actions == ("bedrock:DeleteInvoke",)
    assert mantle.actions == ("bedrock-mantle:DeleteInference", "bedrock-mantle:CancelInference")
    assert [c.resource(partition="aws", account="1") for c in (runtime, mantle)] == [
        "arn:aws:bedrock:ap-northeast-1:1:project/default",
        "arn:aws:bedrock-mantle:ap-northeast-1:1:project/proj_1",
    ]


@pytest.mark.parametrize("function", ["f:live", "arn:aws:lambda:us-east-1:000000000000:function:f:live"])
def test_a_function_is_given_by_name_or_arn(function):
    connection = parse({"provider": "lambda", "function": function})
    arn = connection.resource(partition="aws", region="us-east-1", account="000000000000")
    assert arn == "arn:aws:lambda:us-east-1:000000000000:function:f:live"
