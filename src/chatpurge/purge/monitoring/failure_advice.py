"""What each error code of a purge means, whether it passes by itself, and what on-call should do about it.

The API, the CLI and the console all show these texts. Their Japanese is in `incidents.po`.
"""

from fnmatch import fnmatchcase
from typing import Literal

from pydantic import BaseModel, Field

Action = Literal["retry", "waive_copies", "waive_source", "plan_source", "show_chat", "resume", "run"]


class Advice(BaseModel):
    title: str
    meaning: str
    passes_by_itself: bool
    what_to_do: str
    action: Action | None = Field(description="The one step that fits. Null if it is best to wait.")


def _needs(action: Action, title: str, meaning: str, what_to_do: str) -> Advice:
    return Advice(title=title, meaning=meaning, passes_by_itself=False, what_to_do=what_to_do, action=action)


def _passes(action: Action | None, title: str, meaning: str, what_to_do: str) -> Advice:
    return Advice(title=title, meaning=meaning, passes_by_itself=True, what_to_do=what_to_do, action=action)


# Each rule is what the purge waits on, the patterns of its error codes, and the advice. The first match wins,
# and the last rule for `provider` and for `error` matches every code.
RULES: list[tuple[str, str, Advice]] = [
    (
        "eraser",
        "*",
        _needs(
            "run",
            "The eraser has not reached these purges",
            "They are overdue, and nothing has failed. There is a backlog, or the schedule is not running.",
            "Start the work now. If the number does not fall, look at the alarms dispatch-stopped and "
            "executions-failed. A backlog clears sooner with more purge_write_units and lanes.",
        ),
    ),
    (
        "pause",
        "*",
        _needs(
            "resume",
            "These purges are overdue because of a pause",
            "Their data is hidden, and is not erased while erasure is paused.",
            "Ask whoever paused erasure, and then resume it.",
        ),
    ),
    (
        "provider",
        "IdInUse",
        _needs(
            "show_chat",
            "Another chat has the same id",
            "An attached app has a second, visible chat with this id. Outside stores file their data by id, "
            "so deleting it would also delete the other chat's data.",
            "Look up the other chat. This purge finishes once that chat has expired or is purged too.",
        ),
    ),
    (
        "error",
        "IdReused",
        _needs(
            "show_chat",
            "The app has reused a purged chat's key",
            "A new chat of another user or account is stored under the same key, and must not be erased.",
            "Look up the new chat. This purge finishes once that chat has expired or is purged too.",
        ),
    ),
    (
        "error",
        "UnknownSource",
        _needs(
            "waive_source",
            "An attached app was removed from the settings",
            "These purges were still open at the time, and cannot reach the app's data.",
            "Attach the app again and deploy. If it is gone for good, waive it: receipts then say that its "
            "data was not erased.",
        ),
    ),
    (
        "error",
        "SourceObserved",
        _needs(
            "retry",
            "An attached app is now only observed",
            "These purges were still open when its mode changed, and nothing is erased from an observed app.",
            "Set the app's mode back to enforce, deploy, and then retry.",
        ),
    ),
    (
        "error",
        "NotUnderstood",
        _needs(
            "plan_source",
            "An attached app has a chat that its mapping cannot read",
            "The purge covers that chat, which is still visible. The receipt names it.",
            "Make a plan of the app to see why. Correct the mapping or the row, and then retry.",
        ),
    ),
    (
        "error",
        "UnknownVersion",
        _needs(
            "retry",
            "A later release wrote these records",
            "This release cannot read them, and does not guess what to erase.",
            "Deploy the later release again, and then retry.",
        ),
    ),
    (
        "*",
        "NoProgress StillThere",
        _needs(
            "retry",
            "The data keeps coming back",
            "The eraser deletes it and finds it again, so something may still be writing to it.",
            "Stop whatever writes to it, and then retry.",
        ),
    ),
    (
        "provider",
        "Postgres:Timeout",
        _needs(
            "retry",
            "Finding the rows takes too long",
            "The database has to read a whole table, most likely because an index is missing.",
            "The command chatpurge connection try names the cause. Correct it, and then retry.",
        ),
    ),
    (
        "provider",
        "StillRunning OutOfTime Langfuse:DeleteLimit",
        _passes(
            None,
            "The store is still deleting",
            "It works, but it deletes in the background, limits its deletes, or is slow for this backlog.",
            "Wait. The next try goes on from where this one stopped.",
        ),
    ),
    (
        "*",
        "Http408 Http429 Http500 Http50[2-9] Http5[1-9]? *Timeout* *TimedOut *Unreachable *ConnectionError "
        "*Throttl* *TooManyRequests* SlowDown ProvisionedThroughputExceeded* RequestLimitExceeded "
        "*Internal* *ServiceUnavailable* TransactionConflict* *ShardsFailed *VersionConflict",
        _passes(
            "retry",
            "The service is down or busy",
            "It did not answer, failed, or asked for fewer requests.",
            "Wait, or retry once the service is back. If this lasts, check its address and the network.",
        ),
    ),
    (
        "provider",
        "Secret:* Signing:*",
        _needs(
            "retry",
            "The connection's key cannot be read",
            "Its secret is missing or has the wrong form, or the eraser may not read it.",
            "Correct the secret that the connection names, and then retry.",
        ),
    ),
    (
        "provider",
        "Http401 Http403 *AccessDenied* *security_exception *:LoginRefused",
        _needs(
            "retry",
            "The connection's key is refused",
            "The key has expired, was revoked, or has no permission to delete.",
            "Put a working key into the connection's secret, or grant the permission, and then retry.",
        ),
    ),
    (
        "error",
        "*AccessDenied* KMS*",
        _needs(
            "retry",
            "AWS denies the eraser access",
            "A bucket policy, a key policy or Object Lock stops the eraser.",
            "Lift the restriction, and then retry. If the data must stay, place a hold.",
        ),
    ),
    (
        "provider",
        "UnknownConnection ConnectionChanged UnknownKind",
        _needs(
            "waive_copies",
            "The connection was removed or changed",
            "The copies were stored through a connection that the settings no longer have in that form.",
            "Restore the connection and deploy. If it is gone for good, waive the copies: receipts then say "
            "that they remain.",
        ),
    ),
    (
        "provider",
        "UnknownRoute Http3?? Tls NotConfirmed ItemsRemain",
        _needs(
            "retry",
            "The answer does not confirm the deletion",
            "The connection's base_url may be wrong, or a proxy may answer in the provider's place.",
            "Correct the address or the proxy, and then retry.",
        ),
    ),
    (
        "provider",
        "Lambda:*",
        _needs(
            "retry",
            "The connection's function fails",
            "Your function could not be invoked, raised an error, or gave an answer that is not valid.",
            "Read the function's log, correct the function, and then retry.",
        ),
    ),
    (
        "provider",
        "*:* AmbiguousId",
        _needs(
            "retry",
            "The store does not match the connection's settings",
            "The store refused a request, or its data is not laid out as the settings say.",
            "The command chatpurge connection try names the cause. Correct it, and then retry.",
        ),
    ),
    (
        "provider",
        "Http4??",
        _needs(
            "waive_copies",
            "The provider refuses to delete these copies",
            "It rejects the request itself. Gemini also answers a wrong key in this way.",
            "Check the key, and ask the provider. If the copies can never be deleted, waive them: receipts "
            "then say that they remain.",
        ),
    ),
    (
        "provider",
        "*",
        _needs(
            "retry",
            "The connection fails",
            "chatpurge has no explanation for this error code.",
            "Read the erase function's log, correct the cause, and then retry.",
        ),
    ),
    (
        "error",
        "*",
        _needs(
            "retry",
            "Erasing fails",
            "chatpurge has no explanation for this error code.",
            "Read the erase function's log, correct the cause, and then retry.",
        ),
    ),
]


def advice_for(waiting_on: str | None, error: str | None) -> Advice:
    """The advice of the first rule that matches.

    A purge that waits on nothing, or on a hold that was released, is waiting for the eraser.
    """
    reason = waiting_on if waiting_on in ("error", "provider", "pause") else "eraser"
    return next(
        advice
        for waits, patterns, advice in RULES
        if waits in ("*", reason) and any(fnmatchcase(error or "", one) for one in patterns.split())
    )
