"""The staff's jobs in Chromium, on the deployed stack and in both languages."""

import json
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import chatpurge
from chatpurge.cli.verifying import verified
from tests.e2e.deployed import eventually
from tests.e2e.evidence import Inbox
from tests.e2e.pages import Person, console_link, stored
from tests.mapped import apps
from tests.operations.sample import event
from tests.provider_mock import Answer, ProviderMock

# Each way of failing has its own connection, because a circuit breaker repeats its connection's last error.
FAILURES = {
    "locked": (401, "The connection's key is refused"),
    "busy": (503, "The service is down or busy"),
    "stubborn": (400, "The provider refuses to delete these copies"),
}


@contextmanager
def set_up_outside(deployed):
    with ExitStack() as exits:
        mocks = {name: exits.enter_context(ProviderMock("openai", key="console")) for name in FAILURES}
        deployed.client("secretsmanager").create_secret(Name="console-key", SecretString="console")
        app = apps.preset("genu", datetime.now(UTC), "console-corp")
        app.source["table"] = app.schema["TableName"] = "console-app"
        deployed.client("dynamodb").create_table(**app.schema)
        settings = {
            "connections": {name: mock.connection(secret="console-key") for name, mock in mocks.items()},
            "sources": {"console": app.source | {"mode": "observe"}},
        }
        yield SimpleNamespace(mocks=mocks, settings=settings)


@pytest.fixture
def sign_in(deployed, outside, open_link):
    return lambda role, lang: Person(open_link(console_link(deployed, role, lang=lang)), "console", lang)


def plant(account, *chat_ids):
    """Each chat has a file, and a user whose id is `u-` and the chat's."""
    created_at = datetime.now(UTC) - timedelta(hours=1)
    for chat_id in chat_ids:
        account.create_chat(user=f"u-{chat_id}", chat_id=chat_id, created_at=created_at).attach("a", b"1")


def preview_list(support, account, kind, ids):
    page, data = support.page, "\n".join([f"{kind}_id", *ids]).encode()
    support.follow("Purge", within=page.locator("header"))
    page.check(f"[name=kind][value={kind}]")
    page.set_input_files("#list", {"name": "ticket.csv", "mimeType": "text/csv", "buffer": data})
    support.send("Preview", account=account.id)


def unmatched_csv(support, role):
    return support.fetch("Download CSV", role).decode("utf-8-sig").split()


def assert_counts(support, counts):
    assert support.figures == {support._(label): str(number) for label, number in counts.items()}


def test_support_finishes_tickets_with_unknown_ids_and_a_hold(deployed, sign_in):
    """One ticket lists chats and is worked in English. The other lists users and is worked in Japanese."""
    account, typos = chatpurge.connect().account("tickets"), [f"typo-{number:02}" for number in range(12)]
    plant(account, "c1", "c10", "leaver", "disputed")
    legal, ann, kenji = sign_in("legal", "ja"), sign_in("support", "en"), sign_in("support", "ja")

    legal.find("u-disputed")
    legal.see("console-show", account.id)
    legal.follow("Place a hold")
    legal.send("Place the hold", ticket="LEGAL-1")
    legal.see("console-holds", legal._.plural("{count} chat", "{count} chats", 1))

    preview_list(ann, account, "chat", ["c1", "disputed", *typos])
    ann.see("console-preview", "Under a hold, to be hidden but not erased: 1", *typos)
    assert_counts(ann, {"Chats": 2})
    assert unmatched_csv(ann, "button") == ["chat_id", *typos]
    preview_list(kenji, account, "user", ["u-leaver", *typos])
    kenji.see("console-preview", *typos)
    assert_counts(kenji, {"Chats": 1})
    assert unmatched_csv(kenji, "button") == ["user_id", *typos]
    assert {chat.id for chat in account.chats()} == {"c1", "c10", "leaver", "disputed"}
    ann.send("Purge for good", ticket="CHATS-1")
    kenji.send("Purge for good", ticket="USERS-1")

    deployed.await_receipt(account.id, "confirmed", ticket="USERS-1")
    # The page gets there with no reload.
    kenji.page.locator("[data-state=confirmed]").wait_for()
    assert_counts(kenji, {"Erased": 1, "Matched nothing": 12})
    assert unmatched_csv(kenji, "link") == ["user_id", *typos]
    kenji.follow("Open as a page")
    kenji.see("console-receipt", *typos)
    kenji.page.go_back()

    deployed.await_receipt(account.id, "confirmed", chat_id="c1")
    deployed.await_receipt(account.id, waiting_on="hold", ticket="CHATS-1")
    for support in (ann, kenji):
        support.find("CHATS-1")
        support.see("console-progress-held", *typos)
        assert_counts(support, {"Held": 1, "Erased": 1, "Matched nothing": 12})
    assert stored(deployed, account.id) == ({"c10", "disputed"},) * 2

    legal.page.reload()
    legal.follow("Release", within=legal.page.locator("tr", has_text=account.id))
    legal.see("console-release", f"{legal._('Chat')}: 1")
    legal.send("Release the hold", ticket="LEGAL-1")
    deployed.await_receipt(account.id, "confirmed", ticket="CHATS-1")
    ann.page.reload()
    assert_counts(ann, {"Erased": 2, "Matched nothing": 12})
    assert stored(deployed, account.id) == ({"c10"},) * 2
    assert unmatched_csv(ann, "link") == ["chat_id", *typos]
    key = ann.fetch("Download the public key")
    receipt = json.loads(verified(ann.fetch("Download the signed receipt"), key).payload)
    outcomes = {one["id"]: one["outcome"] for one in receipt["items"]}
    assert outcomes == {"c1": "purged", "disputed": "purged"} | dict.fromkeys(typos, "not_found")


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_on_call_finishes_an_incident_from_the_overview(deployed, outside, sign_in, lang):
    api, mocks, account = deployed.api(), outside.mocks, chatpurge.connect().account(f"incident-{lang}")
    failing = {"c1": "locked", "c2": "locked", "c3": "busy", "c4": "stubborn"}
    plant(account, "stays", "leaver", *failing)
    for name, (status, _title) in FAILURES.items():
        # `Retry-After` keeps the scheduled retries away from the repaired key, so only the button ends that
        # failure. On a 503 it would also hold back the retries that on-call asks for.
        headers = {"Retry-After": 3000} if name == "locked" else {}
        mocks[name].fail(Answer(status, headers=headers), method="DELETE", times=None)
    for chat_id, name in failing.items():
        remote_id = mocks[name].add("response", f"resp_{lang}_{chat_id}")
        account.track(connection=name, remote_id=remote_id, chat_id=chat_id)
    api.post("/v1/purges", account_id=account.id, chat_ids=list(failing), ticket=f"SUP-{lang}")
    # The first event names no user. The second is valid, and stands for one that the bus could not deliver.
    queue = deployed.outputs["OffboardingDeadLettersUrl"]
    deployed.send_event("User Offboarded", {"account_id": account.id})
    valid = event(None, "User Offboarded", at=datetime.now(UTC), account_id=account.id, user_id="u-leaver")
    deployed.client("sqs").send_message(QueueUrl=queue, MessageBody=json.dumps(valid))
    on_call = sign_in("operator", lang)
    page, _ = on_call.page, on_call._

    def at_providers():
        return {one[-2:] for mock in mocks.values() for one in mock.stored() if f"_{lang}_" in one}

    def dead_letters():
        return [one for one in Inbox(deployed, queue).peek() if account.id in one["Body"]]

    def await_causes(**purges):
        def are_reported():
            api.post("/v1/runs", sweep=False)
            status = api.get("/v1/status")
            if not purges:
                # A request is listed as failing until it has next checked its members.
                return not status["failing"]
            tried = {one["store"]: one["purges"] for one in status["causes"] if not one["being_retried"]}
            return tried == purges and len(status["causes"]) == len(purges)

        eventually(are_reported, f"the failing purges to be {purges}")

    def card(name):
        return page.locator("section.card", has_text=f"{name}: Http{FAILURES[name][0]}")

    def assert_failing(*chat_ids):
        """The page and the providers agree on which chats still have a copy, and the page says why."""
        assert at_providers() == set(chat_ids)
        assert on_call.figures[_("Failing")] == str(len(chat_ids))
        assert _("Nothing is late or failing") not in on_call.text
        for name, (_status, title) in FAILURES.items():
            own = [one for one in chat_ids if failing[one] == name]
            assert sorted(card(name).locator("td:first-child code").all_text_contents()) == own
            assert card(name).locator("h2").all_inner_texts() == [_(title)] * bool(own)

    await_causes(locked=2, busy=1, stubborn=1)
    eventually(lambda: len(dead_letters()) == 2, "both events to be in the queue")
    page.reload()
    assert_failing("c1", "c2", "c3", "c4")
    on_call.see("console-overview", _("Usually passes by itself"), "detail.user_id", "u-leaver")

    on_call.follow("Dismiss", within=page.locator("tr", has_text=account.id))
    on_call.send("Dismiss", ticket="INC-1")
    on_call.follow("Deliver again", within=page.locator("tr", has_text=account.id))
    on_call.see("console-dead-letter", "u-leaver")
    on_call.send("Deliver again", ticket="INC-1")
    assert (dead_letters(), "u-leaver" in on_call.text) == ([], False)

    # Nothing has been repaired, so the retry must not turn the page green.
    on_call.press(page.get_by_role("button", name=_("Retry all now")).first)
    assert_failing("c1", "c2", "c3", "c4")
    await_causes(locked=2, busy=1, stubborn=1)
    page.get_by_text(_("Failed again: {number}", number=4)).wait_for()
    assert_failing("c1", "c2", "c3", "c4")

    mocks["locked"].heal()
    on_call.press(card("locked").get_by_role("button"))
    await_causes(busy=1, stubborn=1)
    card("locked").wait_for(state="detached")
    assert_failing("c3", "c4")
    on_call.see("console-retried", _("No longer failing: {number}", number=2))

    on_call.press(card("stubborn").get_by_role("link", name=_("Waive for {account}", account=account.id)))
    on_call.see("console-waive", "Http400", f"resp_{lang}_c4")
    on_call.send("Waive", ticket=f"INC-{lang}")
    mocks["busy"].heal()
    on_call.press(card("busy").get_by_role("button"))
    deployed.await_receipt(account.id, "confirmed", ticket=f"SUP-{lang}")
    deployed.await_receipt(account.id, "confirmed", chat_id="leaver")
    await_causes()
    page.reload()
    assert (on_call.figures[_("Failing")], _("Some work is late or failing") in on_call.text) == ("0", False)
    on_call.see("console-incident-over")
    assert (at_providers(), stored(deployed, account.id)) == ({"c4"}, ({"stays"},) * 2)

    on_call.find(f"SUP-{lang}")
    key = on_call.fetch("Download the public key")
    on_call.follow("Open as a page")
    on_call.see("console-receipt-waived", f"resp_{lang}_c4")
    page.go_back()
    on_call.follow("Audit")
    on_call.send("Filter", account=account.id, about=f"INC-{lang}")
    on_call.see("console-audit", "Copy Waived")
    assert on_call.fetch("Download CSV", "button").count(b"Copy Waived") == 1
    on_call.follow("Reports")
    on_call.see("console-reports", f"INC-{lang}")
    assert verified(on_call.fetch("Download signed", "button"), key).kind == "report"


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_an_operator_offboards_one_account_and_saves_another_during_a_pause(deployed, sign_in, lang):
    leaving, staying = (chatpurge.connect().account(f"console-{lang}-{one}") for one in "ab")
    for account in (leaving, staying):
        plant(account, "c1")
    operator = sign_in("operator", lang)
    page, _ = operator.page, operator._

    operator.find(leaving.id)
    operator.follow("Offboard")
    operator.send("Offboard for good", typed=staying.id, ticket="OPS-1")
    operator.see("console-offboard", _("That is not this account's id."))
    operator.send("Offboard for good", typed=leaving.id)

    operator.follow("Overview")
    operator.follow("Pause erasure")
    operator.send("Pause erasure")
    assert deployed.api().get("/v1/status")["paused"]
    deployed.send_event("Account Offboarded", {"account_id": staying.id})
    eventually(lambda: deployed.receipt(staying.id), "the offboarding to be scheduled")
    page.reload()
    operator.press(page.get_by_role("link", name=f"{_('Cancel')} {staying.id}"))
    operator.send("Cancel the offboarding", ticket="OPS-2")
    operator.follow("Overview")
    operator.follow("Resume erasure")
    operator.send("Resume erasure")

    operator.follow("Exposure")
    operator.see("console-exposure", _("Cannot be deleted"))
    operator.follow("Attached apps")
    operator.press(page.get_by_role("link", name=f"{_('Make a plan')} console"))
    operator.see("console-plan", "console-app")

    deployed.await_receipt(leaving.id, "confirmed")
    assert [stored(deployed, one.id) for one in (leaving, staying)] == [(set(),) * 2, ({"c1"},) * 2]
