"""Runs one look, which asks AWS about every table, bucket and Region, and updates the findings.

The danger is reporting that there is no copy when we only failed to see it. So a finding is closed only by a
look that began after it was found, and only if AWS answered that question in full. The look itself is saved
last, after all its findings.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import boto3
from aws_lambda_powertools import Logger
from botocore.config import Config

from chatpurge.aws.clients import where_raised
from chatpurge.aws.parallel import each
from chatpurge.aws.stores import Stores
from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import findings
from chatpurge.ledger.findings import Answer, Finding, Known, Look, Topic
from chatpurge.retention.discovery import bedrock, buckets, keeping_receipts, recovery_points, tables
from chatpurge.retention.discovery.question import Connect, Question

logger = Logger(child=True)

Ask = Callable[[Question], None]

# DynamoDB allows five calls of `ListBackups` a second.
_THREADS = 4
# A function in a VPC may have no route to a service. Short timeouts keep that from using up the invocation.
_CLIENTS = Config(connect_timeout=3, read_timeout=10, retries={"mode": "standard", "total_max_attempts": 3})
_SECONDS_TO_ASK = 150


def clients_of(session: boto3.Session) -> Connect:
    lock = threading.Lock()

    @cache
    def make(service: Any, region: str) -> Any:
        return session.client(service, region_name=region, config=_CLIENTS)

    def connect(service: str, region: str) -> Any:
        # Making a client from a session is not thread-safe.
        with lock:
            return make(service, region)

    return connect


def look(pipeline: Pipeline, connect: Connect, alarm: Callable[[int], None], deadline: Deadline) -> None:
    """Runs one look. `alarm` is called with the number of new copies that have no end date."""
    stores, began_at = pipeline.stores, clock.now()
    known = pipeline.findings.refresh()
    asked = list(_questions(pipeline, known, connect, deadline.at_most(_SECONDS_TO_ASK)))
    each(lambda pair: _answer(*pair), asked, min(stores.threads, _THREADS))
    questions = [question for _, question in asked]

    answered_at = (
        {(one.topic, one.store): one.answered_at for one in known.look.answers} if known.look else {}
    )
    # If another look appends an entry first, our append has no effect. We then read its entry and compare
    # again.
    while changed := list(_changes(questions, known, began_at, answered_at)):
        findings.append(stores, known.entries, changed[: findings.PER_ENTRY])
        known = pipeline.findings.refresh()
    answers = tuple(
        Answer(
            topic=one.topic,
            store=one.store,
            error=one.error,
            text=one.text,
            answered_at=answered_at.get((one.topic, one.store)) if one.error else began_at,
        )
        for one in questions
    )
    findings.save_look(stores, Look(began_at=began_at, answers=answers))
    try:
        _raise_alarm(stores, known.findings, alarm)
    finally:
        keeping_receipts.extend(stores, known.receipt_days(clock.now()), deadline)


def _questions(
    pipeline: Pipeline, known: Known, connect: Connect, deadline: Deadline
) -> Iterator[tuple[Ask, Question]]:
    config = pipeline.config
    still_there: dict[tuple[Topic, str], dict[str, Finding]] = defaultdict(dict)
    for one in known.findings:
        if one.gone_at is None:
            still_there[one.topic, one.store][one.resource] = one

    def about(store: str, name: str, region: str, asks: dict[Topic, Ask]) -> Iterator[tuple[Ask, Question]]:
        for topic, ask in asks.items():
            yield ask, Question(topic, store, name, region, connect, deadline, still_there[topic, store])

    attached = pipeline.settings.sources.values()
    for name in dict.fromkeys([config.chats_table, *(one.table for one in attached if one.table)]):
        days = config.backup_days if name == config.chats_table else 0
        of_table: dict[Topic, Ask] = {
            "point_in_time_recovery": partial(tables.point_in_time_recovery, days_on_receipts=days),
            "stream": tables.stream,
            "kinesis": tables.kinesis,
            "replicas": tables.replicas,
            "backups": tables.backups,
            "exports": tables.exports,
            "recovery_points": recovery_points.of_table,
        }
        yield from about(findings.table(name), name, config.region, of_table)

    prefixes = defaultdict(list, {config.bucket: ["accounts/"]})
    for source in attached:
        for name in source.named_buckets.values():
            prefixes[name].append("" if name in source.buckets.values() else source.fixed_prefix)
    for name, starts in prefixes.items():
        of_bucket: dict[Topic, Ask] = {
            "replication": partial(buckets.replication, prefixes=starts),
            "object_lock": buckets.object_lock,
            "recovery_points": recovery_points.of_bucket,
        }
        yield from about(findings.bucket(name), name, config.region, of_bucket)

    of_region: dict[Topic, Ask] = {
        "invocation_logging": bedrock.invocation_logging,
        "retention_mode": bedrock.retention_mode,
    }
    for region in _bedrock_regions(pipeline, known):
        yield from about(findings.bedrock(region), "", region, of_region)


def _bedrock_regions(pipeline: Pipeline, known: Known) -> list[str]:
    """Returns the Regions that calls are sent to.

    Bedrock logs a call in that Region, even if an inference profile runs the call in another.
    """
    connected = (one.region for one in pipeline.settings.connections.values() if one.provider == "bedrock")
    assumed = (one for source in pipeline.terms.present.sources.values() for one in source.bedrock_regions)
    logging = (one.place for one in known.findings if one.topic == "invocation_logging" and not one.gone_at)
    return list(dict.fromkeys(filter(None, (pipeline.config.region, *connected, *assumed, *logging))))


def _answer(ask: Ask, question: Question) -> None:
    try:
        ask(question)
    except Exception as error:
        # No error, not even a malformed answer, may keep the answers to the other questions from being saved.
        fields = where_raised(error)
        question.error = str(fields["error"])
        logger.warning("Could not look", extra=fields | {"topic": question.topic, "store": question.store})


def _changes(
    questions: Sequence[Question],
    known: Known,
    began_at: int,
    answered_at: dict[tuple[Topic, str], int | None],
) -> Iterator[Finding]:
    """Yields the new findings, and then the closed ones.

    A copy whose retention has changed gets a new finding, and its old one is closed. In this order, one of
    the two is open at all times.
    """
    now = clock.now()
    still_there = [one for one in known.findings if one.gone_at is None]
    seen = {one.identity: one for question in questions for one in question.found}
    # A finding that a more recent look has closed meanwhile counts as recorded, so it is not reopened.
    recorded = {one.identity for one in known.findings if one.gone_at is None or one.gone_at > began_at}
    former = {one.subject: one for one in still_there}
    for one in seen.values():
        if one.identity not in recorded:
            since = _since(one, former.get(one.subject), answered_at.get((one.topic, one.store)), began_at)
            yield one.but(found_at=now, holds_from=since)

    subjects = {one.subject for one in seen.values()}
    # Findings of exports are never closed: DynamoDB stops listing an export after 90 days, but its objects
    # stay in S3.
    answered = {(one.topic, one.store) for one in questions if not one.error and one.topic != "exports"}
    for one in still_there:
        is_missed = one.subject in subjects or (one.topic, one.store) in answered
        if is_missed and one.identity not in seen and one.found_at < began_at:
            yield one.but(gone_at=now)


def _since(new: Finding, former: Finding | None, answered_at: int | None, now: int) -> int | None:
    """Returns the time of the oldest data that a newly found copy can hold.

    If AWS does not give that time, the copy must have begun after the last look that did not see it.
    """
    since = new.holds_from
    if since is None and answered_at is not None:
        since = answered_at
        if former is not None and former.has_end and former.days:
            # The copy's retention has changed, and the new retention also applies to the data that it held
            # already.
            since = max(since - int(former.days * clock.DAY), former.holds_from or 0)
    if new.has_end and new.days:
        return max(since or 0, (answered_at or now) - int(new.days * clock.DAY))
    return since


def _raise_alarm(stores: Stores, history: Sequence[Finding], alarm: Callable[[int], None]) -> None:
    upkeep = findings.read_upkeep(stores)
    if upkeep.alarmed >= len(history):
        return

    def name(one: Finding) -> tuple[str, ...]:
        # All exports of a table to one bucket count as one copy, so that hourly exports raise the alarm once.
        return (str(one.what),) if one.topic == "exports" else (*one.subject, str(one.found_at))

    told = {name(one) for one in history[: upkeep.alarmed]}
    if new := {name(one) for one in history[upkeep.alarmed :] if not one.has_end} - told:
        alarm(len(new))
    findings.save_upkeep(stores, upkeep.but(alarmed=len(history)))
