"""The LangGraph checkpointer beside `langgraph-checkpoint-aws`, taking turns on one emulator."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version
from statistics import median

from langchain_core.messages import AIMessage, HumanMessage
from langgraph_checkpoint_aws import DynamoDBSaver

from benchmarks.rig import fresh_rig
from chatpurge import Deployment, Gone
from chatpurge.core import keys
from chatpurge.frameworks.langgraph import Checkpointer
from tests import tables
from tests.frameworks import NO_TRACING
from tests.frameworks.scripted.langgraph import config, graph

THEIRS = "checkpoints"
QUESTION, ANSWER = "Why did churn rise? " * 5, "Because the price did. " * 20
REPEATS = 11
DELAYS_MS = (0, 20)
_CHECKPOINT_ID = re.compile(r"1[0-9a-f]{7}(?=-[0-9a-f]{4}-6[0-9a-f]{3}-)")


def _savers(rig):
    admin = rig.admin.clients
    admin["dynamodb"].create_table(
        TableName=THEIRS,
        KeySchema=[{"AttributeName": "PK", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"}],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("PK", "SK")],
        BillingMode="PAY_PER_REQUEST",
    )
    tables.create_bucket(admin["s3"], THEIRS)
    return {
        "chatpurge": Checkpointer(Deployment(rig.stores).account("acme")),
        "aws": DynamoDBSaver(THEIRS, session=rig.session, s3_offload_config={"bucket_name": THEIRS}),
    }


def _items(rig, side, thread):
    table, key = (THEIRS, "PK") if side == "aws" else ("chats", keys.PARTITION)
    items = rig.admin.db.client.get_paginator("scan").paginate(TableName=table).search("Items[]")
    return table, [item for item in items if thread in item[key]["S"]]


def _earlier(item, turn):
    """The row as an earlier turn would have left it."""
    return {
        name: {"S": _CHECKPOINT_ID.sub(f"0{turn:07x}", value["S"])} if "S" in value else value
        for name, value in item.items()
    }


def _turn(app, thread, *before):
    return app.invoke({"messages": [*before, HumanMessage(QUESTION)]}, config(thread))


def _fill(rig, side, app, thread, turns, copies):
    """Two real turns, the second with all the messages. Between them, the rows of the first are repeated."""
    _turn(app, thread)
    table, items = _items(rig, side, thread)
    rig.admin.db.put_many(table, [_earlier(item, turn) for turn in range(copies) for item in items])
    _turn(
        app, thread, *(one for _ in range(turns - 2) for one in (HumanMessage(QUESTION), AIMessage(ANSWER)))
    )
    assert len(app.get_state(config(thread)).values["messages"]) == 2 * turns


def _compare(rig, apps, work, delay_ms):
    seconds, calls = defaultdict(list), {}
    for repeat in range(REPEATS):
        for side in sorted(apps, reverse=bool(repeat % 2)):
            with rig.measured(delay_ms / 1000) as measure:
                work(apps[side])
            seconds[side].append(measure.seconds)
            calls[side] = len(measure.calls)
    ms = {side: 1000 * median(own) for side, own in seconds.items()}
    return {"ms": ms, "calls": calls, "ratio": ms["chatpurge"] / ms["aws"]}


def _left(rig, side, thread):
    bucket = THEIRS if side == "aws" else rig.config.bucket
    objects = [
        body
        for (key, _), body in tables.read_bucket(rig.admin.clients["s3"], bucket).items()
        if thread in key
    ]
    versions = sum(body is not None for body in objects)
    return {
        "rows": len(_items(rig, side, thread)[1]),
        "versions": versions,
        "markers": len(objects) - versions,
    }


def _deleting(rig, side, app, thread="deleted"):
    """Of three turns, with a state so large that both keep it in S3."""
    for before in ([HumanMessage("." * 400_000)], [], []):
        _turn(app, thread, *before)
    found = {"before": _left(rig, side, thread)}
    app.checkpointer.delete_thread(thread)
    found["at_once"] = _left(rig, side, thread)
    if side == "chatpurge":
        rig.skip(rig.config.cooldown_seconds + 1)
        rig.erase(keys.lanes())
    found["after_cooldown"] = _left(rig, side, thread)
    with suppress(Gone):
        _turn(app, thread)
    return found | {"after_another_turn": _left(rig, side, thread)}


def measure(longest):
    os.environ.update(NO_TRACING)
    timings = {}
    with fresh_rig() as rig:
        apps = {
            side: graph(saver, lambda _: {"messages": [AIMessage(ANSWER)]})
            for side, saver in _savers(rig).items()
        }
        left = {side: _deleting(rig, side, app) for side, app in apps.items()}
        # The emulator goes through a whole partition for each query. The last thread shows the rest.
        for turns, copies in ((10, 8), (longest, longest - 2), (longest, 0)):
            thread = f"{turns}-turns-{'whole' if copies else 'pruned'}"
            for side, app in apps.items():
                _fill(rig, side, app, thread, turns, copies)
            works = {
                "load": lambda app, t=thread: app.get_state(config(t)),
                "turn": lambda app, t=thread: _turn(app, t),
            }
            for name, work in works.items():
                for delay in DELAYS_MS:
                    timings[f"{name}, {thread}, {delay} ms"] = _compare(rig, apps, work, delay)
    return {
        "checkpointers": {"beside": version("langgraph-checkpoint-aws"), "timings": timings, "left": left},
        "langgraph_ratio": max(one["ratio"] for one in timings.values()),
    }
