"""The rows of the HTTP API. Each has the arguments of its call, or a function that prepares them."""

from benchmarks.wide.scene import ACCOUNT, DAY, TICKET

_DECISION, _ANN, _BIG = ACCOUNT | TICKET, ACCOUNT | {"user_id": "ann"}, ACCOUNT | {"request_id": "big"}
_SINCE = {"since": f"{DAY}T00:00:00Z"}


def _started_export(scene):
    export_id = scene.api("POST", "/v1/exports", **_DECISION)["export_id"]
    return _DECISION | {"export_id": export_id, "chats": 1, "manifest_sha256": "0" * 64}


def _import(scene):
    return ACCOUNT | {"chats": scene.chats_to_import}


_ARGUMENTS = {
    "PUT /v1/chats, a new one": _ANN | {"chat_id": "new"},
    "PUT /v1/chats, again": _ANN | {"chat_id": "ann0"},
    "GET /v1/chats": ACCOUNT | {"chat_id": "ann0"},
    "POST /v1/copies": ACCOUNT | {"chat_id": "ann0", "connection": "openai", "remote_ids": ["new"]},
    "POST /v1/imports, all of the list": _import,
    "POST /v1/exports": _DECISION,
    "POST /v1/exports/finish": _started_export,
    "GET /v1/accounts": {},
    "GET /v1/search, in all accounts": {"text": "ann"},
    "GET /v1/search, in one account": ACCOUNT | {"text": "T-big"},
    "GET /v1/requests": ACCOUNT,
    "GET /v1/exposure": ACCOUNT | {"provider": "openai"},
    "GET /v1/places, all of the account": ACCOUNT,
    "GET /v1/places, of a user": _ANN,
    "GET /v1/places, of a user whose many chats are erased": ACCOUNT | {"user_id": "gone0"},
    "GET /v1/places, of a chat": ACCOUNT | {"chat_id": "ann0"},
    "GET /v1/retention": ACCOUNT,
    "PUT /v1/retention": ACCOUNT | {"retention_days": 14},
    "POST /v1/admin-links": ACCOUNT | {"actor": "ann"},
    "POST /v1/admin-links/revoke": ACCOUNT,
    "POST /v1/console-links": {},
    "POST /v1/console-links/revoke": {},
    "POST /v1/previews, all of the account": ACCOUNT | {"everything": True},
    "POST /v1/previews, of a user with files": _ANN | {"with_files": True},
    "POST /v1/previews, of a folder": ACCOUNT | {"folder_id": "f2"},
    "POST /v1/previews, of a chat": ACCOUNT | {"chat_ids": ["ann1"]},
    "POST /v1/deletions, of a chat": ACCOUNT | {"chat_id": "ann0"},
    "POST /v1/deletions, of a user with files": _ANN | {"with_files": True},
    "PUT /v1/purge-ids": ACCOUNT | {"request_id": "new", "part": 0, "chat_ids": ["ann0"]},
    "POST /v1/purges, of a chat": _DECISION | {"chat_ids": ["ann0"]},
    "POST /v1/purges, of a user with files": _ANN | TICKET | {"with_files": True},
    "POST /v1/offboardings": _DECISION,
    "POST /v1/offboardings/cancel": TICKET | {"account_id": "leaving"},
    "POST /v1/reopenings": TICKET | {"account_id": "closed"},
    "GET /v1/holds, all of the deployment": {},
    "GET /v1/holds, of an account": ACCOUNT,
    "POST /v1/holds": _ANN | TICKET,
    "POST /v1/holds/release": lambda scene: {"id": scene.hold},
    "PUT /v1/pause": {"paused": True},
    "GET /v1/failures, all of the deployment": {},
    "POST /v1/dead-letters": lambda scene: TICKET | {"id": scene.dead_letter, "action": "dismiss"},
    "POST /v1/retries, all that fail": {},
    "POST /v1/waivers": _DECISION | {"chat_id": "stuck0"},
    "POST /v1/runs": {},
    "POST /v1/checks": {},
    "GET /v1/receipts, of a chat": ACCOUNT | {"chat_id": "erased"},
    "GET /v1/receipts, of a user": _ANN,
    "GET /v1/receipts, of a user's request": ACCOUNT | {"request_id": "r0"},
    "GET /v1/receipts, of a ticket": ACCOUNT | {"ticket": "T-r0"},
    "GET /v1/receipts, of the big request": _BIG,
    "GET /v1/receipts, of an account": {"account_id": "closed"},
    "GET /v1/signed-receipts, of a chat": ACCOUNT | {"chat_id": "erased"},
    "GET /v1/signed-receipts, of the big request": _BIG,
    "GET /v1/public-key": {},
    "GET /v1/progress, of the big request": _BIG,
    "GET /v1/audit": ACCOUNT,
    "POST /v1/discovery": {},
    "GET /v1/discovery": {},
    "GET /v1/reports, all of the deployment": _SINCE,
    "GET /v1/reports, of a small account": _SINCE | {"account_id": "closed"},
    "GET /v1/signed-reports": _SINCE | ACCOUNT,
    "GET /v1/status": {},
    "GET /v1/catalogue": {},
    "POST /v1/surveys, all of the attached app": {"source": "app"},
    "POST /v1/connection-trials": {"connection": "traces", "account_id": "tenant12", "chat_id": "c1"},
}


def _row(name, arguments):
    def run(scene):
        given = scene.given(arguments(scene) if callable(arguments) else arguments)
        return scene.api(*name.partition(",")[0].split(), **given)

    return run


ROWS = {name: _row(name, arguments) for name, arguments in _ARGUMENTS.items()}
