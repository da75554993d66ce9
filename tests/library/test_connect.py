import json
import subprocess
import sys

import pytest

import chatpurge
from chatpurge import ChatpurgeError, Gone, InvalidInput


def publish(world, name, **changes):
    value = json.dumps(world.config.model_dump() | {"name": name} | changes)
    world.admin.client("ssm").put_parameter(Name=f"/chatpurge/{name}/config", Value=value, Type="String")


def test_the_name_is_the_argument_or_the_variable_or_the_default(world, monkeypatch):
    for name in ("chatpurge", "staging", "eu"):
        publish(world, name)
    monkeypatch.delenv("CHATPURGE_NAME", raising=False)
    assert chatpurge.connect(session=world.session).name == "chatpurge"
    monkeypatch.setenv("CHATPURGE_NAME", "staging")
    assert chatpurge.connect(session=world.session).name == "staging"
    assert chatpurge.connect("eu", session=world.session).name == "eu"


def test_a_connection_reaches_the_stores_that_ssm_names_and_ignores_new_fields(world):
    publish(world, "eu", added_later=True)
    chat = chatpurge.connect("eu", session=world.session).account("acme").create_chat(user="u1")
    assert world.account().chat(chat.id).user == "u1"


def test_a_missing_deployment_is_never_taken_for_a_deleted_chat(world):
    with pytest.raises(ChatpurgeError, match="no deployment named 'prod' in us-east-1") as caught:
        chatpurge.connect("prod", session=world.session)
    assert not isinstance(caught.value, Gone)


@pytest.mark.parametrize("name", ["", "Prod", "a/../b", "a" * 25, 7])
def test_a_malformed_name_is_refused_and_does_not_mean_the_default(world, name):
    publish(world, "chatpurge")
    with pytest.raises(InvalidInput, match="name must be 2 to 24"):
        chatpurge.connect(name, session=world.session)


@pytest.mark.parametrize(("version", "remedy"), [(1, "deploy it again"), (3, "upgrade chatpurge")])
def test_a_deployment_in_another_format_is_refused(world, version, remedy):
    publish(world, "eu", version=version)
    with pytest.raises(ChatpurgeError, match=remedy):
        chatpurge.connect("eu", session=world.session)


def test_a_missing_region_is_named(world, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(ChatpurgeError, match="AWS_DEFAULT_REGION"):
        chatpurge.connect(session=world.new_session())


def test_importing_the_library_makes_no_client_and_loads_no_tooling():
    program = (
        "import sys, botocore.session; botocore.session.Session.create_client = None;"
        "import chatpurge; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    unwanted = {"aws_cdk", "typer", "rich", "jinja2", "openai", "chatpurge.cli", "chatpurge.purge"}
    assert "chatpurge" in loaded.split()
    assert unwanted.isdisjoint(loaded.split())
