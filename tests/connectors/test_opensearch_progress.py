"""A cluster that is slow, or whose documents come back. A stand-in counts the requests of each try."""

import json
import re
from dataclasses import replace

import pytest

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.connections import OpenSearchConnection
from chatpurge.connectors.opensearch import OpenSearch
from chatpurge.connectors.protocol import Subject
from chatpurge.core.clock import Deadline
from chatpurge.purge.erasing.other_owners import OtherOwners

REQUESTS_A_TRY = 30


class Cluster:
    def __init__(self, chats):
        self.chats, self.requests, self.writes_back = set(chats), 0, False

    def call(self, method, action, body, deadline):
        self.requests += 1
        if self.requests > REQUESTS_A_TRY:
            raise Fault("OutOfTime", 1.0)
        if action == "_mapping":
            return {"messages": {"mappings": {"properties": {"chat_id": {"type": "keyword"}}}}}
        query = json.dumps(body)
        named = set() if "match_none" in query else self.chats & set(re.findall(r'"value": "(\w+)"', query))
        if action == "_delete_by_query" and not self.writes_back:
            self.chats -= named
        shards = {"total": 1, "successful": 1, "failed": 0}
        ids = {"ids0": {"buckets": [{"key": {"id": one}} for one in named]}}
        return {"count": len(named), "deleted": len(named), "aggregations": ids, "_shards": shards}


@pytest.fixture
def one_try(monkeypatch, world):
    def one_try(cluster, subjects):
        cluster.requests = 0
        monkeypatch.setattr("chatpurge.core.clock.seconds_until", lambda _: REQUESTS_A_TRY - cluster.requests)
        settings = {"base_url": "http://127.0.0.1", "index": "messages", "chat_field": "chat_id"}
        index = OpenSearch(OpenSearchConnection(**settings, account="acme"), None)
        index._index._call = cluster.call
        return index.erase(subjects, Deadline(300).at, OtherOwners(world.pipeline))

    return one_try


def test_every_try_finishes_some_chats_of_a_batch_that_is_too_large_for_it(one_try):
    subjects = [Subject("acme", "chat", f"c{number}") for number in range(50)]
    cluster, outcomes = Cluster(["kept", *(one.id for one in subjects)]), []
    for _ in range(10):
        answers = list(zip(subjects, one_try(cluster, subjects), strict=True))
        outcomes += [its.outcome for _, its in answers if its and its.outcome != "pending"]
        subjects = [
            replace(one, state=its.state) if its else one
            for one, its in answers
            if not its or its.outcome == "pending"
        ]
    assert (cluster.chats, outcomes) == ({"kept"}, ["deleted"] * 50)


def test_documents_that_are_written_back_are_an_error_and_no_progress(one_try):
    cluster = Cluster(["c1"])
    cluster.writes_back = True
    (answer,) = one_try(cluster, [Subject("acme", "chat", "c1")])
    assert (answer.outcome, answer.error) == ("pending", "StillThere")
