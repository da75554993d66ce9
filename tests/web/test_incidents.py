"""On-call finishes an incident from the overview, and the CLI and the API say what the page says."""

import json
import re
from functools import partial
from urllib.parse import urljoin

import pytest

from chatpurge.core.copies import Attempt
from chatpurge.evidence.translation import catalogue
from chatpurge.operations.call import Service
from chatpurge.purge.monitoring import dead_letters, late_purges
from chatpurge.purge.monitoring.failure_advice import RULES, advice_for
from chatpurge.sources.mapped.plan import PROBLEMS
from tests.browser import look
from tests.langfuse_mock import LangfuseMock
from tests.operations.sample import (
    DENIED,
    QUICK,
    actions,
    as_json,
    chats,
    deliver,
    event,
    purge,
    s3_refusing,
    stored_chats,
)
from tests.web.client import Pages

SETTINGS = {**QUICK, "connections": {"openai": {"provider": "openai", "secret": "unused"}}}
GREEN = "Nothing is late or failing"


class Provider:
    """Stands in for the `Deleter`. `errors` has the code with which each copy's deletion fails."""

    def __init__(self, world):
        self.world, self.copies, self.errors, self.retry_after = world, set(), {}, None
        world.pipeline.deleter.delete = self.delete

    def delete(self, connection, kind, remote_id, **_):
        if remote_id in self.errors:
            return Attempt("pending", self.errors[remote_id], self.retry_after)
        self.copies.discard(remote_id)
        return Attempt("deleted")

    def purge(self, request_id, **errors):
        """Purges chats that each have one copy, whose id is the chat's."""
        for chat in chats(self.world, *errors):
            self.world.account().track(connection="openai", remote_id=chat.id, chat_id=chat.id)
        self.copies |= errors.keys()
        self.errors |= errors
        purge(self.world, chat_ids=list(errors), request_id=request_id)
        self.world.run_for(minutes=2)


class Queue:
    """The dead-letter queue that the API of this world reads."""

    def __init__(self, world, monkeypatch):
        self._sqs = world.admin.client("sqs")
        self._url = self._sqs.create_queue(QueueName="dead-letters")["QueueUrl"]
        self._world = world
        # The world's clock stands still, so moto would wait for ever, and would never show a message again.
        monkeypatch.setattr(dead_letters, "_WAIT_SECONDS", 0)
        receive = dead_letters._receive

        def receive_later(*arguments, **options):
            world.advance(milliseconds=1)
            return receive(*arguments, **options)

        monkeypatch.setattr(dead_letters, "_receive", receive_later)
        monkeypatch.setattr("tests.world.Service", partial(Service, dead_letters_url=self._url))

    def add(self, message):
        body = message if isinstance(message, str) else json.dumps(message)
        sent = self._sqs.send_message(QueueUrl=self._url, MessageBody=body)
        self._world.advance(seconds=1)
        return sent["MessageId"]

    def visible(self):
        self._world.advance(seconds=1)
        found = self._sqs.receive_message(QueueUrl=self._url, MaxNumberOfMessages=10, VisibilityTimeout=0)
        return {one["MessageId"] for one in found["Messages"]}


@pytest.fixture
def world(make_world):
    return make_world(web=True, **SETTINGS)


@pytest.fixture
def provider(world):
    return Provider(world)


@pytest.fixture
def queue(world, monkeypatch):
    return Queue(world, monkeypatch)


def status(world):
    return world.api("GET", "/v1/status")


def causes(world):
    return {one["error"]: one["purges"] for one in status(world)["causes"]}


def follow(visitor, part):
    return visitor.get(next(link for link in visitor.page.links if part in link))


def test_a_retry_leaves_purges_failing_until_they_succeed_and_shows_its_result(world, pages, provider):
    provider.retry_after = 3000
    provider.purge("r", a="Http401", b="Http401", c="Http401")
    operator = pages.sign_in("operator")
    asked = operator.submit("retry").text
    assert GREEN not in asked
    for said in ("3 purges are tried again", "Failing 3 ", "Being retried: 3", "Not tried yet: 3"):
        assert said in asked

    del provider.errors["a"]
    world.erase()
    assert provider.copies == {"b", "c"}
    assert "No longer failing: 1 Failed again: 2 " in operator.get("overview").text
    assert "1 no longer failing, 2 failed again, 0 not tried yet" in world.cli("status").out
    assert (causes(world), status(world)["all_clear"]) == ({"Http401": 2}, False)

    provider.errors.clear()
    assert "2 no longer failing, 0 failed again" in world.cli("retry", "--wait").err
    assert (provider.copies, world.receipt(request_id="r")["state"]) == (set(), "confirmed")
    assert GREEN in operator.get("overview").text


def test_waiving_one_of_three_leaves_the_others_failing(world, pages, provider):
    provider.purge("r", a="Http400", b="Http400", c="Http400")
    operator = pages.sign_in("operator")
    assert "./waive?account=acme&connection=openai" in operator.page.links
    follow(operator, "chat=a")
    assert GREEN not in operator.submit("waive", ticket="T-1").text
    world.erase()
    pending = {row["remote_id"] for row in world.rows("ledger").values() if row.get("outcome") == "pending"}
    assert {one["id"] for one in world.api("GET", "/v1/failures")["purges"]} == pending == {"b", "c"}
    assert "Failing 2 " in operator.get("overview").text


def test_a_pause_hides_no_failure_and_resuming_tries_it_again(world, pages, provider):
    provider.purge("r", a="Http401")
    world.api("PUT", "/v1/pause", paused=True)
    provider.errors.clear()
    assert "nothing is tried until it is resumed" in pages.sign_in("operator").submit("retry").text
    world.run_for(minutes=10)
    assert (causes(world), provider.copies) == ({"Http401": 1}, {"a"})
    assert "Waiting for the pause to end: 1" in pages.sign_in("operator").page.text
    world.api("PUT", "/v1/pause", paused=False)
    assert causes(world) == {"Http401": 1}
    world.erase()
    assert (causes(world), provider.copies) == ({}, set())


def test_each_cause_is_explained_once_and_can_be_retried_alone(world, pages, provider):
    provider.purge("first", a="Http401", b="Http401")
    provider.purge("second", c="Http503")
    chats(world, "d")[0].delete()
    with s3_refusing(world, "d"):
        world.run_for(minutes=1)
    assert causes(world) == {"Http401": 2, "AccessDenied": 1, "Http503": 1}
    page, printed = pages.sign_in("support").page, " ".join(world.cli("status").out.split())
    assert "Failing 4 " in page.text
    assert "Failing, not overdue yet: 4" in printed
    assert [form for form in page.forms if "retry" in form[1]] == []
    for cause in status(world)["causes"]:
        assert cause["passes_by_itself"] == (cause["error"] == "Http503")
        for part in ("title", "meaning", "what_to_do"):
            assert (page.text.count(cause[part]), printed.count(cause[part])) == (1, 1)
    of_request = world.api("GET", "/v1/failures", account_id="acme", kind="request", id="second")
    assert [one["error"] for one in of_request["causes"]] == ["Http503"]
    progress = pages.sign_in("support").get("progress", account="acme", kind="request", id="second").text
    assert ("The service is down or busy" in progress, "Http401" in progress) == (True, False)

    provider.errors.clear()
    assert "chatpurge retry --store openai --error Http401 --wait" in printed
    assert as_json(world.cli("retry", "--store", "openai", "--error", "Http401", "--json"))["failing"] == 2
    assert (provider.copies, stored_chats(world)) == ({"c"}, {"d"})


def test_every_failing_purge_is_counted_and_can_be_listed(world, pages, provider, monkeypatch):
    ids = [f"c{number}" for number in range(116)]
    provider.purge("r", **dict.fromkeys(ids, "Http401"))
    operator = pages.sign_in("operator")
    assert "Failing 116 " in operator.page.text
    listed = re.findall(r"(c\d+) Chat", follow(operator, "failures?").text)
    while "Next page" in operator.page.text:
        following = [link for link in operator.page.links if "first=" in link and "lang=" not in link][-1]
        listed += re.findall(r"(c\d+) Chat", operator.get(following).text)
    assert sorted(listed) == sorted(provider.copies) == sorted(ids)

    provider.purge("later", new="Http503")
    monkeypatch.setattr(late_purges, "_FAILING_AT_EACH_END", 10)
    assert causes(world).keys() == {"Http401", "Http503"}
    assert "Failing At least " in operator.get("overview").text


def test_work_that_the_eraser_never_reached_is_a_cause_too(world, pages):
    chats(world, "a")[0].delete()
    world.advance(hours=2)
    operator = pages.sign_in("operator")
    assert "The eraser has not reached these purges" in operator.page.text
    assert "have been started" in operator.submit("run").text
    world.erase()
    assert (stored_chats(world), GREEN in operator.get("overview").text) == (set(), True)


@pytest.mark.parametrize(
    ("waiting_on", "code", "action", "passes"),
    [
        ("provider", "IdInUse", "show_chat", False),
        ("error", "UnknownSource", "waive_source", False),
        ("error", "NotUnderstood", "plan_source", False),
        ("provider", "UnknownConnection", "waive_copies", False),
        ("provider", "Http429", "retry", True),
        ("provider", "Postgres:Timeout", "retry", False),
        ("provider", "Http501", "retry", False),
        ("provider", "Langfuse:DeleteLimit", None, True),
        ("provider", "AgentCore:ThrottledException", "retry", True),
        ("provider", "OpenSearch:NoSuchField", "retry", False),
        ("error", "NeverSeenBefore", "retry", False),
    ],
)
def test_a_code_gets_the_action_that_fits(waiting_on, code, action, passes):
    advice = advice_for(waiting_on, code)
    assert (advice.action, advice.passes_by_itself) == (action, passes)


def test_the_texts_that_come_from_tables_have_japanese():
    texts = {text for *_, one in RULES for text in (one.title, one.meaning, one.what_to_do)}
    assert (texts | set(PROBLEMS.values())) - catalogue("incidents", "ja").keys() == set()


def test_a_dead_letter_is_shown_with_its_fault_and_without_its_content(world, pages, queue):
    assert status(world)["all_clear"]
    ids = [
        queue.add(event(world, "User Offboarded", note="Secret words")),
        queue.add(event(world, source="stranger")),
        queue.add("Secret words"),
    ]
    letters = status(world)["dead_letters"]
    assert [(one["id"], one["fields"]) for one in letters["events"]] == list(
        zip(ids, (["detail.user_id"], ["source"], ["body"]), strict=True)
    )
    page, printed = pages.sign_in("operator").page.text, world.cli("status").out
    assert GREEN not in page
    assert "3 offboarding events were not acted on" in page
    assert "These fields are missing or wrong: detail.user_id" in page
    assert "source is not among offboarding_sources" in printed
    assert "Secret words" not in page + printed + json.dumps(letters)
    assert queue.visible() == set(ids)


def test_status_shows_every_account_of_a_dead_letter_and_that_it_takes_files(world, queue):
    message = event(world, "User Offboarded", user_id="u1", account_ids=["acme", 7, "beta"], with_files=True)
    del message["detail"]["account_id"]
    queue.add(message)
    printed = " ".join(world.cli("status").out.split())
    assert "user_id u1, account_id acme, account_id beta, with_files: " in printed
    assert "detail.account_ids.1" in printed


def test_a_valid_dead_letter_is_delivered_and_a_malformed_one_can_only_be_dismissed(world, pages, queue):
    chats(world, "goes")
    chats(world, "stays", user="u2")
    valid = queue.add(event(world, "User Offboarded", user_id="u1"))
    forged, other = queue.add(event(world, source="stranger")), queue.add("{}")
    chats(world, "later")
    world.api("POST", "/v1/dead-letters", 400, id=forged, action="deliver", ticket="T-1")
    assert queue.visible() == {valid, forged, other}

    operator = pages.sign_in("operator")
    assert "This cannot be undone" in follow(operator, valid).text
    assert "The event is delivered" in operator.submit("dead-letter", step="deliver", ticket="T-1").text
    assert world.cli("dead-letter", "dismiss", forged, "--ticket", "T-2", "--yes").code == 0
    world.api("POST", "/v1/dead-letters", 404, id=forged, action="dismiss", ticket="T-2")
    world.settle()
    assert (stored_chats(world), queue.visible()) == ({"stays", "later"}, {other})
    assert "Account Scheduled" not in actions(world)
    trail = world.api("GET", "/v1/audit")["entries"]
    assert {(one["action"], one["id"]) for one in trail if one["action"].startswith("Event")} == {
        ("Event Delivered", valid),
        ("Event Dismissed", forged),
    }


def test_a_queue_that_cannot_be_read_is_not_called_empty(world, pages, queue):
    with world.hook("GetQueueAttributes", lambda _: DENIED):
        page = pages.sign_in("operator").page.text
    assert (GREEN in page, "The dead-letter queue could not be read" in page) == (False, True)


@pytest.fixture
def langfuse():
    with LangfuseMock() as mock:
        yield mock


def test_an_unproven_store_is_proven_from_the_overview(make_world, langfuse):
    world = make_world(web=True, **QUICK, connections={"traces": langfuse.connection()})
    world.admin.client("secretsmanager").create_secret(Name="langfuse-keys", SecretString=langfuse.key)
    chats(world, "empty", "traced")[0].delete()
    trace = langfuse.add_trace("traced", tags=["account:acme"])
    world.run_for(minutes=10)
    operator = Pages(world).sign_in("operator")
    assert "Nothing has ever been found in traces" in operator.page.text
    follow(operator, "try-connection")
    assert "Give either a chat or a user" in operator.submit("try-connection", account="acme").text
    assert "Nothing was found" in operator.submit("try-connection", chat="empty").text
    assert GREEN not in Pages(world).sign_in("operator").page.text
    assert "1 item was found" in operator.submit("try-connection", chat="traced").text
    assert GREEN in operator.get("overview").text
    assert langfuse.stored() == {trace}


@pytest.mark.slow
@pytest.mark.parametrize("lang", ["en", "ja"])
def test_the_screens_of_an_incident(serve, open_link, monkeypatch, lang):
    pages = serve(**SETTINGS)
    world = pages.world
    provider, queue = Provider(world), Queue(world, monkeypatch)
    provider.purge("req-7c1", **{f"chat{number}": "Http401" for number in range(7)})
    provider.purge("req-9f2", slow="Http503", refused="Http400")
    deliver(world, event(world, account_id="leaving"))
    queue.add(event(world, "User Offboarded"))
    valid = queue.add(event(world, "User Offboarded", user_id="u7"))
    page = open_link(pages.link("operator", lang=lang))
    page.locator(".card form button").first.click()
    page.locator("#health[data-live]").wait_for()
    del provider.errors["chat0"]
    page.locator("summary").first.click()
    look(page, "incident-retrying")
    for name, address in {
        "failures": "failures?store=openai&error=Http401",
        "dead-letter": f"dead-letter?id={valid}",
        "try-connection": "try-connection?connection=traces",
    }.items():
        page.goto(urljoin(page.url, address))
        look(page, name)
    page.goto(urljoin(page.url, "progress?account=acme&kind=request&id=req-9f2"))
    look(page, "failing-request")
