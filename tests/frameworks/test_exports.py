"""The person whom an export is about can read it, whichever framework wrote the chat."""

import asyncio
import json
import re
import zipfile
from importlib import import_module

import pytest


def scripted(framework):
    return import_module(f"tests.frameworks.scripted.{framework}")


@pytest.fixture
def export(world, tmp_path):
    def run(*arguments):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.zip"
        done = world.cli("export", "acme", *(arguments or ("--user", "u1")), "--to", path, "--ticket", "T")
        assert done.code == 0, done.err
        with zipfile.ZipFile(path) as zipped:
            return {name: zipped.read(name) for name in zipped.namelist()}

    return run


def sections(files):
    """The turns of `chat.md`, under each of its titles."""
    _, *parts = re.split(r"^# ", files["chats/c1/chat.md"].decode(), flags=re.MULTILINE)
    return [[tuple(turn.strip().split("\n\n", 1)) for turn in part.split("\n## ")[1:]] for part in parts]


def turns(*texts):
    return [turn for text in texts for turn in (("user", text), ("assistant", f"re: {text}"))]


def left_out(files):
    return [one.get("connection", one["what"]) for one in json.loads(files["manifest.json"])["left_out"]]


@pytest.mark.parametrize("framework", ["langgraph", "strands", "openai_agents"])
def test_the_conversation_is_there_once_and_in_order_also_under_a_hold(world, export, framework):
    texts = ("売上は?", "b", "b", "." * 70_000)
    for text in texts:
        scripted(framework).talk(world.account(), "c1", "u1", text)
    files = export()
    assert sections(files) == [turns(*texts)]
    assert [one["role"] for one in json.loads(files["chats/c1/chat.json"])["messages"]] == 4 * [
        "user",
        "assistant",
    ]

    hold = world.api("POST", "/v1/holds", account_id="acme", ticket="T-1", user_id="u1")["id"]
    world.account().chat("c1").delete()
    assert sections(export("--hold", hold)) == [turns(*texts)]


@pytest.mark.parametrize("delta", [False, True])
def test_a_removed_message_that_is_still_stored_is_shown_apart(world, export, delta):
    from langchain_core.messages import RemoveMessage

    own = scripted("langgraph")
    state = own.DeltaMessages if delta else own.MessagesState
    app = own.graph(own.Checkpointer(world.account()), own.answer, state=state)
    for text in "abc":
        app.invoke({"messages": [{"role": "user", "content": text}]}, own.config())
    removed = app.get_state(own.config()).values["messages"][:4]
    app.update_state(own.config(), {"messages": [RemoveMessage(one.id) for one in removed]})
    assert sections(export()) == [turns("c"), turns("a", "b")]


def test_a_graph_without_messages_shows_its_values_and_a_tools_call_is_shown(world, export):
    from langchain_core.messages import AIMessage

    own = scripted("langgraph")
    call = {"name": "churn", "args": {"rate": float("nan")}, "id": "1"}
    app = own.graph(
        own.Checkpointer(world.account()), lambda state: {"answer": state["question"] * 2}, state=dict
    )
    for text in "ab":
        app.invoke({"question": text}, own.config())
    earlier = [("question", "a"), ("answer", "aa"), ("question", "b")]
    assert sections(export()) == [[], [("answer", "bb")], earlier]

    app.update_state(own.config(), {"history": [AIMessage("", tool_calls=[call])]})
    [(role, shown)] = sections(export())[0]
    assert (role, json.loads(shown.strip("`json"))["args"]) == ("assistant", {"rate": "NaN"})


def test_what_only_a_strands_snapshot_has_is_shown(world, export):
    scripted("strands").agent(world.account(), state={"plan": "pro"})("a")
    assert sections(export()) == [turns("a"), [("plan", "pro")]]


@pytest.mark.parametrize("framework", ["langgraph", "openai_agents"])
def test_an_export_says_that_it_cannot_show_what_the_app_encrypted(world, export, framework):
    own = scripted(framework)
    if framework == "langgraph":
        from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

        class Reversing:
            def encrypt(self, data):
                return "reversed", data[::-1]

            def decrypt(self, _, data):
                return data[::-1]

        saver = own.Checkpointer(world.account(), serde=EncryptedSerializer(Reversing()))
        own.graph(saver, own.answer).invoke({"messages": ["a"]}, own.config())
    else:
        from agents.extensions.memory.encrypt_session import EncryptedSession

        session = EncryptedSession("c1", own.Session(world.account(), "c1", user="u1"), "a test's key")
        asyncio.run(session.add_items([{"role": "user", "content": "a"}]))
    files = export()
    assert "encoded" in left_out(files)
    assert b"the app encrypted" in files["LEFT-OUT.md"]


def test_an_export_names_the_connected_stores_and_the_chats_of_no_user_that_it_leaves_out(
    make_world, tmp_path
):
    world = make_world(connections={"search": {"provider": "lambda", "function": "erase-search"}})
    world.account().create_chat("u1", chat_id="c1").append("user", "mine")
    world.account().create_chat("anonymous").append("user", "<ANYBODY'S>")
    hold = world.api("POST", "/v1/holds", account_id="acme", ticket="T-1", user_id="u1")["id"]
    for name, scope in (("user.zip", ("--user", "u1")), ("hold.zip", ("--hold", hold))):
        assert world.cli("export", "acme", *scope, "--to", tmp_path / name, "--ticket", "T").code == 0
        with zipfile.ZipFile(tmp_path / name) as zipped:
            files = {name: zipped.read(name) for name in zipped.namelist()}
        assert left_out(files) == ["search", "unknown_user", "hidden", "backups_and_logs"]
        assert b"the connected store search (lambda)" in files["LEFT-OUT.md"]
        assert b"<ANYBODY'S>" not in b"".join(files.values())


def test_a_chats_own_export_has_a_threads_messages(world):
    scripted("langgraph").talk(world.account(), "c1", "u1", "a")
    chat = world.account().chat("c1")
    assert [(one["role"], one["content"]) for one in json.loads(chat.export("json"))["messages"]] == turns(
        "a"
    )
    assert chat.export().endswith("\n## user\n\na\n\n## assistant\n\nre: a\n")
