"""The rows of the pages. In an address, `{0.hold}` is that attribute of the scene."""

from benchmarks.wide.scene import DAY

_BIG, _TICKET = "account=acme&kind=request&id=big", {"ticket": "T-9"}
_CHAT = {"account": "acme", "kind": "chat", "ids": "ann0"}

# Each page's query.
_QUERIES = {
    "admin/": "",
    "admin/signed-out": "",
    "admin/deletions": "",
    "admin/receipt": "kind=chat&id=erased",
    "admin/providers": "",
    "admin/retention": "",
    "admin/shorten": "days=14",
    "console/": "",
    "console/signed-out": "",
    "console/apps": "",
    "console/plan, all of the attached app": "source=app",
    "console/audit": "account=acme",
    "console/audit-csv, all of the account": "account=acme",
    "console/discovery": "",
    "console/exposure": "account=acme",
    "console/search, in all accounts": "q=ann",
    "console/accounts": "",
    "console/show, all of the account": "account=acme",
    "console/show, of a chat": "account=acme&chat=erased",
    "console/holds": "",
    "console/hold": "",
    "console/hold-details": "id={0.hold}",
    "console/release": "id={0.hold}",
    "console/offboard, all of the account": "account=acme",
    "console/reopen": "account=closed",
    "console/cancel-offboarding": "account=leaving",
    "console/reports": "account=acme",
    "console/report-file": f"format=csv&since={DAY}",
    "console/overview": "",
    "console/pause": "",
    "console/resume": "",
    "console/dead-letter": "",
    "console/failures, all of the deployment": "",
    "console/try-connection": "",
    "console/purge": "",
    "console/preview": "",
    "console/progress, of the big request": _BIG,
    "console/unmatched-csv, of the big request": _BIG,
    "console/receipt, of the big request": _BIG,
    "console/signed-receipt, of the big request": _BIG,
    "console/public-key": "",
    "console/waive, all that fail": "account=acme",
}
# Each form's values. It is sent with the guard of another form, since a guard is valid for any.
_FORMS = {
    "admin/retention": {"days": 60, "expect_days": 28},
    "admin/shorten": {"days": 14, "expect_days": 28, "expect_expiring": 0},
    "admin/sign-out": {},
    "console/sign-out": {},
    "console/discovery": {},
    "console/hold": _TICKET | {"account": "acme", "user": "ann"},
    "console/release": _TICKET | {"id": "{0.hold}", "expect_freed": 0},
    "console/offboard": _TICKET | {"account": "acme", "typed": "acme"},
    "console/cancel-offboarding": _TICKET | {"account": "leaving"},
    "console/reopen": _TICKET | {"account": "closed"},
    "console/pause": {},
    "console/resume": {},
    "console/dead-letter": _TICKET | {"id": "{0.dead_letter}", "step": "dismiss"},
    "console/retry, all that fail": {},
    "console/run": {},
    "console/try-connection": {"connection": "traces", "account": "tenant12", "chat": "c1"},
    "console/preview": _CHAT,
    "console/progress?account=acme&kind=request&id=r0": {"ids": "left0"},
}


def _checked(page):
    assert page.status in (200, 303), page.text


def _page(name, query):
    area, page = name.partition(",")[0].split("/")
    return lambda scene: _checked(scene.visitor(area).get(f"./{page}?{query.format(scene)}"))


def _guard(visitor, area):
    page = {"admin": "retention", "console": "pause"}[area]
    return {"guard": visitor.get(page).form(page)[2]["guard"]}


def _form(name, values):
    area, page = name.partition(",")[0].split("/")

    def run(scene):
        visitor = scene.visitor(area)
        sent = {field: str(value).format(scene) for field, value in values.items()} | _guard(visitor, area)
        _checked(visitor.post(page, scene.given(sent)))

    return run


def _open_link(scene, area):
    visitor, link = scene.visitor(area), scene.pages.link("admin" if area == "admin" else "operator")
    _checked(visitor.get(scene.given(link)))
    return visitor


def _purge(scene):
    visitor = scene.visitor("console")
    visitor.post("preview", _CHAT | _guard(visitor, "console"))
    _checked(scene.given(visitor).submit("purge", **_TICKET))


def _waive(scene):
    visitor = scene.visitor("console")
    visitor.get("waive", account="acme", chat="stuck0")
    form = next(one for one in visitor.page.forms if "seen" in one[2])
    _checked(scene.given(visitor).post(form[1], form[2] | _TICKET))


ROWS = {
    **{f"GET {name}": _page(name, query) for name, query in _QUERIES.items()},
    **{f"POST {name.partition('?')[0]}": _form(name, values) for name, values in _FORMS.items()},
    "GET admin/sign-in": lambda s: _open_link(s, "admin"),
    "GET console/sign-in": lambda s: _open_link(s, "console"),
    "POST admin/sign-in": lambda s: _checked(s.given(_open_link(s, "admin")).submit("sign-in")),
    "POST console/sign-in": lambda s: _checked(s.given(_open_link(s, "console")).submit("sign-in")),
    "POST console/purge": _purge,
    "POST console/waive": _waive,
}
