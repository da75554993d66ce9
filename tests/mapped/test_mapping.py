"""The mapping language: what it refuses at synth, how it reads values, and shapes of table that it covers."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from chatpurge.aws.dynamo import marshal
from chatpurge.core import clock
from chatpurge.core.errors import InvalidInput
from chatpurge.deployment.settings import Settings
from chatpurge.sources.mapped import dates, table
from chatpurge.sources.mapped.bucket_mapping import BucketMapping
from chatpurge.sources.mapped.expressions import Unreadable, pick
from chatpurge.sources.mapped.mapping import Created
from chatpurge.sources.mapped.objects import locate
from tests.mapped import apps
from tests.mapped.apps import without

CREATED = {"value": "at", "format": "epoch_seconds"}
SMALL = {
    "keys": {"partition": "pk", "sort": "sk"},
    "chat": {"match": {"pk": "{user}", "sk": "CHAT#{chat}"}, "created": CREATED},
}
SOURCE = {"table": "their-table", "account": "acme"}


def refusal(**source):
    with pytest.raises(InvalidInput) as caught:
        Settings.from_context({"sources": {"app": SOURCE | source}})
    return str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"chats": {}}, "chats: there is no such field"),
        ({"chat": {"match": {"pk": "{user}"}, "created": CREATED}}, "chat: the chat's id is missing"),
        ({"chat": {"match": {"pk": "{chat"}, "created": CREATED}}, "chat.match.pk: has an unmatched brace"),
        ({"chat": SMALL["chat"] | {"where": "a =="}}, "chat.where: not valid JMESPath"),
        ({"chat": SMALL["chat"] | {"where": "lower(a)"}}, "chat.where: JMESPath has no function lower()"),
        ({"chat": SMALL["chat"] | {"created": CREATED | {"zone": "JST+9"}}}, "chat.created.zone: not a time"),
        ({"chat": {"match": SMALL["chat"]["match"]}}, "chat.created: Field required"),
        (
            {"chat": SMALL["chat"] | {"created": None}, "expiry_index": {"name": "by_age"}},
            "expiry_index: nothing expires",
        ),
        ({"rows": {"m": {"partition": "M#{chta}"}}}, "rows.m.partition: there is no variable {chta} here"),
        ({"rows": {"m": {"partition": "{user}"}}}, "rows.m: would take other chats' rows too"),
        ({"rows": {"m": {"partition": "ALL", "match": {"c": "{new}"}}}}, "rows.m: would take other chats'"),
        ({"rows": {"m": {"partition": "{user}", "sort_prefix": "M#{chat}"}}}, "rows.m.sort_prefix: a prefix"),
        ({"rows": {"m": {"partition": "{chat}", "via": "x"}}}, "rows.m.via: there is no rule 'x'"),
        ({"rows": {"m": {"partition": "{chat}", "via": "m"}}}, "rows.m.via: must lead back to the chat"),
        ({"rows": {"m": {"partition": "{chat}", "values": {"chat": "a"}}}}, "rows.m.values.chat: this"),
        ({"objects": [{"prefix": "{user}/"}]}, "objects.0.prefix: would take other chats' objects too"),
        ({"objects": [{"prefix": "files/{chat}"}]}, "objects.0.prefix: a prefix needs a separator"),
        ({"objects": [{"prefix": ""}]}, "objects.0.prefix: String should have at least 1"),
        ({"objects": [{"keys": "a", "urls": "b"}]}, "objects.0: give exactly one of"),
        ({"unreachable": [{"what": "Logs", "bound": "up_to"}]}, "unreachable.0: `days` goes with"),
        ({"note": "\ud800"}, "note: Input should be a valid string"),
        ({"formats": {"chat": "a)|(b"}}, "formats.chat: not a regular expression"),
        ({"formats": {"chat": "a{99999999999}"}}, "formats.chat: not a regular expression"),
        ({"formats": {"chat": r"(a)\1"}}, "formats.chat: may not refer back to a group"),
        ({"also_named_by": ["!" * 999 + "a"]}, "also_named_by.0: not valid JMESPath"),
        ({"also_named_by": [r'`"\ud800"`']}, "also_named_by.0: 'utf-8' codec can't encode"),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_place(tmp_path, monkeypatch, change, message):
    monkeypatch.chdir(tmp_path)
    Path("mine.json").write_text(json.dumps(SMALL | change))
    assert f"wrong setting sources.app.mapping: mine.json: {message}" in refusal(mapping="mine.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ('{\n"keys": }', "line 2, column 9: not valid JSON"),
        ('{"rows": {"m": {}, "m": {}}}', "'m' is given twice"),
        (" " * 70_000, "is larger than 64,000 bytes"),
    ],
    ids=["missing", "broken", "repeated", "huge"],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, message):
    if text is not None:
        (tmp_path / "m.json").write_text(text)
    assert message in refusal(mapping=str(tmp_path / "m.json"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "exactly one of `preset` and `mapping`"),
        ({"preset": "../genu"}, "sources.app.preset: must be one of bedrock-chat, chainlit, genu"),
        ({"preset": "genu"}, "`bucket` is needed"),
        ({"preset": "genu", "bucket": "files-*"}, "sources.app.bucket"),
        ({"mapping": SMALL, "bucket": "files"}, "`bucket` is not used"),
        ({"mapping": SMALL, "account": None}, "`account` is needed"),
        ({"mapping": SMALL, "table": "*"}, "sources.app.table"),
        ({"mapping": SMALL, "mode": "enforced"}, "sources.app.mode"),
    ],
)
def test_a_source_must_suit_its_mapping(source, message):
    assert message in refusal(**source)


def test_a_source_starts_in_observe_and_its_file_travels_with_the_settings(tmp_path):
    path = tmp_path / "m.json"
    path.write_text(json.dumps(SMALL), encoding="utf-8-sig")
    context = Settings.portable({"sources": json.dumps({"app": SOURCE | {"mapping": str(path)}})})
    path.unlink()
    source = Settings.from_context(context).sources["app"]
    assert (source.mode, source.rules.chat.match) == ("observe", SMALL["chat"]["match"])


@pytest.mark.parametrize(
    ("how", "value", "expected"),
    [
        ({"format": "epoch_seconds"}, 1645557742.5, "2022-02-22T19:22:22.5Z"),
        ({"format": "epoch_microseconds"}, "1645557742000000", "2022-02-22T19:22:22Z"),
        (
            {"format": "epoch_milliseconds", "pattern": "{time}#{*}"},
            "1645557742000#0",
            "2022-02-22T19:22:22Z",
        ),
        ({"format": "iso8601", "zone": "Asia/Tokyo"}, "2022-02-22T09:00:00", "2022-02-22T00:00:00Z"),
        ({"format": "iso8601", "zone": "Asia/Tokyo"}, "2022-02-22T09:00:00Z", "2022-02-22T09:00:00Z"),
        ({"format": "iso8601", "zone": "Europe/Berlin"}, "2022-10-30 02:30", "2022-10-30T01:30:00Z"),
        ({"format": "iso8601", "zone": "UTC"}, "2022-02-22", "2022-02-22T23:59:59.999Z"),
        # The test vectors of RFC 9562.
        ({"format": "uuid"}, "C232AB00-9414-11EC-B3C8-9F6BDECED846", "2022-02-22T19:22:22Z"),
        ({"format": "uuid"}, "1EC9414C-232A-6B00-B3C8-9F6BDECED846", "2022-02-22T19:22:22Z"),
        ({"format": "uuid"}, "017F22E2-79B0-7CC3-98C4-DC0C0C07398F", "2022-02-22T19:22:22Z"),
        ({"format": "ulid"}, "01KF251YM0BC72NGT48VM878EM", "2026-01-16T01:00:00Z"),
        ({"format": "iso8601"}, "2022-02-22T09:00:00", "UnreadableDate"),
        ({"format": "iso8601", "zone": "UTC"}, "02/03/2022", "UnreadableDate"),
        ({"format": "uuid"}, str(uuid.UUID(int=7, version=4)), "UnreadableDate"),
        ({"format": "epoch_seconds"}, "NaN", "UnreadableDate"),
        ({"format": "epoch_seconds"}, True, "UnreadableDate"),
        ({"format": "epoch_seconds"}, 1645557742000, "ImplausibleDate"),
        ({"format": "epoch_milliseconds"}, 1645557742, "ImplausibleDate"),
    ],
)
def test_a_creation_time_is_read_exactly_or_not_at_all(how, value, expected):
    created = Created(value="at", **how)
    if expected.endswith("Date"):
        with pytest.raises(Unreadable, match=expected):
            dates.creation(created, {"at": value})
    else:
        assert clock.to_datetime(dates.creation(created, {"at": value}).latest) == datetime.fromisoformat(
            expected
        )


@pytest.mark.parametrize(
    ("url", "place"),
    [
        (
            "https://b.c.s3.ap-northeast-1.amazonaws.com/a+b%20100%25.txt?X-Amz-Date=1",
            ("b.c", "a+b 100%.txt"),
        ),
        ("https://b.s3-eu-west-1.amazonaws.com//k", ("b", "/k")),
        ("https://s3.dualstack.us-east-1.amazonaws.com/b/k/l", ("b", "k/l")),
        ("s3://b/a%20b?c#d", ("b", "a%20b?c#d")),
        ("https://b.s3.amazonaws.com@example.net/k", None),
        ("https://[", None),
    ],
)
def test_a_url_gives_its_bucket_and_key(url, place):
    assert locate(url) == place


def make(schema, mapping, rows, keys=()):
    source = {"mapping": mapping, "table": schema["TableName"], "account": "acme"}
    source |= {"bucket": "their-files"} if keys else {}
    objects = [("their-files", key, b"x") for key in keys]
    return apps.App(schema, list(map(marshal, rows)), objects, [], source)


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def index(name, projection="KEYS_ONLY", **keys):
    made = apps.schema(name, **keys)
    entry = {"IndexName": name, "KeySchema": made["KeySchema"], "Projection": {"ProjectionType": projection}}
    return entry, made["AttributeDefinitions"]


def indexed(schema, entry, attributes):
    return schema | {
        "GlobalSecondaryIndexes": [entry],
        "AttributeDefinitions": schema["AttributeDefinitions"] + attributes,
    }


def test_a_table_with_a_numeric_key_no_sort_key_and_children_behind_an_index(world, attach, purge, finish):
    mapping = {
        "keys": {"partition": "n", "numbers": ["n"]},
        "chat": {"match": {"n": "{chat}", "type": "chat"}, "created": CREATED},
        "rows": {
            "turns": {
                "index": {"name": "by_chat", "partition": "of", "numbers": ["of"]},
                "partition": "{chat}",
            }
        },
        "objects": [
            {"rows": "turns", "urls": "file", "base_urls": ["https://cdn.example.com/"], "only": "up/.*"}
        ],
    }
    rows = [{"n": n, "type": "chat", "at": int(ago(1).timestamp())} for n in (1, 10)]
    rows += [{"n": 2, "of": 1, "file": "https://cdn.example.com/up/a%20b?v=1"}, {"n": 4, "of": 10}]
    rows += [{"n": 3, "of": 1, "file": "https://cdn.example.com/logo.png"}]
    schema = indexed(apps.schema("flat", n="N"), *index("by_chat", of="N"))
    app = attach(make(schema, mapping, rows, ["up/a b", "logo.png"]))
    before = app.state()
    with world.hook("Scan", pytest.fail):
        purge("1", "not a number")
    finish()
    assert app.state() == without(before, rows=[("1",), ("2",), ("3",)], keys=["up/a b"])


def test_a_root_that_is_also_a_step_has_its_pointers_followed(world, attach, purge, finish):
    mapping = {
        "keys": {"partition": "pk", "sort": "sk"},
        "chat": {"match": {"pk": "STEPS_{chat}"}, "where": "!parent", "created": CREATED},
        "rows": {
            "steps": {"partition": "STEPS_{chat}", "match": {"sk": "{step}"}},
            "writes": {"via": "steps", "partition": "WRITES_{chat}#{step}"},
        },
    }
    rows = [
        {"pk": "STEPS_a", "sk": "#1", "at": int(ago(1).timestamp())},
        {"pk": "STEPS_a", "sk": "#2", "parent": "1"},
    ]
    rows += [{"pk": pk, "sk": "w"} for pk in ("WRITES_a##1", "WRITES_a##2", "WRITES_b##1")]
    app = attach(make(apps.schema("steps", pk="S", sk="S"), mapping, rows))
    purge("a")
    finish()
    assert list(app.state()) == [("row", ("WRITES_b##1", "w"))]


def test_a_prefix_spares_a_longer_id_and_an_object_that_another_chat_names(world, attach, purge, finish):
    mapping = SMALL | {"objects": [{"prefix": "s/{chat}/"}, {"keys": "files"}]}
    at = int(ago(1).timestamp())
    rows = [{"pk": "bo", "sk": f"CHAT#{chat}", "at": at} for chat in ("a", "a/b")]
    rows.append({"pk": "cy", "sk": "CHAT#c", "at": at, "files": ["s/a/lent"]})
    keys = ["s/a/own", "s/a/lent", "s/a/b/own", "s/ab/own"]
    app = attach(make(apps.schema("prefixed", pk="S", sk="S"), mapping, rows, keys))
    before = app.state()
    purge("a")
    finish()
    assert app.state() == without(before, rows=[("bo", "CHAT#a")], keys=["s/a/own"])
    assert world.receipt(chat_id="a")["state"] == "confirmed"


@pytest.mark.parametrize("queried", [True, False])
def test_an_index_finds_expired_chats_without_a_scan_of_the_table(world, attach, monkeypatch, queried):
    monkeypatch.setattr(table, "PAGE", 2)
    how = {"name": "by_age"} | ({"partition": "shard", "values": ["x", "y"]} if queried else {})
    ages = [*range(1, 13), 29, 30, 31]
    rows = [
        {"pk": "bo", "sk": f"CHAT#{age}", "at": int(ago(age).timestamp()), "shard": "xy"[age % 2]}
        for age in ages
    ]
    schema = indexed(apps.schema("aged", pk="S", sk="S"), *index("by_age", shard="S", at="N"))
    app = attach(make(schema, SMALL | {"expiry_index": how}, rows))
    before = app.state()
    with (
        world.hook("Scan", pytest.fail, when=lambda params: queried or "IndexName" not in params),
        world.hook(
            "Query",
            lambda params: None,
            when=lambda params: params.get("IndexName") == "by_age" and params["TableName"] == "aged",
        ) as queries,
    ):
        world.sweep()

    assert app.state() == without(before, rows=[("bo", f"CHAT#{age}") for age in (29, 30, 31)])
    assert queries.calls == 4 * queried


def test_a_key_with_two_readings_is_reported_until_a_format_settles_it(world, attach):
    mapping = {"keys": {"partition": "pk"}, "chat": {"match": {"pk": "{user}#{chat}"}, "created": CREATED}}
    rows = [{"pk": "a#EXT#1", "at": int(ago(90).timestamp())}]
    app = attach(make(apps.schema("joined", pk="S"), mapping, rows))
    world.sweep()
    assert len(app.state()) == 1
    assert world.api("POST", "/v1/surveys", source="app")["chats"][0]["problem"] == "Ambiguous"

    attach(app, mapping=mapping | {"formats": {"chat": "[0-9]+"}})
    world.api("POST", "/v1/runs")
    assert app.state() == {}


def test_a_file_that_is_nested_too_deeply_is_refused(tmp_path):
    (tmp_path / "deep.json").write_text("[" * 60_000)
    assert "is nested too deeply" in refusal(mapping=str(tmp_path / "deep.json"))


def test_whatever_an_expression_raises_on_a_row_is_a_code():
    assert pick("floor(to_number(at))", {"at": "inf"}) == ((), "ExpressionFailed")


def test_every_whole_mapping_in_the_docs_is_valid():
    text = (Path(__file__).parents[2] / "docs" / "mapping.md").read_text()
    examples = [json.loads(block.partition("```")[0]) for block in text.split("```json\n")[1:]]
    assert len(examples) >= 3
    for mapping in examples:
        if "prefixes" in mapping:
            assert BucketMapping.model_validate(mapping).under("").chat.match
            continue
        account = {} if "account" in json.dumps(mapping["chat"]) else {"account": "acme"}
        bucket = {"bucket": "theirs"} if "objects" in mapping else {}
        source = {"mapping": mapping, "table": "theirs"} | account | bucket
        assert Settings.from_context({"sources": {"app": source}}).sources["app"].rules.chat.match
