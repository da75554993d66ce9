"""Which rows of a PostgreSQL table are whose."""

import time
from dataclasses import replace
from datetime import timedelta
from unittest import mock
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.protocol import Subject
from chatpurge.core import clock
from tests.connectors.stores import DELETED, NOT_FOUND, SHARED, Database, waiting
from tests.operations.sample import hold
from tests.postgres import MARKS

pytestmark = MARKS
UNUSABLE = (True, {("undeletable", "UnusableId")})
MESSAGES = Database.MESSAGES
USERS = {"user": "user_id", "created": "created"}
ALL_COLUMNS = MESSAGES | USERS | {"file": "file_id", "folder": "folder_id"}
ONE, OTHER = "0a000000-0000-4000-8000-00000000000a", "0b000000-0000-4000-8000-00000000000b"


def typed(chat="text", tenant="text", created="timestamptz"):
    return (
        f"CREATE TABLE messages (id text, tenant {tenant}, chat_id {chat}, user_id text, created {created})"
    )


def test_names_are_quoted_and_a_schema_is_kept_apart(on_tables):
    columns = '(id text, "tenantId" text, "chat ""Id"" :p0 %s" text)'
    schema = f'CREATE SCHEMA "My App"; CREATE TABLE "My App"."Mes.sage" {columns};'
    schema += f'CREATE TABLE "Mes.sage" {columns}'
    row = {"tenantId": "acme", 'chat "Id" :p0 %s': "c1"}
    app = on_tables(schema, {"table": "My App.Mes.sage", "account": "tenantId", "chat": list(row)[1]})
    app.chat(items=0), app.store.add('"My App"."Mes.sage"', **row)
    staying = app.store.add('"Mes.sage"', **row)
    app.delete()
    assert (app.store.db.ids('"My App"."Mes.sage"', '"Mes.sage"'), app.outcome()) == ({staying}, DELETED)


@pytest.mark.parametrize(
    ("type", "going", "staying", "impossible"),
    [
        ("uuid", ONE, OTHER, "c1"),
        ("integer", "7", "70", "2147483648"),
        ("bigint", "-7", "7", "seven"),
        ("varchar(2)", "c1", "c2", "c2x"),
        ("char(8)", "c1", "c10", "c10x"),
        ("citext", "c1", "C1", "c2"),
        ("text COLLATE any_case", "c1", "C1", "c2"),
        ("chat_id", ONE, OTHER, "c1"),
    ],
)
def test_each_type_of_column_matches_the_whole_id(on_tables, type, going, staying, impossible):
    types = (
        "CREATE EXTENSION citext; CREATE DOMAIN chat_id AS uuid; "
        "CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
    )
    app = on_tables(types + typed(type), MESSAGES)
    app.chat(going), app.chat(impossible, items=0)
    kept = app.chat(staying)
    app.delete(going, impossible)
    assert (app.store.stored(), app.outcome(going), app.outcome(impossible)) == (kept, DELETED, NOT_FOUND)


@pytest.mark.parametrize(("type", "id", "spelling"), [("int", "7", "007"), ("uuid", ONE, UUID(ONE).hex)])
def test_another_spelling_of_an_id_deletes_nothing_and_is_not_called_gone(on_tables, type, id, spelling):
    app = on_tables(typed(type), MESSAGES)
    kept = app.chat(id) | app.chat(spelling)
    assert app.trial(chat_id=spelling)["error"] == "UnusableId"
    app.delete(spelling)
    assert (app.store.stored(), app.outcome(spelling)) == (kept, UNUSABLE)


def test_a_uuid_in_capitals_goes_unless_a_living_chat_has_it_in_small_letters(on_tables):
    app = on_tables(typed("uuid"), MESSAGES)
    app.chat(OTHER.upper())
    kept = app.chat(ONE) | app.chat(ONE.upper())
    app.delete(ONE.upper(), OTHER.upper())
    assert (app.store.stored(), app.outcome(ONE.upper()), app.outcome(OTHER.upper())) == (
        kept,
        SHARED,
        DELETED,
    )


@pytest.mark.parametrize("twin_is", ["living", "held"])
def test_a_uuid_in_small_letters_waits_for_a_chat_that_has_it_in_capitals(on_tables, twin_is):
    app = on_tables(typed("uuid"), MESSAGES)
    app.chat(OTHER)
    kept = app.chat(ONE) | app.chat(ONE.upper())
    # A hold on some user must not stop a chat whose id has no other spelling.
    hold(app.world, user_id="stranger")
    hold_id = hold(app.world, chat_id=ONE.upper())
    app.delete(ONE, OTHER, *[ONE.upper()] * (twin_is == "held"))
    assert (app.store.stored(), app.outcome(ONE), app.outcome(OTHER)) == (kept, SHARED, DELETED)
    app.world.api("POST", "/v1/holds/release", id=hold_id)
    app.delete(ONE.upper()) if twin_is == "living" else app.world.settle()
    assert app.store.stored() == set()


def test_a_copy_that_the_library_tracks_for_an_unregistered_chat_leaves_its_rows(on_tables):
    model = mock.Mock(connection=lambda: {"provider": "vertex"})
    app = on_tables(Database.SCHEMA, ALL_COLUMNS, beside=model)
    of_folder = {app.store.add(tenant="acme", folder_id="f1")}
    kept = of_folder | {app.store.put("acme", "c1", "u1")}
    app.world.account().track(connection="beside", remote_id="r2", folder_id="f1")
    app.world.account().track(connection="beside", remote_id="r1", chat_id="c1")
    app.world.run_for(hours=4)
    assert app.store.stored() == kept

    app.world.api("PUT", "/v1/chats", account_id="acme", chat_id="c1", user_id="u1")
    app.delete()
    assert app.store.stored() == of_folder
    assert "r1" in {one["remote_id"] for one in app.world.receipt(chat_id="c1")["copies"]}


def test_integer_accounts_are_kept_apart(on_tables):
    app = on_tables(typed(tenant="int"), MESSAGES)
    app.chat(account="1"), app.store.put("1", "forgotten", "u1"), app.chat(items=0)
    kept = app.chat(account="10")
    app.decide("offboardings", account="1"), app.decide("offboardings", account="acme")
    assert (app.store.stored(), app.world.receipt("1")["state"]) == (kept, "confirmed")


@pytest.mark.parametrize("pattern", ["{account}:{chat}", "t.({chat}:{account})%"])
def test_a_pattern_tells_accounts_apart_and_leaves_a_name_that_reads_two_ways(on_tables, pattern):
    app = on_tables(typed(), {"table": "messages", "chat": "chat_id", "chat_pattern": pattern})

    def add(account, chat):
        app.chat(chat, account, items=0)
        return app.store.add(chat_id=pattern.format(account=account, chat=chat))

    add("acme", "c1")
    others = {add("acme2", "c1"), add("acm", "c1"), add("Acme", "c1"), app.store.add(chat_id="acme")}
    own, unclear = add("acme", "c10"), add("acme", "a:b")
    app.delete("c1", "a:b")
    assert app.store.stored() == others | {own, unclear}
    assert (app.outcome("c1"), app.outcome("a:b")) == (DELETED, waiting("AmbiguousId"))

    app.store.db.run("DELETE FROM messages WHERE id = %s", unclear)
    orphans = [app.store.add(chat_id=pattern.format(account="acme", chat=one)) for one in ("x", "x:y")]
    app.decide("offboardings"), app.world.run_for(hours=24)
    assert app.store.stored() == others | {orphans[1]}
    assert app.world.receipt()["state"] != "confirmed"


@pytest.mark.parametrize(
    ("type", "zone"), [("timestamptz", None), ("timestamp", None), ("timestamp", "Asia/Tokyo")]
)
def test_a_users_own_rows_go_up_to_the_request(on_tables, type, zone):
    app = on_tables(typed(created=type), MESSAGES | USERS, **({"time_zone": zone} if zone else {}))

    def add(minutes, **row):
        moment = (clock.to_datetime(clock.now()) + timedelta(minutes=minutes)).astimezone(
            ZoneInfo(zone or "UTC")
        )
        created = moment if type == "timestamptz" else moment.replace(tzinfo=None)
        return app.store.add(**{"tenant": "acme", "user_id": "u1", "created": created} | row)

    app.chat("c2", user="u2", items=0), add(-1), add(-1, chat_id="")
    staying = {add(1), add(-1, user_id="u10"), add(-1, tenant="acme2"), add(-1, chat_id="c2")}
    request = app.decide("purges", user_id="u1")["request_id"]
    assert (app.store.stored(), app.world.receipt(request_id=request)["state"]) == (staying, "confirmed")


def test_a_timestamp_without_a_zone_is_not_guessed_on_a_server_in_local_time(on_tables):
    app = on_tables(typed(created="timestamp"), MESSAGES | USERS)
    app.store.db.run(f"ALTER DATABASE {app.store.db.name} SET timezone = 'Europe/London'")
    app.chat()
    assert app.trial(chat_id="c1")["error"] == "Postgres:UnknownTimeZone"


@pytest.mark.parametrize(
    "row", [{"tenant": None, "chat_id": "c1"}, {"tenant": "", "chat_id": "c1"}, {"tenant": "acme"}]
)
def test_a_row_that_lacks_its_account_or_date_stays_and_the_purge_waits(on_tables, row):
    app = on_tables(typed(), MESSAGES | USERS)
    app.chat()
    unclear = app.store.add(user_id="u1", **row)
    assert app.trial(user_id="u1")["error"] == "Postgres:RowsLackAColumn"
    app.world.advance(seconds=1)
    request = app.decide("purges", user_id="u1")["request_id"]
    assert (app.store.stored(), app.world.receipt(request_id=request)["state"] != "confirmed") == (
        {unclear},
        True,
    )


def test_a_folders_file_outlives_its_chat_and_goes_with_the_folder(deploy, postgres):
    app = deploy(Database(postgres), tables=[ALL_COLUMNS])
    account = app.world.account()
    folder = account.create_folder("Q3", folder_id="f1")
    file = account.create_chat("u1", chat_id="c1", folder_id="f1").attach("a.csv", b"1")
    app.store.add(tenant="acme", chat_id="c1", folder_id="f1")
    of_folder = {
        app.store.add(tenant="acme", chat_id="c1", folder_id="f1", file_id=file.id),
        app.store.add(tenant="acme", folder_id="f1"),
    }
    other = app.store.add(tenant="acme", folder_id="f10")
    app.delete()
    assert app.store.stored() == of_folder | {other}
    folder.delete()
    app.world.run_for(hours=4)
    assert (app.store.stored(), app.world.receipt(folder_id="f1")["state"]) == ({other}, "confirmed")


def test_a_row_that_names_a_held_user_stays_with_its_children_until_the_release(on_tables):
    schema = typed().replace("id text,", "id text PRIMARY KEY,", 1)
    schema += "; CREATE TABLE embeddings (id text, message text REFERENCES messages ON DELETE CASCADE)"
    app = on_tables(schema, MESSAGES | USERS, {"table": "embeddings", "parent": "messages"})
    app.chat("c1"), app.chat("c2"), app.store.put("acme", "c1", None)
    held = app.store.put("acme", "c1", "u2")
    its_embedding = app.store.add("embeddings", message=held)
    hold = app.decide("holds", user_id="u2")
    app.delete("c1", "c2")
    assert app.store.db.ids("messages", "embeddings") == {held, its_embedding}
    assert (app.outcome("c1"), app.outcome("c2")) == (waiting("SharedWithHeld"), DELETED)
    app.release(hold)
    assert (app.store.db.ids("messages", "embeddings"), app.outcome("c1")) == (set(), DELETED)


def test_rows_at_the_same_place_in_two_partitions_are_told_apart(on_tables):
    schema = (
        f"{typed()} PARTITION BY LIST (tenant); "
        "CREATE TABLE one PARTITION OF messages FOR VALUES IN ('acme'); "
        "CREATE TABLE rest PARTITION OF messages DEFAULT"
    )
    app = on_tables(schema, MESSAGES)
    app.chat()
    kept = app.chat(account="acme2")
    app.delete()
    assert (app.store.stored(), app.outcome()) == (kept, DELETED)


def test_a_long_chat_goes_in_transactions_of_bounded_size(deploy, postgres):
    app = deploy(Database(postgres), may_change=["seen"])
    db, kept = app.store.db, app.chat("c2")
    app.chat("c1", items=0)
    db.run("INSERT INTO messages SELECT 'm' || n, 'acme', 'c1' FROM generate_series(1, 12000) n")
    db.run("CREATE TABLE seen (transaction xid8)")
    db.on_delete("messages", "INSERT INTO seen VALUES (pg_current_xact_id()); RETURN OLD")
    app.delete()
    sizes = [size for [size] in db.run("SELECT count(*) FROM seen GROUP BY transaction")]
    assert (app.store.stored(), app.outcome(), sum(sizes), max(sizes) <= 5000) == (kept, DELETED, 12000, True)


@pytest.mark.parametrize(("days", "backups"), [(7, [("up_to", 7)]), (None, [("unknown", None)]), (0, [])])
def test_a_receipt_lists_the_backups_and_the_dead_rows(deploy, postgres, days, backups):
    app = deploy(Database(postgres), backup_days=days)
    app.chat(), app.delete()
    lines = [one for one in app.world.receipt(chat_id="c1")["remaining_copies"] if "database" in one["what"]]
    assert [(one["bound"], one["days"]) for one in lines if "Backups" in one["what"]] == backups
    assert [one["bound"] for one in lines if "vacuum" in (one["note"] or "")] == ["unknown"]


def test_a_purge_that_runs_out_of_time_keeps_its_progress_and_goes_on_at_once(deploy, postgres, monkeypatch):
    app, left = deploy(Database(postgres)), [400]
    app.store.db.run("INSERT INTO messages SELECT 'm' || n, 'acme', 'c1' FROM generate_series(1, 400) n")

    def seconds_left(deadline):
        """Time is up as soon as one transaction has deleted rows."""
        if len(app.store.stored()) < left[-1]:
            raise Fault("Postgres:Timeout")
        return 300

    monkeypatch.setattr("chatpurge.connectors.postgres.session.seconds_left", seconds_left)
    subject, answers = Subject("acme", "chat", "c1", chat_id="c1"), []
    for _ in range(9):
        answers += app.world.pipeline.connectors["store"].erase([subject], time.monotonic() + 300, None)
        subject = replace(subject, state=answers[-1].state)
        left.append(len(app.store.stored()))
    assert ([(one.outcome, one.error) for one in answers], left[-1]) == (
        [("pending", None)] * 8 + [("deleted", None)],
        0,
    )


@pytest.mark.parametrize(("pattern", "kinds"), [("{user}", {"user"}), ("user-{user}", set())])
def test_a_chats_rows_show_that_the_user_column_is_the_right_one(on_tables, pattern, kinds):
    app = on_tables(typed(), MESSAGES | USERS | {"user_pattern": pattern})
    app.chat(), app.delete()
    assert app.world.pipeline.connectors["store"].matching_kinds == kinds
