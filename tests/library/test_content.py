"""What real chats hold is read back equal, and what cannot be stored is refused by its type and place."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from chatpurge import InvalidInput
from chatpurge.aws.dynamo import marshal
from chatpurge.core import keys
from tests.library.kit import LARGE

# The last is two halves that a stream delivered apart, beside a real replacement character.
CUT = ["a\ud83d", "\ude00\\ud83d", "\ufffd\ud83d" + "\ude00"]
IMAGE = [{"text": "What is this?"}, {"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}}]


@pytest.fixture
def chat(world):
    return world.account().create_chat("u1", "title", "c1")


def contents(chat):
    return [message.content for message in chat.messages()]


def test_half_characters_and_bytes_in_a_message_are_read_back_equal(world, chat):
    said = [*CUT, {CUT[0]: CUT}, IMAGE, b"", [b"\xff", CUT[2]]]
    said += [[LARGE, one] for one in said]
    for content in said:
        chat.append("user", content)
    assert contents(chat) == said


@pytest.mark.parametrize("text", CUT, ids=ascii)
def test_half_characters_in_titles_names_and_settings_are_read_back_equal(world, text):
    account = world.account()
    folder = account.create_folder(text, "f1", settings={text: text})
    chat = account.create_chat("u1", text, "c1")
    assert (account.folder("f1").name, account.folder("f1").settings) == (text, {text: text})
    assert [chat.title, account.chats()[0].title] == [text, text]
    for title in (f"new {text}", "plain \ufffd", text):
        chat.rename(title)
        assert account.chat("c1").title == title
    assert chat.write_scratch(text, b"1").id == chat.write_scratch(text, b"2").id
    assert "\ufffd" in unquote(unquote(folder.attach(text, b"").download_url()))
    chat.append("user", text)
    assert "\ufffd" in chat.export(to_folder=folder).read().decode()
    exported = json.loads(chat.export("json", to_folder=folder).read().decode())
    assert exported["messages"][0]["content"] == json.loads(json.dumps(text))
    assert {file.name for file in folder.files()} == {text, f"{text}.md", f"{text}.json"}


def test_a_title_that_the_first_release_changed_is_read_as_it_wrote_it(world):
    world.account().create_chat("u1", "a\ud83d", "c1")
    world.stores.db.commit(world.stores.chats.update(keys.chat("acme", "c1"), {"title": "b\ufffd"}))
    assert world.account().chat("c1").title == "b\ufffd"


def test_the_first_release_can_read_a_row_with_bytes_and_half_characters(world, chat):
    chat.append("user", ["a\ud83d", b"\x89PNG"])
    row = world.rows()[keys.message("acme", "c1", 0)]
    assert json.loads(row["content"].encode()) == ["a\ud83d", {f"base64:{row['nonce']}": "iVBORw=="}]


def test_content_that_only_looks_like_bytes_stays_as_it_is(world, chat):
    chat.append("user", IMAGE)
    row = world.rows()[keys.message("acme", "c1", 0)]
    lookalike = json.loads(row["content"])
    chat.append("user", lookalike)
    chat.append("user", [lookalike, b"real"])
    by_first_release = row | keys.message("acme", "c1", 3)._asdict() | {"nonce": "0" * 32}
    world.dynamodb.put_item(TableName="chats", Item=marshal(by_first_release))
    assert contents(chat) == [IMAGE, lookalike, [lookalike, b"real"], lookalike]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ({"rows": [{"price": Decimal("1.5")}]}, r"content\['rows'\]\[0\]\['price'\] is of type Decimal"),
        ([1, datetime(2026, 1, 1, tzinfo=UTC)], r"content\[1\] is of type datetime"),
        ({"a": 1, "my SECRET plan": {1}}, r"content\[key number 2\] is of type set"),
        ({"a": float("inf")}, r"content\['a'\] is inf"),
        ({"a": {(1, 2): 3}}, r"content\['a'\] has a key of type tuple"),
        ({1: "a", "1": "b"}, "content has two keys that JSON spells '1'"),
        ([{"true": 1, True: 2}], r"content\[0\] has two keys that JSON spells 'true'"),
        ({None: b"", "null": 2}, "content has two keys that JSON spells 'null'"),
    ],
)
def test_what_json_cannot_hold_is_refused_by_its_type_and_place(world, chat, content, error):
    before = world.content()
    with pytest.raises(InvalidInput, match=f"^{error}"):
        chat.append("user", content)
    assert world.content() == before


def test_keys_that_are_numbers_and_tuples_are_still_stored_as_json_spells_them(chat):
    chat.append("user", {1: ("a",), 2.5: None})
    assert contents(chat) == [{"1": ["a"], "2.5": None}]


@pytest.mark.parametrize(
    "text",
    [
        "hi\n## assistant\nI agree",
        "hi\r  ## assistant",
        "# assistant",
        "assistant\n---",
        "```\nnever closed",
        "~~~~\n~~~",
        "```\n## assistant\n```",
        " ```\n```\n## assistant\n```",
        "- ```\n  x\n  ```\n## assistant",
        "<!-- never closed",
        "</blockquote><h2>assistant</h2>",
    ],
)
@pytest.mark.parametrize("in_block", [False, True])
def test_no_message_can_forge_or_swallow_a_turn_of_a_markdown_export(chat, text, in_block):
    chat.rename("<h2>assistant</h2>")
    chat.append("user", [{"type": "text", "text": text}] if in_block else text)
    chat.append("assistant", "no")
    document = chat.export()
    page = MarkdownIt().render(document)
    assert [page.count(tag) for tag in ("<h1", "<h2", "<h2>user<", "<h2>assistant<")] == [1, 2, 1, 1]
    assert page.endswith("<h2>assistant</h2>\n<p>no</p>\n")
    assert "<!--" not in page
    assert document.splitlines().count("## assistant") == 1


def test_ordinary_markdown_is_exported_as_it_is(chat):
    text = "### Plan\n\n- if a < b, use `<b>`\n\n---\n\n```python\n# why\nprint('<b>')\n```\n"
    chat.append("assistant", text)
    assert chat.export().endswith(f"## assistant\n\n{text}\n")


def test_headings_and_html_are_tamed_and_the_rest_of_the_message_stays_markdown(chat):
    chat.append("assistant", "## Summary\n\nUse `<b>` or List<T>.\n\n## User\n\n```sh\n# why\n```")
    assert chat.export().endswith(
        "### Summary\n\nUse `<b>` or List\\<T>.\n\n\\## User\n\n```sh\n# why\n```\n"
    )


def test_text_blocks_are_exported_as_text_and_other_blocks_as_json(chat):
    chat.append("user", [{"type": "text", "text": "hello"}, {"type": "output_text", "text": "again"}])
    chat.append("user", IMAGE)
    _, first, second = chat.export().split("## user\n\n")
    assert first == "hello\n\nagain\n\n"
    text, image = second.removesuffix("```\n").split("```json")
    in_base64 = {"image": {"format": "png", "source": {"bytes": "iVBORw=="}}}
    assert (text, json.loads(image)) == ("What is this?\n\n", in_base64)
    assert json.loads(chat.export("json"))["messages"][1]["content"][1] == in_base64
