"""A form keeps what was typed through Back, the other language and an error."""

import html
import re

import pytest

from tests.operations.sample import QUICK, Sample, actions
from tests.web.test_console import preview, workbook


@pytest.fixture
def world(make_world):
    return make_world(web=True, **QUICK)


@pytest.fixture
def sample(world):
    return Sample(world)


@pytest.fixture
def operator(sample, pages):
    return pages.sign_in("operator")


def typed_ids(page):
    return html.unescape(re.search(r"<textarea[^>]*>(.*?)</textarea>", page.body, re.S)[1])


def switch_language(visitor, form, **values):
    address = re.search(r'class="link language"[^>]* formaction="([^"]*)"', visitor.page.body)[1]
    return visitor.post(address, visitor.page.form(form)[2] | values | {"redisplay": ""})


@pytest.mark.parametrize(
    ("choice", "gone"),
    [
        ({"list": ("a.xlsx", workbook("chat_id", "c10", "c2"))}, "c10 c2"),
        ({"kind": "user", "ids": "u2", "with_files": "1"}, "c2 c2.file"),
        ({"kind": "folder", "id": "f2"}, "f2 c1.export c10.export"),
        ({"kind": "before", "before": "2026-05-20"}, "old"),
    ],
)
def test_a_selection_survives_the_other_language_and_back(world, sample, operator, choice, gone):
    operator.cookies["chatpurge_zone"] = "Asia/Tokyo"
    preview(operator, **choice)
    assert "消去の確認" in switch_language(operator, "purge", ticket="SUP-1").text
    operator.submit("purge", redisplay="")
    switch_language(operator, "preview", ids=typed_ids(operator.page))
    assert "Request Received" not in actions(world)

    operator.submit("preview", ids=typed_ids(operator.page))
    operator.submit("purge")
    world.settle()
    sample.assert_gone(gone)


@pytest.mark.parametrize(("name", "values"), [("hold", {"user": "u1"}), ("offboard", {"typed": "acme"})])
def test_the_other_language_keeps_a_complete_form_and_does_not_send_it(world, operator, name, values):
    operator.get(name, account="acme")
    before = world.rows("ledger")
    page = switch_language(operator, name, ticket="T-1", **values)
    assert '<html lang="ja">' in page.body
    assert page.form(name)[2].items() >= {"account": "acme", "ticket": "T-1", **values}.items()
    assert world.rows("ledger") == before


@pytest.mark.parametrize(
    ("file", "said", "correction"),
    [
        ("chat_id,メモ\nc2,解約\n".encode("cp932"), "is not utf-8", {"encoding": "cp932"}),
        (b"name,User ID\nMaria,u2\n", "Choose “Users”", {"kind": "user"}),
        (workbook("user_id", "u2"), "Choose “Users”", {"kind": "user"}),
    ],
)
def test_an_upload_need_not_be_chosen_again_after_an_error(world, sample, operator, file, said, correction):
    assert said in preview(operator, list=("list", file)).text
    operator.submit("preview", **correction)
    operator.submit("purge", ticket="SUP-1")
    world.settle()
    sample.assert_gone("c2")
