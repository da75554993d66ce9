"""Data that outside stores keep about a user and not about one chat, such as an agent's long-term memory.

The danger is that such data was derived from all of the user's chats. So it is erased only by a request that
covers all of those chats, only what was stored before that request is erased, and a hold on any of the user's
chats keeps it.
"""

from collections.abc import Iterator, Sequence

from chatpurge.aws.clients import error_code
from chatpurge.aws.parallel import chunks
from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.keys import Key
from chatpurge.core.model import UNKNOWN_USER, Cause, Hold, PurgeRecord, Selection, Subject, Wait
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import hiding, id_lists, members
from chatpurge.purge.listing import held_folders

_USERS_A_STEP = 200
_SEARCH_SECONDS = 10


def add_members(pipeline: Pipeline, request: PurgeRecord, selection: Selection, deadline: Deadline) -> bool:
    """Give each user a purge record of their own. Returns False if there is more to do.

    Call this after the users' chats are hidden, because the chats' records tell whose chat a hold is on.
    """
    stores, account = pipeline.stores, request.account
    takes_all = request.progress and request.progress.whole_users
    if not (takes_all and pipeline.terms.present.told_of("user", account)):
        id_lists.forget_user_ids(stores, request)
        return True
    only = selection.user or request.user_id
    named = id_lists.user_ids(stores, request) if only is None else [only]
    ids = {keys.user_digest(account, one): one for one in named}
    linked = members.linked_ids(stores, request)
    subjects = [
        Subject(account=account, kind="user", id=keys.digest(user, request.id), user=user)
        for user in selection.user_digests or ids
    ]
    cause = Cause.model_validate(dict(request))
    keep_until = pipeline.keep_until(request, clock.now()) + clock.DAY
    pages = chunks([one for one in subjects if ("user", one.id) not in linked], _USERS_A_STEP)
    for number, page in enumerate(pages, start=1):
        # Another worker may have written the record already, and hiding a confirmed record would reopen it.
        known = stores.ledger.get_many(one.key for one in page)
        targets = [
            hiding.Target(one, user_id=ids.get(one.user or ""), created_before=selection.created_before)
            for one in page
            if one.key not in known
        ]
        for failure in hiding.hide(
            stores, targets, cause, urgent=len(subjects) <= _USERS_A_STEP
        ).failures.values():
            raise failure
        # Link after hiding, because a user who has a link is skipped the next time.
        members.link(stores, request, [(one, "taken") for one in page], keep_until)
        if deadline.passed and number < len(pages):
            return False
    id_lists.forget_user_ids(stores, request)
    return True


def kept_for_chats(pipeline: Pipeline, due: Sequence[PurgeRecord], holds: Sequence[Hold]) -> dict[Key, Wait]:
    """The waits that a hold on something else causes: on one of a user's chats, or in a file's folder."""
    users = [one for one in due if one.kind == "user" and not rules.is_held(one, holds)]
    waits = held_folders.kept_files(pipeline.stores, due, holds)
    for account in {one.account for one in users}:
        own = [one for one in users if one.account == account]
        chat_ids = {hold.chat_id for hold in holds if hold.account == account and hold.chat_id is not None}
        try:
            held = set(_users_of(pipeline, account, chat_ids))
        except Exception as error:
            waits |= {one.key: Wait("error", error=error_code(error), store="holds") for one in own}
        else:
            waits |= {one.key: Wait("hold") for one in own if held & {one.user, UNKNOWN_USER, None}}
    return waits


def _users_of(pipeline: Pipeline, account: str, chat_ids: set[str]) -> Iterator[str | None]:
    """The digests of these chats' users. None or `UNKNOWN_USER` means that a chat could be anybody's."""
    if not chat_ids:
        return
    # Sources are read before purge records, so that a chat that is erased in between is seen twice and not
    # missed.
    seen: set[str] = set()
    deadline = Deadline(_SEARCH_SECONDS)
    for found in pipeline.search(account, Selection(chat_ids=tuple(sorted(chat_ids))), None):
        for chat in (*(one.subject for one in found.targets), *found.not_understood):
            seen.add(chat.id)
            yield chat.user
        if found.errors or (found.cursor is not None and deadline.passed):
            yield None
            return
    for record in members.records_of(pipeline.stores, account, [("chat", one) for one in chat_ids]):
        seen.add(record.id)
        yield record.user
    is_observed = any(not one.enforced for one in pipeline.terms.present.holding(account).values())
    if chat_ids - seen and (is_observed or pipeline.terms.removed(account)):
        yield None
