"""A form shows an error beside the field that it is about, in the reader's language."""

import html
import re

import pytest

from chatpurge.core.errors import Conflict
from tests.operations.sample import chats, stored_chats

LONG = "x" * 129
SHIFT_JIS = ("一覧.csv", "chat_id,メモ\nc1,解約\n".encode("cp932"))


def beside(page):
    """The text of each error, by its field."""
    found = re.findall(r'<div id="(\w+)-help">(?:<small>[^<]*</small>)?<p class="error">([^<]*)', page.body)
    assert page.status == 400
    return {field: html.unescape(text) for field, text in found}


@pytest.fixture
def operator(world, pages):
    chats(world, "c1")
    return pages.sign_in("operator", lang="ja")


@pytest.mark.parametrize(
    ("name", "query", "field", "said"),
    [
        ("reports", {"since": "31/03"}, "since", "「開始日」は 2026-03-31 のような日付"),
        ("reports", {"since": "2026-05-20", "until": "2026-05-01"}, "until", "「終了日」は「開始日」以降"),
        ("reports", {"since": "2020-01-01"}, "since", "記録は400日間"),
        ("reports", {"since": "2027-01-01", "until": "2027-01-02"}, "since", "今日以前の日付"),
        ("audit", {"until": "0001-01-01"}, "until", "「終了日」の年は1000～9000"),
        ("holds", {"account": "acne"}, "account", "このIDのアカウントはありません"),
        ("audit-csv", {"account": "acne"}, "account", "このIDのアカウントはありません"),
        ("search", {"q": LONG}, "q", "「IDまたは受付番号」はUTF-8で1～128バイト"),
        ("exposure", {"account": LONG}, "account", "「アカウント」はUTF-8で"),
        ("waive", {"account": "acme", "chat": "c1", "folder": "f1"}, "folder", "同時に指定できません"),
    ],
)
def test_a_wrong_filter_is_explained_in_japanese(operator, name, query, field, said):
    errors = beside(operator.get(name, **query))
    assert (list(errors), said in errors[field]) == ([field], True), errors


@pytest.mark.parametrize(
    ("name", "action", "values", "field", "said"),
    [
        ("purge", "preview", {"list": SHIFT_JIS}, "list", "一覧.csv: 1行目が utf-8 のテキストではありません"),
        ("purge", "preview", {"list": SHIFT_JIS, "encoding": "sjs"}, "list", "「文字コード」の sjs は"),
        ("purge", "preview", {"kind": "folder", "id": LONG}, "id", "「作業フォルダ」はUTF-8で"),
        ("purge", "preview", {"kind": "before", "before": "昨日"}, "before", "のような日付"),
        ("hold", "hold", {"user": LONG, "ticket": "T"}, "user", "「ユーザー」はUTF-8で"),
        ("hold", "hold", {"ticket": "佐藤様"}, "ticket", "SUP-1234 のような番号"),
    ],
)
def test_a_wrong_form_is_explained_in_japanese(world, operator, name, action, values, field, said):
    operator.get(name, account="acme")
    errors = beside(operator.submit(action, **values))
    assert (list(errors), said in errors[field]) == ([field], True), errors
    assert (stored_chats(world), world.api("GET", "/v1/holds")["holds"]) == ({"c1"}, [])


@pytest.mark.parametrize(
    ("name", "query", "said"),
    [
        (
            "progress",
            {"account": "acme", "kind": "chat", "id": "c1"},
            "チャット 'c1' には、消去の記録がありません",
        ),
        ("progress", {"account": "acme", "kind": "account"}, "解約されていません"),
        ("accounts", {"cursor": "x"}, "最初のページから"),
        ("exposure", {"provider": "nobody"}, "から選んでください"),
    ],
)
def test_an_error_about_no_field_is_in_japanese_too(operator, name, query, said):
    assert said in operator.get(name, **query).text


def test_an_error_without_a_code_is_detailed_only_in_english(operator, monkeypatch):
    def refuse(*_):
        raise Conflict("the list kept changing")

    monkeypatch.setattr("chatpurge.ledger.accounts.list_page", refuse)
    japanese = operator.get("accounts")
    assert (japanese.status, "kept changing" in japanese.text) == (409, False)
    assert "The list kept changing" in operator.get("accounts", lang="en").text
