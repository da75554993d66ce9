"""A user's own deletion of a chat, a file or a folder, or of all their chats.

The danger is that it cannot be undone. So one thing is named by its key, read afresh, and only hidden.
Erasing is left to the pipeline, which waits for the cooldown and obeys holds.
"""

import uuid

from chatpurge.aws.api import Api, result
from chatpurge.aws.dynamo import Refused, tries
from chatpurge.aws.stores import Stores
from chatpurge.core import validate
from chatpurge.core.model import Cause
from chatpurge.ledger import accounts, hiding
from chatpurge.sources.builtin.rows import SubjectRow
from chatpurge.sources.builtin.search import targets_at

# Each call of the API hides chats for about a second.
_MOST_CALLS = 20


def delete(stores: Stores, row: SubjectRow, actor: str | None) -> None:
    """Deleting what is gone already does nothing."""
    cause = Cause(reason="deleted", actor=validate.optional_identifier("actor", actor))
    for left in tries():
        found = targets_at(stores, type(row), [row.key], singly=True)
        targets = [target for target in found if target.writes and row.is_same_as(target.subject)]
        failure = next(iter(hiding.hide(stores, targets, cause, urgent=True).failures.values()), None)
        if failure is None:
            return
        if not left or not isinstance(failure, Refused):
            raise failure


def delete_user(stores: Stores, account: str, user: str, *, actor: str, with_files: bool) -> str:
    """Start a purge request through the API, which also reaches attached apps and the user's own data."""
    request_id = f"req-{uuid.uuid4().hex[:20]}"
    body = {
        "account_id": account,
        "user_id": validate.identifier("user", user),
        "with_files": validate.flag("with_files", with_files),
        "actor": validate.identifier("actor", actor),
        "request_id": request_id,
    }
    # The API refuses an account that was never written to. Its user may still have data in another store.
    accounts.ensure(stores, account)
    api = Api(stores.clients, stores.config.api_url, stores.config.region)
    for _ in range(_MOST_CALLS):
        if result(api.send("POST", "/v1/deletions", body))["all_hidden"]:
            break
    return request_id
