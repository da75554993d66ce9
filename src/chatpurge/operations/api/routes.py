"""Every route of the HTTP API, and the operation that answers it.

API Gateway lets a call through if IAM allows its method and path, and tells us no more than the caller's
ARN. So the path proves the caller's role: only the support policy allows `/support/v1/...`. A call
to the plain `/v1/...` gets the least powerful of the roles whose policies allow that route.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from chatpurge.operations import (
    attached_apps,
    connections,
    discovering,
    exporting,
    exposure,
    holds,
    incidents,
    listing_requests,
    looking_up,
    pause_and_repair,
    purging,
    reading,
    registering,
    reporting,
    searching,
    signing,
    signing_in,
)
from chatpurge.operations.call import Role
from chatpurge.operations.roles import roles_of

# Each of these roles calls the API under its own path prefix, such as `/support/v1/purges`.
PREFIXED: tuple[Role, ...] = ("support", "legal", "auditor", "export")

# Tells a caller which of those roles it has. Each of their policies allows it, with no prefix.
ROLES = "/v1/roles"

# The only route that the web pages' function may call. The session token in the body decides what is allowed.
PAGE_CALLS = "/pages/v1/calls"


class Route(NamedTuple):
    method: str
    path: str
    operation: Callable[..., Any]
    id: str
    summary: str

    @property
    def least_role(self) -> Role:
        roles = roles_of(self.operation)
        if "app" in roles:
            return "app"
        # The auditor policy allows every `GET /v1/...`.
        return "auditor" if self.method == "GET" else "operator"


# A backend calls these for every message, so the `register` function answers them, and not `serve`.
BACKEND_ROUTES = [
    Route("PUT", "/v1/chats", registering.put_chat, "putChat", "Register a chat, or note activity in it"),
    Route("GET", "/v1/chats", registering.get_chat, "getChat", "Whether a chat may still be shown"),
    Route("POST", "/v1/copies", registering.track_copies, "trackCopies", "Track what a provider stores"),
]
IMPORT_ROUTE = Route(
    "POST", "/v1/imports", registering.import_chats, "importChats", "Register existing chats, or preview that"
)

ROUTES = [
    *BACKEND_ROUTES,
    IMPORT_ROUTE,
    Route("POST", "/v1/exports", exporting.start_export, "startExport", "Audit an export before it reads"),
    Route(
        "POST", "/v1/exports/finish", exporting.finish_export, "finishExport", "Audit what an export wrote"
    ),
    Route("GET", "/v1/accounts", looking_up.list_accounts, "listAccounts", "List the accounts"),
    Route("GET", "/v1/search", searching.search, "search", "Find what an id or a ticket belongs to"),
    Route("GET", "/v1/requests", listing_requests.list_requests, "listRequests", "Requests, newest first"),
    Route(
        "GET", "/v1/exposure", exposure.get_exposure, "getExposure", "Who holds a prompt, and for how long"
    ),
    Route("GET", "/v1/places", looking_up.show, "show", "Where every copy is now, and when each goes"),
    Route("GET", "/v1/retention", purging.get_retention, "getRetention", "Read an account's period"),
    Route(
        "PUT",
        "/v1/retention",
        purging.set_retention,
        "setRetention",
        "Set an account's period, or preview that",
    ),
    Route("POST", "/v1/admin-links", signing_in.admin_link, "adminLink", "A link to an account's page"),
    Route(
        "POST",
        "/v1/admin-links/revoke",
        signing_in.revoke_admins,
        "revokeAdmins",
        "Sign out an account's admins",
    ),
    Route(
        "POST",
        "/v1/console-links",
        signing_in.console_link,
        "consoleLink",
        "A link to the console, in the caller's role",
    ),
    Route(
        "POST",
        "/v1/console-links/revoke",
        signing_in.revoke_sessions,
        "revokeSessions",
        "Sign out one of the staff, or everyone",
    ),
    Route("POST", "/v1/previews", purging.preview, "preview", "Count what a purge would erase"),
    Route(
        "POST",
        "/v1/deletions",
        purging.delete,
        "delete",
        "Delete a chat, folder or file, or all of a user's chats",
    ),
    Route(
        "PUT", "/v1/purge-ids", purging.send_purge_ids, "sendPurgeIds", "Send one part of a long list of ids"
    ),
    Route("POST", "/v1/purges", purging.purge, "purge", "Purge a selection"),
    Route(
        "POST",
        "/v1/offboardings",
        purging.offboard,
        "offboard",
        "Offboard an account now, with no grace period",
    ),
    Route(
        "POST",
        "/v1/offboardings/cancel",
        purging.cancel_offboarding,
        "cancelOffboarding",
        "Cancel one in its grace period",
    ),
    Route("POST", "/v1/reopenings", purging.reopen, "reopen", "Open an erased account's id for new data"),
    Route("GET", "/v1/holds", holds.list_holds, "listHolds", "List holds"),
    Route("POST", "/v1/holds", holds.place_hold, "placeHold", "Place a hold on an account, a user or a chat"),
    Route("POST", "/v1/holds/release", holds.release_hold, "releaseHold", "Release a hold"),
    Route("PUT", "/v1/pause", pause_and_repair.set_pause, "setPause", "Pause or resume all erasure"),
    Route("GET", "/v1/failures", incidents.get_failures, "getFailures", "The failing purges, and why"),
    Route(
        "POST",
        "/v1/dead-letters",
        incidents.resolve_dead_letter,
        "resolveDeadLetter",
        "Deliver again, or dismiss, an offboarding event that was not acted on",
    ),
    Route("POST", "/v1/retries", pause_and_repair.retry, "retry", "Try waiting work again now"),
    Route(
        "POST",
        "/v1/waivers",
        pause_and_repair.waive,
        "waive",
        "Give up on provider copies that cannot be deleted",
    ),
    Route("POST", "/v1/runs", pause_and_repair.run, "run", "Sweep and dispatch now"),
    Route(
        "POST",
        "/v1/checks",
        pause_and_repair.check_page,
        "check",
        "Check one page of the stores, and repair it if asked",
    ),
    Route(
        "GET",
        "/v1/receipts",
        reading.get_receipt,
        "getReceipt",
        "The receipt of a chat, file, folder, request, user or ticket or, with none named, of the account",
    ),
    Route(
        "GET",
        "/v1/signed-receipts",
        signing.get_signed_receipt,
        "getSignedReceipt",
        "One part of a receipt that is checked against the stores and signed",
    ),
    Route(
        "GET", "/v1/public-key", signing.get_public_key, "getPublicKey", "The key that verifies signed files"
    ),
    Route(
        "GET",
        "/v1/progress",
        reading.get_progress,
        "getProgress",
        "How far a request or, with none named, the account's offboarding has come",
    ),
    Route(
        "GET",
        "/v1/audit",
        reading.get_audit,
        "getAudit",
        "Audit and network-access records of an account or, with none named, of the deployment",
    ),
    Route("POST", "/v1/discovery", discovering.start_look, "startLook", "Look for copies that AWS makes"),
    Route("GET", "/v1/discovery", discovering.get_discovered, "getDiscovered", "What those looks have found"),
    Route("GET", "/v1/reports", reporting.get_report, "getReport", "Purges and decisions in a span of days"),
    Route("GET", "/v1/signed-reports", reporting.get_signed_report, "getSignedReport", "A report, signed"),
    Route(
        "GET",
        "/v1/status",
        reading.get_status,
        "getStatus",
        "What the pipeline is doing, and what is overdue",
    ),
    Route(
        "GET",
        "/v1/catalogue",
        reading.get_catalogue,
        "getCatalogue",
        "The deployment's overrides of the catalogue",
    ),
    Route(
        "POST", "/v1/surveys", attached_apps.survey, "survey", "Read one page of an attached app for a plan"
    ),
    Route(
        "POST",
        "/v1/connection-trials",
        connections.try_connection,
        "tryConnection",
        "Count what a purge would delete in an outside store",
    ),
]


def iam_patterns(role: Role) -> list[str]:
    """What the role's managed policy allows, such as `GET/legal/v1/holds`. The operator's allows `*`."""
    prefix = f"/{role}" if role in PREFIXED else ""
    named = [f"{one.method}{prefix}{one.path}" for one in ROUTES if role in roles_of(one.operation)]
    if role == "auditor":
        return ["GET/v1/*", *named]
    return [f"GET{ROLES}", *named] if prefix else named
