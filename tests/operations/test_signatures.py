"""Signed receipts: any JOSE library verifies them, and the app's role cannot have a false one signed."""

import base64
import json
from datetime import timedelta

import pytest
from jwcrypto import jwk, jws

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.model import Progress, PurgeRecord, Tally
from chatpurge.evidence import signing
from chatpurge.evidence.jws import ORDER
from chatpurge.ledger import members, records
from chatpurge.purge.progress import purge_progress
from tests.operations.sample import as_json, chats, hold, purge


@pytest.fixture
def file(tmp_path):
    return tmp_path / "receipt.jws"


@pytest.fixture
def key(world, tmp_path):
    (tmp_path / "key.pem").write_text(world.cli("public-key").out)
    return tmp_path / "key.pem"


def by_jose(text, pem):
    token = jws.JWS()
    token.deserialize(text, jwk.JWK.from_pem(pem.encode()), alg="ES256")
    return json.loads(token.payload)


def signed(world, file, *subject):
    result = world.cli("receipt", "acme", *subject, "--signed", file)
    assert result.code == 0, result.err
    return by_jose(file.read_text(), world.cli("public-key").out)


def assert_refused(world, file, *subject, because):
    assert as_json(world.cli("receipt", "acme", *subject, "--json"))["state"] == "confirmed"
    result = world.cli("receipt", "acme", *subject, "--signed", file)
    assert (result.code, file.exists()) == (1, False)
    assert because in result.err


def forge(world, kind, subject_id, variant="", /, **fields):
    """Writes `confirmed` where the app's policy allows it."""
    now, at = clock.now(), keys.record("acme", kind, subject_id, variant)
    assert at.pk.startswith(tuple(one.rstrip("*") for one in keys.APP_LEDGER_PARTITIONS))
    new = PurgeRecord(
        account="acme", kind=kind, id=subject_id, reason="purged", state="hidden", erase_after=now
    )
    record = records.read(world.stores, at) or new.but(hidden_at=now)
    done = {"state": "confirmed", "erased_at": now, "confirmed_at": now, "due_at": None, "waiting_on": None}
    world.stores.db.commit(world.stores.ledger.put(at, record.but(**done | fields).row()))


def test_the_payload_is_the_receipt_for_every_kind_of_subject(world, sample, file):
    purge(world, user_id="u2", request_id="user")
    purge(world, chat_ids=["c1", "absent"], request_id="named")
    purge(world, file_id=sample.files["c1.export"], request_id="file")
    purge(world, folder_id="f1", request_id="folder")
    world.settle()
    subjects = [("--request", one) for one in ("user", "named", "file", "folder")]
    for subject in (*subjects, ("--chat", "c1"), ("--folder", "f1"), ("--file", sample.files["c1.export"])):
        plain = as_json(world.cli("receipt", "acme", *subject, "--json"))
        assert (signed(world, file, *subject), plain["state"]) == (plain, "confirmed")


def test_an_offboarding_is_signed_also_after_the_account_is_used_again(world, sample, file):
    world.api("POST", "/v1/offboardings", account_id="acme", ticket="T-1")
    world.settle()
    assert signed(world, file)["state"] == "confirmed"
    world.api("POST", "/v1/reopenings", account_id="acme", ticket="T-2")
    world.advance(seconds=5)
    chats(world, "new")[0].attach("a", b"1")
    assert signed(world, file)["state"] == "confirmed"


def test_a_later_chat_of_the_user_does_not_stop_the_signature(world, file):
    chats(world, "a")
    purge(world, user_id="u1", request_id="r")
    world.settle()
    chats(world, "later")
    assert [item["id"] for item in signed(world, file, "--request", "r")["items"]] == ["a"]


def test_every_signature_has_the_form_that_jose_wants(world):
    """One number in 256 is a byte short, and every second one has a byte of padding."""
    pem = signing.public_key(world.stores).pem
    for number in range(400):
        assert by_jose(signing.sign(world.stores, "report", {"件": number}), pem) == {"件": number}


def test_a_receipt_of_many_parts_lists_every_chat(world, file, key, monkeypatch):
    ids = [f"会話{number}" for number in range(6)]
    chats(world, *ids, user="u1")
    chats(world, "kept", user="u2")
    purge(world, user_id="u1", request_id="r")
    world.settle()
    monkeypatch.setattr(members, "PAGE", 2)
    monkeypatch.setattr(purge_progress, "COUNTED_AFRESH", 1)
    monkeypatch.setattr("chatpurge.operations.signing.WORK_SECONDS", -1)
    monkeypatch.setattr("chatpurge.evidence.signed_receipts._ROW_BYTES", 101)
    assert sorted(item["id"] for item in signed(world, file, "--request", "r")["items"]) == ids
    assert [world.cli("verify", file, "--key", key, "--chat", one).code for one in (ids[5], "kept")] == [0, 1]


def test_verify_shows_the_signed_facts_and_refuses_any_change(world, file, key, tmp_path):
    chats(world, "a")[0].delete()
    world.settle()
    facts, good = signed(world, file, "--chat", "a"), file.read_text()
    with world.hook("*", lambda _: pytest.fail("verify called AWS")):
        assert as_json(world.cli("verify", file, "--key", key, "--json")) == facts
        assert world.cli("verify", file, "--key", key, "--html", tmp_path / "page.html").code == 0
    assert all(one in (tmp_path / "page.html").read_text() for one in ("acme", world.config.signing_key))

    header, payload, signature = good.split(".")
    raw = base64.urlsafe_b64decode(signature + "==")
    mirrored = raw[:32] + (ORDER - int.from_bytes(raw[32:])).to_bytes(32)
    unsigned = signing.encoded(b'{"alg":"none","typ":"chatpurge-receipt"}')
    changed = [good[:at] + chr(ord(good[at]) + 1) + good[at + 1 :] for at in (9, 400, len(good) - 1)]
    changed += [f"{good.strip()}==", f"{good.strip()}.", f"{header}.{payload}.!{signature}"]
    for bad in (*changed, f"{unsigned}.{payload}.", f"{header}.{payload}.{signing.encoded(mirrored)}", ""):
        file.write_text(bad)
        result = world.cli("verify", file, "--key", key, "--html", tmp_path / "bad.html")
        assert (result.code, result.out, (tmp_path / "bad.html").exists()) == (1, "", False)
    file.write_text(f"\ufeff{good}\r\n", encoding="utf-8")
    assert world.cli("verify", file, "--key", key).code == 0
    assert world.cli("verify", file, "--key", file).code == 2


def test_a_file_names_its_key_which_outlasts_a_change_of_key(world, file, key):
    chats(world, "a")[0].delete()
    signed(world, file, "--chat", "a")
    old = world.config.signing_key
    config = world.config.model_copy(update={"signing_key": "2" + old[1:]})
    world.pipeline.stores = Stores(config, world.stores.clients)
    signing.sign(world.pipeline.stores, "report", {})

    key.write_text(world.cli("public-key").out)
    refused = world.cli("verify", file, "--key", key)
    assert (refused.code, old in refused.err) == (1, True)
    key.write_text(world.cli("public-key", "--key-id", old).out)
    assert world.cli("verify", file, "--key", key).code == 0
    assert "no signing key" in world.cli("public-key", "--key-id", "3" + old[1:]).err


def test_a_signed_receipt_tells_of_a_hold_only_if_asked(world, file, key):
    chats(world, "a", "b")
    hold(world, chat_id="a")
    purge(world, chat_ids=["a", "b"], request_id="r")
    world.settle()
    discreet = signed(world, file, "--request", "r")
    assert (discreet["state"], discreet["stayed"].pop("held")) == ("hidden", 0)
    assert not any(word in json.dumps(discreet) for word in ('"hold"', '"held"'))
    assert [world.cli("verify", file, "--key", key, "--chat", one).code for one in "ab"] == [1, 0]
    assert signed(world, file, "--request", "r", "--show-holds")["waiting_on"] == "hold"


@pytest.mark.parametrize("fields", [{}, {"source": "other"}, {"id": "c9"}, {"kind": "copy"}])
def test_a_forged_record_of_a_living_chat_is_not_signed(world, file, fields):
    chats(world, "a")
    forge(world, "chat", "a", **fields)
    assert_refused(world, file, "--chat", "a", because="not signed")


def test_a_forged_file_folder_or_account_is_not_signed(world, sample, file):
    forge(world, "file", sample.files["c2.file"], folder_id="elsewhere")
    assert_refused(world, file, "--file", sample.files["c2.file"], because="the stores hold it")
    forge(world, "folder", "f2")
    assert_refused(world, file, "--folder", "f2", because="the stores hold it")
    forge(world, "account", "0")
    assert_refused(world, file, because="the stores hold it")


ATTACHED = {"source": "app", "variant": "v"}


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_record_that_names_another_source_does_not_turn_the_reading_away(world, sample, file, kind):
    own_id = sample.files["c2.file"] if kind == "file" else "f2"
    forge(world, kind, own_id, "v", **ATTACHED)
    assert_refused(world, file, f"--{kind}", own_id, because="not signed")


def test_nor_does_it_cover_a_late_upload_of_a_chat_whose_record_has_lapsed(world, file):
    chats(world, "a")[0].delete()
    world.run_for(seconds=15)
    world.s3.put_object(Bucket="files", Key=keys.scratch_prefix("acme", "a") + "late", Body=b"1")
    world.stores.db.commit(world.stores.ledger.delete(keys.record("acme", "chat", "a")))
    forge(world, "chat", "a", "v", **ATTACHED)
    assert_refused(world, file, "--chat", "a", because="the stores hold it")


def test_a_forged_cutoff_does_not_narrow_an_offboarding(world, file):
    chats(world, "a")
    forge(world, "account", "0", created_before=1)
    assert_refused(world, file, because="the stores hold it")


def test_a_request_is_signed_with_the_cutoff_up_to_which_the_stores_were_read(world, file, key):
    chats(world, "a")
    user, progress = keys.user_digest("acme", "u1"), Progress(phase="counting")
    forge(world, "request", "r", user=user, progress=progress, created_before=clock.now() - clock.DAY)
    assert signed(world, file, "--request", "r", "--user", "u1")["created_before"] == "2026-05-31T12:00:00Z"
    assert "Chats created before 31 May 2026" in world.cli("verify", file, "--key", key).out


def test_a_forged_second_pass_does_not_cover_a_late_upload(world, file):
    chats(world, "a")[0].delete()
    world.run_for(seconds=15)
    world.s3.put_object(Bucket="files", Key=keys.scratch_prefix("acme", "a") + "late", Body=b"1")
    forge(world, "chat", "a")
    assert_refused(world, file, "--chat", "a", because="the stores hold it")


@pytest.mark.parametrize("how", ["member", "lapsed member", "tally"])
def test_a_request_with_a_forged_member_or_count_is_not_signed(world, file, how):
    chats(world, "a")
    hold(world)
    purge(world, user_id="u1", request_id="r")
    world.run_for(minutes=1)
    count = Tally(total=9000, kinds={"chat": 9000}, outcomes={"purged": 9000}, states={"confirmed": 9000})
    progress = Progress(phase="counting", tally=count if how == "tally" else None)
    # Without its user, only the links say what it covers.
    forge(world, "request", "r", user=None, created_before=None, progress=progress)
    if how == "member":
        forge(world, "chat", "a")
    elif how == "lapsed member":
        world.stores.db.commit(world.stores.ledger.delete(keys.record("acme", "chat", "a")))
    assert_refused(world, file, "--request", "r", because="not signed")


def test_an_invented_request_for_a_user_with_chats_is_not_signed(world, file):
    world.account().create_chat(user="u1", chat_id="a", created_at=world.now - timedelta(days=1))
    forge(world, "request", "r", user=keys.user_digest("acme", "u1"), progress=Progress(phase="counting"))
    assert_refused(world, file, "--request", "r", because="chat 'a'")


def test_a_forged_record_does_not_hide_a_copy_at_a_provider(connected, file):
    world = connected
    chat = chats(world, "a")[0]
    world.account().track(connection="openai", remote_id="resp_1", chat_id="a")
    chat.delete()
    with world.hook("GetSecretValue", lambda _: {"Error": {"Code": "AccessDeniedException"}}):
        world.run_for(seconds=60)
    honest = signed(world, file, "--chat", "a")
    assert (honest["state"], honest["copies"][0]["outcome"]) == ("erased", "pending")
    file.unlink()
    forge(world, "chat", "a", tracked=None)
    assert_refused(world, file, "--chat", "a", because="a provider still holds")


def test_a_users_receipt_is_signed_in_parts_and_verified_in_japanese(world, sample, file, key, monkeypatch):
    sample.account.chat("c1").delete()
    purge(world, user_id="u1", with_files=True)
    world.settle()
    monkeypatch.setattr(members, "PAGE", 2)
    for subject in (("--ticket", "T-1", "--user", "u1"), ("--user", "u2"), ("--user", "u1")):
        plain = as_json(world.cli("receipt", "acme", *subject, "--json"))
        assert signed(world, file, *subject) == plain
    page = file.with_suffix(".html")
    assert world.cli("verify", file, "--key", key, "--html", page, "--lang", "ja", "--chat", "c1").code == 0
    assert (plain["state"], "消去" in page.read_text(encoding="utf-8")) == ("confirmed", True)


def test_a_user_who_edited_a_message_gets_a_signed_receipt(world, file):
    chat = chats(world, "a")[0]
    chat.edit_message(chat.append("user", "before").id, "after")
    world.settle()
    assert signed(world, file, "--user", "u1")["state"] == "hidden"
    assert world.cli("show", "acme", "--user", "u1").code == 0
    purge(world, user_id="u1", request_id="r")
    world.settle()
    for subject in (("--user", "u1"), ("--request", "r")):
        assert signed(world, file, *subject)["state"] == "confirmed"
        assert "revision" not in world.cli("receipt", "acme", *subject, "--lang", "ja").out


def test_a_forged_record_gets_no_signed_receipt_of_its_user(world, file):
    chats(world, "a")[0].delete()
    forge(world, "chat", "a", state="erased", confirmed_at=None)
    assert world.receipt(user_id="u1")["state"] == "erased"
    result = world.cli("receipt", "acme", "--user", "u1", "--signed", file)
    assert (result.code, "the stores hold it" in result.err, file.exists()) == (1, True, False)


def test_verify_shows_a_signed_report(world, file, key):
    chats(world, "a")[0].delete()
    world.settle()
    plain = as_json(world.cli("report", "acme", "--since", "2d", "--signed", file, "--json"))
    assert as_json(world.cli("verify", file, "--key", key, "--json")) == plain
    assert "Erasure report" in world.cli("verify", file, "--key", key).out
    assert world.cli("verify", file, "--key", key, "--html", file.with_suffix(".html")).code == 0


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"state": "shredded"}, "state"),
        ({"issued_at": "2026-06-01T00:00:00"}, "issued_at"),
        ({"hidden_at": "9999-12-31T23:59:59Z"}, "hidden_at"),
        ({"erased": {"rows": 10**400}}, "erased.rows"),
    ],
)
def test_verify_names_what_it_does_not_understand_under_a_good_signature(world, file, key, change, place):
    world.account().create_chat("u1", chat_id="c1").delete()
    file.write_text(signing.sign(world.stores, "receipt", world.receipt(chat_id="c1") | change))
    result = world.cli("verify", file, "--key", key)
    assert (result.code, result.out) == (1, "")
    assert f"cannot show this receipt: it does not understand {place}" in " ".join(result.err.split())


def test_verify_shows_a_signed_report_that_has_no_days(world, file, key, tmp_path):
    report = world.api("GET", "/v1/reports", since="2026-05-30T00:00:00Z")
    file.write_text(signing.sign(world.stores, "report", report | {"days": []}))
    assert world.cli("verify", file, "--key", key, "--html", tmp_path / "page.html").code == 0
    assert "Erasure report" in (tmp_path / "page.html").read_text()
