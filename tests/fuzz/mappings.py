"""A mapping file is refused, or survives the way to the functions and then fails on no row."""

import json
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from boto3.dynamodb.types import TypeSerializer

from chatpurge.core.errors import InvalidInput
from chatpurge.deployment.settings import Settings
from chatpurge.sources.mapped import attachment, expressions
from chatpurge.sources.mapped.bucket_mapping import BucketMapping
from chatpurge.sources.mapped.chats import Chat, Recogniser, fit
from chatpurge.sources.mapped.expressions import Unreadable, pick, template
from chatpurge.sources.mapped.mapping import MAIN_BUCKET
from chatpurge.sources.mapped.table import Item
from tests.fuzz.inputs import Target
from tests.mapped import apps

PRESETS = files("chatpurge.sources.mapped") / "presets"
NOW = datetime(2026, 6, 1, tzinfo=UTC)


def _source(path):
    """The source that the file gives, beside the settings that suit it. None if it is refused."""
    # Or they would grow by every input.
    expressions.template.cache_clear()
    expressions.expression.cache_clear()
    try:
        written = attachment.load(path)
    except ValueError as error:
        assert str(error).startswith(f"{path}: ")  # noqa: PT017
        return None
    of_a_bucket = isinstance(written, BucketMapping)
    rules = written.under("") if of_a_bucket else written
    buckets = {rule.bucket: "files" for rule in rules.objects}
    source = {
        "mapping": str(path),
        "table": None if of_a_bucket else "chats",
        "account": None if "account" in rules.root_variables else "acme",
        "bucket": buckets.pop(MAIN_BUCKET, None),
        "buckets": buckets,
    }
    try:
        settings = Settings.from_context({"sources": {"app": source}})
    except InvalidInput:
        return None
    assert Settings.from_bundle(settings.model_dump_json()).sources == settings.sources
    return settings.sources["app"]


def _items(rows):
    """Those of the rows that DynamoDB could hold."""
    for row in rows if isinstance(rows, list) else ():
        with suppress(TypeError, ValueError, ArithmeticError, KeyError):
            exact = json.loads(json.dumps(row, ensure_ascii=False).encode(), parse_float=Decimal)
            yield Item(("partition", "sort"), TypeSerializer().serialize(exact)["M"])


def _read_rows(source, items):
    recogniser, rules, chats = Recogniser("app", source), source.rules, []
    for item in items:
        if (chat := recogniser.chat(item)) is None:
            recogniser.is_incomplete(item)
        elif chat.identified:
            chats.append(chat)
    for chat in chats[:1]:
        assert chat.id
        assert (Chat.of(chat.subject).id, Chat.of(chat.subject).account) == (chat.id, chat.account)
        for rule in rules.rows.values():
            for item in items:
                fit(rules, rule, item, chat.scope)
        for rule in rules.objects:
            for item in items if rule.keys or rule.urls else ():
                pick(rule.keys or rule.urls, item.plain)
            with suppress(Unreadable):
                for prefix in template(rule.prefix).render(chat.scope) if rule.prefix else ():
                    assert not prefix[-1].isalnum()
    return "found a chat" if chats else "accepted"


def _one_of_each_shape(stored):
    rows = {frozenset(item): Item((), item).plain for item in stored}
    return [row for row in rows.values() if len(json.dumps(row)) < 1200][:6]


def _seeds():
    stored = {path.stem: json.loads(path.read_bytes()).get("items", []) for path in apps.DATA.glob("*.json")}
    for path in sorted(PRESETS.iterdir()):
        rows = _one_of_each_shape(stored.get(path.stem, []))
        mapping = json.loads(path.read_bytes())
        yield {"mapping": mapping, "rows": rows or [{"prefix": "session_c1/", "created": 1780000000000}]}
    helpdesk = json.loads((apps.DATA / "helpdesk.mapping.json").read_bytes())
    yield {"mapping": helpdesk, "rows": _one_of_each_shape(apps.helpdesk(NOW).items)}
    for form, time in (
        ("uuid", "019e8312-3c00-7000-8000-000000000000"),
        ("ulid", "01KT1H4F00AAAAAAAAAAAAAAAA"),
        ("iso8601", NOW.isoformat()),
        ("epoch_seconds", "1780000000.5"),
    ):
        created = {"value": "max([at, to_string(floor(n))])", "format": form, "pattern": "T#{time}"}
        chat = {"match": {"id": "{user}/{chat}"}, "where": "from_json(j)[::2] && n > `1`", "created": created}
        mapping = {"keys": {"partition": "id"}, "formats": {"chat": "[a-z]\\d{1,9}"}, "chat": chat}
        yield {"mapping": mapping, "rows": [{"id": "u/c1", "at": f"T#{time}", "n": 2.5, "j": "[1e3]"}]}


@contextmanager
def target():
    with TemporaryDirectory() as folder:
        path = Path(folder) / "mapping.json"

        def any_file(data):
            path.write_bytes(data)
            return "accepted" if _source(path) else "refused"

        def with_rows(data):
            try:
                given = json.loads(data)
                mapping, rows = json.dumps(given["mapping"]), given["rows"]
            except (ValueError, TypeError, KeyError, RecursionError):
                return "refused"
            path.write_text(mapping)
            source = _source(path)
            return _read_rows(source, list(_items(rows))) if source else "refused"

        seeds = list(_seeds())
        yield Target(
            {
                any_file: [json.dumps(seed["mapping"]).encode() for seed in seeds],
                with_rows: [json.dumps(seed).encode() for seed in seeds],
            }
        )
