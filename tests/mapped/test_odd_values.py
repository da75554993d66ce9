"""One odd value in a row must neither cost a living chat its files nor let a receipt claim too much."""

import pytest

from chatpurge.core import clock
from chatpurge.sources.mapped import finding
from tests.mapped.apps import without
from tests.mapped.test_other_apps import add, app_of

CDN = "https://cdn.example.com/"
MAPPING = {
    "keys": {"partition": "pk", "sort": "sk"},
    "chat": {
        "match": {"pk": "USER#{user}", "sk": "CHAT#{chat}"},
        "where": "!draft || length(draft) == `0`",
        "values": {"run": "runs"},
        "created": {"value": "at", "format": "epoch_milliseconds"},
    },
    "rows": {
        "notes": {"partition": "USER#{user}", "match": {"about": "{chat}"}},
        "runs": {"partition": "RUN#{run}", "values": {"step": "steps"}},
        "links": {"partition": "LINK#{chat}", "hide": True},
    },
    "objects": [{"rows": "runs", "urls": "kind == 'file' && urls", "base_urls": [CDN]}],
    "also_named_by": ["library"],
}


@pytest.fixture
def app(attach):
    """Chat `mine` has one file."""
    app = app_of(MAPPING, {"pk": "S", "sk": "S"}, bucket="example-app", account="acme")
    rows = [root("mine", runs=["r1"]), {"pk": "RUN#r1", "sk": "1", "kind": "file", "urls": [f"{CDN}a%20b"]}]
    add(app, "mine", "ann", 0, rows, ["a b"])
    return attach(app)


def root(chat, **fields):
    return {"pk": "USER#ann", "sk": f"CHAT#{chat}", "at": clock.now() - clock.DAY, **fields}


@pytest.mark.parametrize(
    ("in_root", "in_run"),
    [
        ({}, {"urls": [{"odd": 1}, f"{CDN}a%20b"]}),
        ({}, {"steps": {"odd": 1}}),
        ({"runs": ["", "r2"]}, {}),
        ({"runs": [{"odd": 1}, "r2"]}, {}),
        ({"draft": 1}, {}),
    ],
)
def test_a_living_chat_with_an_odd_value_still_keeps_its_file(world, app, purge, finish, in_root, in_run):
    app.put(**root("theirs", runs=["r2"]) | in_root)
    app.put(**{"pk": "RUN#r2", "sk": "1", "kind": "file", "urls": [f"{CDN}a%20b"]} | in_run)
    before = app.state()
    purge("mine")
    finish()
    assert app.state() == without(before, rows=app.chats[0].rows)


@pytest.mark.parametrize("names", [[f"{CDN}a%20b?v=1"], [{"odd": 1}, "a b"]])
def test_another_row_keeps_a_file_by_its_cdn_url_or_beside_an_odd_value(app, purge, finish, names):
    app.put(pk="LIBRARY", sk="1", library=names)
    before = app.state()
    purge("mine")
    finish()
    assert app.state() == without(before, rows=app.chats[0].rows)


@pytest.mark.parametrize("flaw", [{"runs": {"odd": 1}}, {"draft": 1}])
def test_a_request_stays_open_for_a_root_on_which_an_expression_fails(world, app, purge, flaw):
    app.put(**root("odd", **flaw))
    before = app.state()
    request = purge("odd")
    world.run_for(minutes=5)
    assert world.receipt(request_id=request)["waiting_on"] == "error"
    assert app.state() == before


@pytest.mark.parametrize(("flaw", "waiting_on"), [({"runs": {"odd": 1}}, None), ({"draft": 1}, "error")])
def test_no_rule_takes_a_root_on_which_an_expression_fails(world, app, purge, flaw, waiting_on):
    app.put(**root("fork", about="mine", **flaw))
    purge("mine")
    world.first_pass()
    assert ("row", ("USER#ann", "CHAT#fork")) in app.state()
    assert world.receipt(chat_id="mine")["waiting_on"] == waiting_on


def test_a_condition_that_is_false_names_nothing(app, purge, finish):
    app.upload("other")
    before = app.state()
    app.put(pk="RUN#r1", sk="2", kind="text", urls=[f"{CDN}other"])
    purge("mine")
    finish()
    assert app.state() == without(before, app.chats[0])


def test_links_too_large_for_one_transaction_go_at_erasure(app, purge, finish, monkeypatch):
    monkeypatch.setattr(finding, "_MAX_HIDDEN_KB", 25)
    before = app.state()
    for number in range(4):
        app.put(pk="LINK#mine", sk=str(number), copy=b"x" * 7500)
    purge("mine")
    assert [key[1] for _, key, *_ in app.state() if key[0] == "LINK#mine"] == ["2", "3"]
    finish()
    assert app.state() == without(before, app.chats[0])
