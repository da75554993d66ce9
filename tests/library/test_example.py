import re
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import chatpurge
from examples import chat_backend
from tests.provider_mock import ProviderMock

GUIDE = Path(__file__).parents[2] / "docs" / "integrating.md"


@pytest.fixture
def provider():
    with ProviderMock("openai") as mock:
        yield mock


@pytest.fixture
def world(make_world, provider):
    world = make_world(connections={"openai": provider.connection()})
    world.admin.client("secretsmanager").create_secret(Name="provider-key", SecretString=provider.key)
    return world


@pytest.fixture
def client(world, provider, monkeypatch):
    monkeypatch.setattr("chatpurge.store.connecting.connect", lambda name, session: world.deployment)
    monkeypatch.setenv("OPENAI_API_KEY", provider.key)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url)
    with TestClient(chat_backend.app, headers={"X-Account": "acme", "X-User": "u1"}) as started:
        yield started


def start(client, title="Churn"):
    return "/chats/" + client.post("/chats", json={"title": title}).json()["id"]


def ask(client, chat, id, text="Why?"):
    return client.post(f"{chat}/messages", json={"id": id, "text": text})


def test_the_example_holds_a_conversation_and_deleting_it_leaves_nothing(world, provider, client):
    chat = start(client)
    assert ask(client, chat, "m1").text == "Hello"
    assert [(one["role"], one["content"]) for one in client.get(f"{chat}/messages").json()] == [
        ("user", "Why?"),
        ("assistant", "Hello"),
    ]
    assert len(provider.stored()) == 1

    assert client.delete(chat).status_code == 204
    assert ask(client, chat, "m2").status_code == 404
    world.settle()
    assert (world.content(), provider.stored()) == ({}, set())


def test_regenerating_drops_that_reply_and_all_after_it_and_never_a_question(provider, client):
    chat = start(client)
    ask(client, chat, "m1")
    ask(client, chat, "m2", "And then?")
    before = [one["id"] for one in client.get(f"{chat}/messages").json()]
    assert client.post(f"{chat}/messages/m1/regenerate").status_code == 404

    assert client.post(f"{chat}/messages/{before[1]}/regenerate").text == "Hello"
    assert provider.requests[-1].json["input"] == [{"role": "user", "content": "Why?"}]
    question, reply = (one["id"] for one in client.get(f"{chat}/messages").json())
    assert (question, reply in before) == ("m1", False)


def test_the_sidebar_has_the_callers_chats_by_their_last_message(world, client):
    older = start(client, "Older")
    world.advance(minutes=10)
    start(client, "Newer")
    world.account().create_chat(user="u2", title="Theirs")
    world.advance(minutes=10)
    ask(client, older, "m1")
    assert [one["title"] for one in client.get("/chats").json()["chats"]] == ["Older", "Newer"]
    assert client.get("/chats", params={"cursor": "nonsense"}).status_code == 400


def test_another_user_reaches_nothing_of_a_chat_and_gets_no_admin_link(world, client):
    chat = start(client)
    ask(client, chat, "m1")
    reply, before = client.get(f"{chat}/messages").json()[1]["id"], world.content()
    client.headers["X-User"] = "u2"
    answers = [
        client.get(f"{chat}/messages"),
        ask(client, chat, "m2"),
        client.post(f"{chat}/messages/{reply}/regenerate"),
        client.delete(chat),
        client.get("/admin/retention"),
    ]
    assert [answer.status_code for answer in answers] == [404, 404, 404, 404, 403]
    assert world.content() == before


def test_no_reply_is_stored_to_a_chat_that_went_while_it_streamed(world, provider, client, monkeypatch):
    chat, answer = world.account().create_chat(user="u1"), provider.answer
    monkeypatch.setattr(provider, "answer", lambda request: chat.delete() or answer(request))
    assert ask(client, f"/chats/{chat.id}", "m1").text == "Hello"
    monkeypatch.setattr(provider, "answer", answer)
    assert ("Why?" in str(world.content()), "Hello" in str(world.content())) == (True, False)
    world.settle()
    assert (world.content(), provider.stored()) == ({}, set())


def test_the_guides_first_example_runs(world, monkeypatch):
    monkeypatch.setattr(chatpurge, "connect", lambda: world.deployment)
    names = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1], names)
    world.settle()
    assert names["account"].chats() == []
    assert [file.name for file in names["folder"].files()] == ["churn.csv"]
