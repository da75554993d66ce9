"""Which receipts a finding goes on, and that it never leaves one."""

import json
from datetime import datetime, timedelta

import pytest

from chatpurge.core import keys
from chatpurge.core.phrases import Say
from chatpurge.core.receipt import Receipt
from chatpurge.evidence import receipt_views
from chatpurge.ledger import members
from tests.discovery.aws_account import table_arn
from tests.discovery.kit import BEDROCK, ON_DEMAND, create, days_after_erasure, erase, found, look
from tests.mapped import apps
from tests.mapped.conftest import attach  # noqa: F401

STREAM = "Changed rows in the stream of table chats"
POINTS = "AWS Backup recovery points of table chats"
LOGS = "Prompts and replies in Bedrock's invocation logs, in log group calls"


def purge(world, **selector):
    request = world.api("POST", "/v1/purges", account_id="acme", ticket="T-1", **selector)["request_id"]
    world.run_for(hours=3)
    return {"request_id": request}


def shown(world, **subject):
    places = json.loads(world.cli("show", "acme", *[f"--{n}={v}" for n, v in subject.items()], "--json").out)
    return {one["what"]: one for one in places["places"]}


def said(world, lang="en", **subject):
    receipt = Receipt.model_validate(world.receipt(**subject))
    return " ".join(receipt_views.as_text(receipt, lang).split())


@pytest.mark.parametrize("take", ["back_up", "export"])
def test_a_snapshot_holds_only_the_chats_that_had_rows_when_it_was_taken(world, take):
    erase(world, create(world, "before"))
    alive, cooling = create(world, "alive"), create(world, "cooling")
    cooling.delete()
    getattr(world.aws, take)()
    erase(world, alive, create(world, "after"))
    look(world)
    holding = {one for one in ("before", "alive", "cooling", "after") if found(world, chat_id=one)}
    assert holding == {"alive", "cooling"}
    ends = {one: world.receipt(chat_id=one)["last_copy_lapses_at"] for one in ("alive", "after")}
    assert (ends["alive"], bool(ends["after"])) == (None, True)


def test_it_goes_on_the_receipts_of_folders_files_users_requests_and_accounts(world):
    account = world.account()
    folder = account.create_folder("Old", folder_id="old")
    file = account.create_folder("Kept").attach("a.csv", b"1")
    create(world, "c1", "early")
    world.aws.back_up()
    create(world, "c2", "late")
    erase(world, folder, file, account.create_folder("New", folder_id="new"))
    early, late = purge(world, user_id="early"), purge(world, user_id="late")
    look(world)
    for subject in ({"folder_id": "old"}, {"file_id": file.id}, {"user_id": "early"}, early):
        assert found(world, **subject).keys() == {ON_DEMAND}, subject
    for subject in ({"folder_id": "new"}, {"user_id": "late"}, late):
        assert found(world, **subject) == {}, subject
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-2")
    world.run_for(hours=6)
    assert found(world).keys() == {ON_DEMAND}


def test_guarantee_7_a_deleted_backup_stays_on_the_receipts_that_named_it_and_goes_on_no_other(world):
    first, second = create(world, "first"), create(world, "second")
    arn = world.aws.back_up()
    look(world)
    assert shown(world, chat="second")[ON_DEMAND]["goes_at"] is None
    request = purge(world, chat_ids=[first.id])
    assert ON_DEMAND in shown(world, chat="first")
    del world.aws.backups[arn]
    look(world)
    erase(world, second)
    for subject in ({"chat_id": "first"}, request):
        receipt = world.receipt(**subject)
        (line,) = (one for one in receipt["remaining_copies"] if one["what"] == ON_DEMAND)
        assert (line["bound"], receipt["last_copy_lapses_at"]) == ("until_deleted", None)
        assert arn.rpartition("/")[2] in line["note"]
        assert "found gone" in line["note"]
    assert found(world, chat_id="second") == {}
    assert ON_DEMAND not in shown(world, chat="first") | shown(world)


def test_guarantee_7_a_new_lifecycle_only_prolongs(world):
    chat = create(world, "c1")
    point = world.aws.recovery_point(table_arn("chats"), days=30)
    taken = world.now
    erase(world, chat)
    ends = []
    for days in (30, 10, 90):
        world.aws.keep(point, days)
        look(world)
        ends.append((datetime.fromisoformat(found(world, chat_id="c1")[POINTS]["lapses_at"]) - taken).days)
    assert ends == [30, 30, 90]


def test_guarantee_7_a_chat_that_comes_back_with_a_new_date_keeps_its_backups(world):
    chat = create(world, "c1")
    rows = world.dynamodb.scan(TableName="chats")["Items"]
    world.aws.back_up()
    erase(world, chat)
    look(world)
    for row in rows:
        later = {"created_at": {"N": str(int(world.now.timestamp() * 1000))}}
        world.dynamodb.put_item(TableName="chats", Item=row | later)
    purge(world, chat_ids=["c1"])
    assert (world.rows(), found(world, chat_id="c1").keys()) == ({}, {ON_DEMAND})


def test_a_stream_holds_the_chats_that_lived_while_it_was_on_for_a_day_more(world):
    erase(world, create(world, "before"))
    during, outliving = create(world, "during"), create(world, "outliving")
    world.aws.stream("NEW_AND_OLD_IMAGES")
    look(world)
    erase(world, during)
    world.aws.stream(None)
    look(world)
    turned_off = world.now
    world.advance(days=3)
    erase(world, outliving, create(world, "after"))
    assert found(world, chat_id="before") == found(world, chat_id="after") == {}
    assert days_after_erasure(world, found(world, chat_id="during")[STREAM], chat_id="during") == 1
    end = datetime.fromisoformat(found(world, chat_id="outliving")[STREAM]["lapses_at"])
    assert timedelta(hours=23) < end - turned_off <= timedelta(days=1)


def test_a_rule_holds_nothing_that_was_erased_before_the_last_look_that_missed_it(world):
    erase(world, create(world, "before"))
    look(world)
    erase(world, create(world, "between"))
    world.aws.failing = {"get_bucket_replication": "AccessDenied"}
    look(world)
    world.aws.failing = {}
    world.aws.replicate()
    look(world)
    assert (len(found(world, chat_id="before")), len(found(world, chat_id="between"))) == (0, 1)


def test_our_own_point_in_time_recovery_is_listed_once_with_its_real_days(world):
    erase(world, create(world, "c1"))
    for days, listed in ((7, 7), (35, 35), (7, 35)):
        world.aws.recovery["chats"] = days
        look(world)
        (line,) = world.receipt(chat_id="c1")["remaining_copies"]
        assert (line["what"], days_after_erasure(world, line, chat_id="c1")) == (
            Say.own_backups.value,
            listed,
        )


def test_object_lock_is_said_only_until_the_bucket_was_read_back_empty(world):
    world.aws.locks["files"] = {}
    look(world)
    create(world, "c1").delete()
    assert [one["bound"] for one in found(world, chat_id="c1").values()] == ["unknown"]
    world.run_for(hours=3)
    assert found(world, chat_id="c1") == {}


def test_invocation_logs_hold_the_chats_that_called_bedrock_in_their_region(make_world):
    world = make_world(connections=BEDROCK)
    world.aws.log_calls("ap-northeast-1", days=7)
    look(world)
    chats = [create(world, name) for name in ("here", "tokyo", "none")]
    for chat in chats[:2]:
        world.account().track(connection=chat.id, model="amazon.nova-pro-v1:0", chat_id=chat.id)
    assert [chat.id for chat in chats if LOGS in shown(world, chat=chat.id)] == ["tokyo"]
    erase(world, *chats)
    assert [chat.id for chat in chats if found(world, chat_id=chat.id)] == ["tokyo"]
    assert days_after_erasure(world, found(world, chat_id="tokyo")[LOGS], chat_id="tokyo") == 10
    assert LOGS in shown(world)

    world.advance(days=5)
    look(world)
    world.aws.log_calls("ap-northeast-1", days=30)
    look(world)
    assert days_after_erasure(world, found(world, chat_id="tokyo")[LOGS], chat_id="tokyo") == 33


@pytest.mark.parametrize(
    ("region", "logged", "unasked"),
    [("us-east-1", {LOGS}, []), ("eu-west-1", set(), ["Bedrock in eu-west-1"])],
)
def test_a_call_outside_its_connections_region_counts_where_it_was_sent(make_world, region, logged, unasked):
    world = make_world(connections=BEDROCK)
    world.aws.log_calls("us-east-1")
    chat = create(world, "c1")
    model = f"arn:aws:bedrock:{region}::foundation-model/amazon.nova-pro-v1:0"
    world.account().track(connection="tokyo", model=model, chat_id="c1")
    erase(world, chat)
    look(world)
    assert found(world, chat_id="c1").keys() == logged
    assert [one["store"] for one in world.receipt(chat_id="c1")["discovery"]["could_not_look"]] == unasked


def test_invocation_logs_hold_the_chats_of_a_source_that_is_assumed_to_call_bedrock(make_world):
    world = make_world(assume_models=[{"provider": "bedrock", "region": "eu-west-1"}])
    world.aws.log_calls("eu-west-1", days=7)
    chat = create(world, "c1")
    look(world)
    assert LOGS in shown(world, chat="c1")
    erase(world, chat)
    assert found(world, chat_id="c1")[LOGS]["place"] == "eu-west-1"


def test_an_attached_apps_copies_hold_its_chats_alone_and_ours_hold_them_once_hidden(world, attach):  # noqa: F811
    app = attach(apps.helpdesk(world.now))
    theirs, ours = app.chats[0].id, create(world, "ours")
    world.account("north").create_folder("Makes the account known")
    world.aws.recovery[app.table] = 35
    world.aws.export()
    world.advance(minutes=5)
    world.api("POST", "/v1/purges", account_id="north", ticket="T-1", chat_ids=[theirs])
    world.aws.back_up()
    erase(world, ours)
    look(world)
    expected = {f"Point-in-time backups of table {app.table}", ON_DEMAND}
    assert found(world, "north", chat_id=theirs).keys() == expected
    assert found(world, chat_id="ours").keys() == {"Exports of table chats in bucket lake", ON_DEMAND}


def test_a_receipt_says_when_we_looked_and_where_we_could_not_and_keeps_its_date(world):
    chat = create(world, "c1")
    world.aws.failing = dict.fromkeys(("list_backups", "get_account_data_retention"), "AccessDeniedException")
    chat.delete()
    assert "We have not looked yet" in said(world, chat_id="c1")
    look(world)
    world.run_for(hours=3)
    assert "12:06, and have not since the erasure" in said(world, chat_id="c1")
    look(world)
    receipt, text = world.receipt(chat_id="c1"), said(world, chat_id="c1")
    refused = {
        "store": "table chats",
        "what": "On-demand and system backups",
        "error": "AccessDeniedException",
    }
    assert (receipt["discovery"]["could_not_look"], receipt["discovery"]["since_erasure"]) == (
        [refused],
        True,
    )
    assert receipt["last_copy_lapses_at"] is not None
    assert "could not look at these, so their copies may be missing: table chats (On-demand" in text
    assert "since the erasure" not in text
    assert "テーブル chats (オンデマンド" in said(world, "ja", chat_id="c1")


@pytest.mark.parametrize(
    ("refused", "missed"),
    [
        ("get_model_invocation_logging_configuration", ["Invocation logging"]),
        ("get_account_data_retention", []),
    ],
)
def test_a_receipt_reports_a_refusal_only_where_a_copy_could_be(make_world, refused, missed):
    world = make_world(connections=BEDROCK)
    chat = create(world, "c1")
    world.account().track(connection="tokyo", model="openai.gpt-6-luna", chat_id="c1")
    erase(world, chat)
    world.aws.failing[refused] = "AccessDeniedException"
    assert not look(world)["complete"]
    assert [one["what"] for one in world.receipt(chat_id="c1")["discovery"]["could_not_look"]] == missed


def test_a_headline_is_not_green_and_says_so_until_we_have_looked_since_the_erasure(world):
    def headline(lang="en"):
        page = receipt_views.as_html(Receipt.model_validate(world.receipt(chat_id="c1")), lang=lang)
        return page.partition('<section class="headline ')[2].partition("</section>")[0]

    chat = create(world, "c1")
    look(world)
    erase(world, chat)
    world.advance(days=8)
    assert headline().startswith("plain")
    assert "We have not looked for copies that AWS makes since it was erased." in headline()
    assert "消去後はまだ調査していません" in headline("ja")
    look(world)
    assert headline().startswith("done")
    assert "not looked" not in headline()


def test_a_signed_receipt_and_its_pages_name_the_backup(world, tmp_path):
    chat = create(world, "c1")
    own_id = world.aws.back_up().rpartition("/")[2]
    erase(world, chat)
    look(world)
    signed, key, page = (tmp_path / name for name in ("receipt.jws", "key.pem", "page.html"))
    assert world.cli("receipt", "acme", "--chat", "c1", "--signed", signed).code == 0
    key.write_text(world.cli("public-key").out)
    assert world.cli("verify", signed, "--key", key, "--html", page, "--lang", "ja").code == 0
    assert f"バックアップ {own_id} は 2026-06-01 (UTC) に作成されました。" in page.read_text("utf-8")


def test_guarantee_7_receipts_live_as_long_as_a_date_that_is_found_later(make_world):
    world = make_world(receipt_days=30, connections=BEDROCK)
    create(world, "c1")
    world.account().track(connection="here", model="amazon.nova-pro-v1:0", chat_id="c1")
    second = create(world, "c2")
    world.aws.recovery_point(table_arn("chats"), days=2555)
    end = world.now + timedelta(2555)
    purge(world, chat_ids=["c1"])

    def lapsing():
        rows = world.rows("ledger").items()
        return {key: row[keys.TTL] for key, row in rows if key[0].startswith(keys.RECEIPT_PARTITIONS)}

    def others():
        return {k: row for k, row in world.rows("ledger").items() if not k[0].startswith(("FOUND", *kinds))}

    kinds = keys.RECEIPT_PARTITIONS
    assert {key[0].partition("#")[0] for key in lapsing()} == {"PURGE", "OUTCOME", "MEMBERS", "IDS"}
    assert max(lapsing().values()) < end.timestamp()
    before = others()
    world.look()
    assert others() == before
    erase(world, second)
    assert min(lapsing().values()) > end.timestamp()
    assert max(lapsing().values()) < end.timestamp() + members.SPARE / 1000 + 5 * 86400

    # Once more, for what an eraser may have confirmed meanwhile. Later backups of the plan need no scan.
    with world.hook("Scan", lambda _: None, when=lambda params: params["TableName"] == "ledger") as scans:
        for _ in range(3):
            world.aws.recovery_point(table_arn("chats"), days=2555)
            look(world)
    assert scans.calls == 1
