"""One chat leaves a copy in every kind of place. Its purge reaches each, and the receipt names what remains.

OpenSearch is the real server, S3 Vectors is moto's, and the memory and the models are mocks. Two of these
stores are told of every purge, so the story has a redeploy of its own: see `LAST` in conftest.py.
"""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import chatpurge
from chatpurge.core.phrases import Say
from tests import opensearch
from tests.agentcore_mock import SUMMARIES, AgentCoreMock
from tests.connectors.stores import Index
from tests.e2e.deployed import eventually
from tests.e2e.evidence import content, without
from tests.provider_mock import ProviderMock
from tests.s3vectors_server import S3VectorsServer

ACME, OTHER = "every-copy", "every-copy-other"
ON_BEDROCK, ON_OPENAI = "global.anthropic.claude-fable-5", "gpt-6-luna"
QUESTION = "Why did churn rise?"
# On a busy machine, a store's first answer can come too late. No other error is tried again.
TOO_SLOW = ("Timeout", "OutOfTime", "timed out")

BACKUP = "On-demand backups of table CHATS"
REMAINING = {
    (Say.our_backups.value, BACKUP),
    (Say.our_backups.value, Say.own_backups.value),
    ("AWS", "Abuse-detection copy of all traffic"),
    ("OpenAI", "Abuse-monitoring log"),
    ("OpenAI", "Prompt cache"),
    ("Connection search", "Snapshots of the search index"),
    ("Connection memory", "Long-term memories of the user that were drawn from the chat"),
    ("Connection memory", "Any long-term memories that the memory has streamed to Kinesis"),
    (
        "Connection memory",
        "Any memories that users share, or that the app filed outside a user's usual places",
    ),
}


@pytest.fixture(scope="module")
def stores(deployed):
    """By the names of their connections."""
    with ExitStack() as exits:
        # Not the fixture `opensearch`, whose tests are kept together in another process.
        search = Index(exits.enter_context(opensearch.running()))
        search.open(exits)
        made = {
            "tokyo": exits.enter_context(ProviderMock("bedrock")),
            "openai": exits.enter_context(ProviderMock("openai")),
            "vectors": exits.enter_context(S3VectorsServer()),
            "search": search,
            "memory": exits.enter_context(AgentCoreMock()),
        }
        secrets = deployed.client("secretsmanager")
        connections = {name: store.connection() for name, store in made.items()}
        for name, value in (("openai", made["openai"].key), ("search", search.mock.password)):
            secret = secrets.create_secret(Name=deployed.own_name(name), SecretString=value)
            connections[name]["secret"] = secret["Name"]
        connections["search"]["snapshot_days"] = 14
        deployed.redeploy(connections=connections)
        yield made


def stored(deployed, stores):
    """All that each place holds, read directly."""
    ours = {key: value for key, value in content(deployed).items() if ACME in key[0]}
    return {"ours": ours} | {name: dict.fromkeys(one.stored()) for name, one in stores.items()}


def talk(stores, account_id, chat_id):
    """The app's side of one chat, as the docs have it."""
    from langchain_openai import ChatOpenAI

    account, actor = chatpurge.connect().account(account_id), f"{account_id}/u1"
    chat = account.create_chat("u1", "Churn", chat_id)
    chat.append("user", QUESTION)
    chat.attach("churn.csv", b"1,2")

    bedrock = chatpurge.tracked(stores["tokyo"].runtime(), chat, connection="tokyo")
    answer = bedrock.converse(
        modelId=ON_BEDROCK, messages=[{"role": "user", "content": [{"text": QUESTION}]}]
    )
    chat.append("assistant", answer["output"]["message"]["content"])

    login = {"api_key": stores["openai"].key, "base_url": stores["openai"].base_url}
    model = ChatOpenAI(model=ON_OPENAI, use_responses_api=True, **login)
    chat.append("assistant", chatpurge.tracked(model, chat, connection="openai").invoke(QUESTION).text)

    keys = [f"{account_id}/{chat_id}/{number}" for number in range(3)]
    stores["vectors"].put(keys)
    account.track(connection="vectors", kind="vector", remote_id=keys, chat_id=chat_id)
    for _ in range(2):
        stores["search"].put(account_id, chat_id, "u1")
        stores["memory"].add_event(actor, chat_id)
    stores["memory"].add_record(f"/summaries/{actor}/{chat_id}/", SUMMARIES)


def try_connection(deployed, name):
    def answered():
        done = deployed.cli("connection", "try", name, ACME, "--chat", "c1", check=False)
        assert not done.returncode or any(sign in done.stderr for sign in TOO_SLOW), done.stderr
        return done.stdout

    return eventually(answered, f"a dry run of {name}")


def show(deployed):
    """Without the apps and functions of earlier stories, which are listed for good once they are removed."""
    places = deployed.cli_json("show", ACME, "--chat", "c1")["places"]
    return [one for one in places if one["location"] != "lambda" and not one["holder"].startswith("Source ")]


@pytest.fixture(scope="module")
def story(deployed, stores, tmp_path_factory):
    directory, dynamodb = tmp_path_factory.mktemp("every-copy"), deployed.client("dynamodb")
    talk(stores, ACME, "c10")
    talk(stores, OTHER, "c1")
    neighbours = stored(deployed, stores)
    talk(stores, ACME, "c1")
    # A fact is the user's, whichever chat it was drawn from.
    neighbours["memory"][stores["memory"].add_record(f"/facts/{ACME}/u1/")] = None
    before = stored(deployed, stores)
    own = {place: before[place].keys() - neighbours[place].keys() for place in before}

    table = deployed.config.chats_table
    made = dynamodb.create_backup(TableName=table, BackupName="before-a-change")
    backup = made["BackupDetails"]["BackupArn"]
    trials = {name: try_connection(deployed, name) for name in ("vectors", "search", "memory")}
    discovered = deployed.cli("discover").stdout
    shown_before = show(deployed)
    after_looking = stored(deployed, stores)

    request = deployed.cli("purge", ACME, "--chat", "c1", "--ticket", "SUP-14", "--yes").stdout.strip()
    # It is confirmed after its chat, so no purge is open when the next story removes these connections.
    deployed.await_receipt(ACME, "confirmed", request_id=request)
    after = stored(deployed, stores)
    deployed.cli("discover")
    shown_after = show(deployed)

    file, key = directory / "receipt.jws", directory / "key.pem"
    deployed.cli("receipt", ACME, "--chat", "c1", "--signed", file)
    key.write_text(deployed.cli("public-key").stdout)
    receipt = deployed.cli_json("verify", file, "--key", key)
    dynamodb.delete_backup(BackupArn=backup)
    deployed.cli("discover")
    return SimpleNamespace(**locals())


def named(story, lines):
    return {(one["holder"], one["what"].replace(story.table, "CHATS")) for one in lines}


def test_a_dry_run_counts_the_chats_own_items_and_looking_changes_nothing(story):
    assert {place: len(story.own[place]) for place in story.trials} == {
        "vectors": 3,
        "search": 2,
        "memory": 3,
    }
    for name, said in story.trials.items():
        assert f"A purge would delete {len(story.own[name])} items. Nothing was deleted." in said
    assert story.after_looking == story.before


def test_discover_finds_the_backup(story):
    assert f"{story.backup}: NO END: until it is deleted" in " ".join(story.discovered.split())


def test_show_lists_every_place_and_after_the_purge_only_what_remains(story):
    assert named(story, story.shown_before) == REMAINING | {
        ("Deployment chatpurge", "Chats, with their messages and own files"),
        ("Connection openai", "Stored response"),
        ("Connection vectors", "Stored vector"),
        ("Connection search", "Anything that this store has of the chats"),
        ("Connection memory", "Anything that this store has of the chats"),
    }
    ids = {one["holder"]: set(one["ids"]) for one in story.shown_before if one["ids"]}
    assert ids == {"Deployment chatpurge": {"c1"}} | {
        f"Connection {name}": story.own[name] for name in ("openai", "vectors")
    }
    assert named(story, story.shown_after) == REMAINING
    assert {one["location"] for one in story.shown_before} >= {one["location"] for one in story.shown_after}


@pytest.mark.parametrize("place", ["ours", "openai", "vectors", "search", "memory"])
def test_the_chat_has_gone_from_each_store_and_its_neighbours_are_whole(story, place):
    assert story.after[place] == without(story.before[place], story.own[place])
    assert len(story.after[place]) >= 2 * len(story.own[place])
    print(f"{len(story.own[place])} items went from {place}; {len(story.after[place])} stayed")


def test_the_signed_receipt_says_that_each_copy_was_deleted(story):
    assert story.receipt["state"] == "confirmed"
    tracked = {(name, id) for name in ("openai", "vectors") for id in story.own[name]}
    assert {(one["connection"], one["remote_id"]): one["outcome"] for one in story.receipt["copies"]} == (
        dict.fromkeys(tracked | {("search", "c1"), ("memory", "c1")}, "deleted")
    )


def test_the_signed_receipt_names_all_that_remains(story):
    remaining = story.receipt["remaining_copies"]
    assert (named(story, remaining), len(remaining)) == (REMAINING, len(REMAINING))
    (backup,) = (one for one in remaining if story.table in one["what"])
    assert story.backup.rpartition("/")[2] in backup["note"]
    assert (backup["bound"], story.receipt["last_copy_lapses_at"]) == ("until_deleted", None)
    look = story.receipt["discovery"]
    assert (look["since_erasure"], look["could_not_look"]) == (True, [])


def test_the_eraser_logs_no_content_and_no_secret(deployed, stores, story):
    log = deployed.logs("erase")
    assert log
    assert [
        one for one in (QUESTION, stores["openai"].key, stores["search"].mock.password) if one in log
    ] == []
