"""The golden files. After a compatible change, write them again and review the diff:

    .venv/bin/python -m tests.format.pins

The `version-1` files are what the first release wrote. They are never written again: this command
creates one only if it is missing.
"""

import json
import re
from pathlib import Path

from chatpurge.core import model, receipt
from chatpurge.core.config import Config
from chatpurge.core.facts import Fact
from chatpurge.core.phrases import Phrase, Say
from chatpurge.ledger.audit import Entry
from chatpurge.ledger.claims_backfill import Backfill
from chatpurge.ledger.coverage import Coverage
from chatpurge.ledger.findings import Answer, Finding, Look, Upkeep
from chatpurge.ledger.holds import Pause
from chatpurge.ledger.lane_use import LaneUse
from chatpurge.ledger.members import Link
from chatpurge.ledger.owners import RootNote
from chatpurge.ledger.replacements import Note, Replaced
from chatpurge.ledger.sessions import Session
from chatpurge.ledger.source_waivers import SourceWaiver
from chatpurge.ledger.store_proofs import Proof
from chatpurge.ledger.summaries import Summary, Totals
from chatpurge.ledger.terms import Edition
from chatpurge.purge.monitoring.outbound_events import Announcement
from chatpurge.purge.repair.retrying import LastRetry
from chatpurge.purge.repair.scheduled_check import CheckRound, Found
from chatpurge.purge.triggers.sweep import Round
from chatpurge.sources.builtin.rows import ChatRow, FileRow, FolderRow
from tests.format import attached, scenario

PINS = Path(__file__).with_name("pins.jsonl")
SNAPSHOT = Path(__file__).with_name("version-1.jsonl")
ATTACHED_SNAPSHOT = Path(__file__).with_name("version-1-attached.jsonl")

STORED = [
    *(ChatRow, FolderRow, FileRow, model.AccountPolicy, model.PurgeRecord, model.Progress, model.Selection),
    *(model.Tally, model.Hold, model.Copy, Link, Round, Entry, Config, Announcement),
    *(Summary, Totals, Coverage, CheckRound, Found),
    *(Finding, Look, Answer, Upkeep),
    *(model.FormerOutcome, Backfill, Pause, LaneUse, RootNote, Note, Replaced, Session, SourceWaiver, Proof),
    *(Edition, Fact, Phrase, LastRetry),
]
RECEIPT = [
    *(receipt.Receipt, receipt.Erased, receipt.Members, receipt.Item, receipt.ProviderCopy, receipt.Stayed),
    *(receipt.RemainingCopy, receipt.Discovery, receipt.NotLookedAt),
    *(receipt.StoreAnswer, receipt.UserNotFound, receipt.UserHistory),
]


def _kind(row):
    tags = [re.match(r"[A-Za-z]*", row[key])[0] for key in ("pk", "sk")]
    return (*tags, row.get("action"), row.get("state"), row.get("waiting_on"), *sorted(row))


def _masked(value):
    """Tokens and the nonces of audit rows depend on how many writes came before. Seals are random."""
    text = re.sub(r'("token": "|"\d{13}#)[0-9a-f]{16}"', r'\1*"', json.dumps(value, sort_keys=True))
    masked = json.loads(re.sub(r'("(?:seal|secret)": ")[0-9a-f]+"', r'\1*"', text))
    if isinstance(masked, dict) and masked.get("pk", "").startswith("TERMS"):
        # These follow the catalogue.
        masked |= {name: "*" for name in ("sk", "digest", "text") if name in masked}
    return masked


def _one_of_each(things, kind):
    ordered = sorted(map(_masked, things), key=json.dumps)
    chosen = {kind(thing): thing for thing in reversed(ordered)}
    return sorted(chosen.values(), key=lambda thing: str(kind(thing)))


def _written_fields(model):
    return sorted(name for name, field in model.model_fields.items() if not field.exclude)


def examples(captured):
    """One example of each kind of row and event, every object key, every model's fields and every phrase."""
    return {
        **{table: _one_of_each(captured[table], _kind) for table in ("chats", "ledger", "audit")},
        "bucket": sorted({entry["key"] for entry in captured["bucket"]}),
        "events": _one_of_each(captured["events"], lambda event: event["detail-type"]),
        "receipts": captured["receipts"],
        "fields": [{one.__name__: _written_fields(one)} for one in (*STORED, *RECEIPT)],
        "phrases": [{code.name: sorted(code.parameters) for code in Say}],
    }


def read(path):
    parts = {}
    for name, entry in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        parts.setdefault(name, []).append(entry)
    return parts


def write(path, parts):
    entries = [[name, entry] for name, part in parts.items() for entry in part]
    lines = [json.dumps(entry, ensure_ascii=False, sort_keys=True) + "\n" for entry in entries]
    path.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    captured = scenario.capture()
    write(PINS, examples(captured))
    if not SNAPSHOT.exists():
        write(SNAPSHOT, {name: part for name, part in captured.items() if name != "events"})
    if not ATTACHED_SNAPSHOT.exists():
        write(ATTACHED_SNAPSHOT, attached.capture())
