"""Catching ids that were pasted with a stray space, in every form, flag, route and event.

An app may store any text as an id, so `"u1 "` can be a different user from `"u1"`. Far more often it is `u1`,
pasted with a space. Using it unchanged would hold or purge nothing, and trimming it could erase the wrong
user. So an id that starts or ends with invisible characters is accepted only if something is stored under
exactly that id. Otherwise it is called a slip, and nothing acts on it: the call is refused, or the person is
shown the trimmed id and asked.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from chatpurge.core import keys, validate
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import InvalidInput
from chatpurge.core.model import Selection
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts, holds, members
from chatpurge.purge.progress import earlier_chats

IdKind = Literal["account", "chat", "user", "folder", "file"]

_SEARCH_SECONDS = 5


def slips(pipeline: Pipeline, account: str, kind: IdKind, given: Iterable[str]) -> dict[str, str]:
    """Map each slip among the ids to the trimmed id. Ids without invisible edges cost no read."""
    trimmed = {one: validate.without_edges(one) for one in given}
    suspects = {one: meant for one, meant in trimmed.items() if meant and meant != one}
    if not suspects:
        return {}
    stored = _stored(pipeline, account, kind, list(suspects))
    return {one: meant for one, meant in suspects.items() if one not in stored}


def refuse_slips(pipeline: Pipeline, account: str, kind: IdKind, given: Iterable[str]) -> None:
    for one, meant in slips(pipeline, account, kind, given).items():
        raise InvalidInput.coded("invisible_edges", f"{kind}_id", given=one, meant=meant)


def _stored(pipeline: Pipeline, account: str, kind: IdKind, ids: Sequence[str]) -> set[str]:
    """The ids that a source or a purge record has. If the search cannot finish, all ids count as stored."""
    stores = pipeline.stores
    if kind == "account":
        return {
            one for one in ids if accounts.exists(accounts.read(stores, one)) or holds.placed(stores, one)
        }
    if kind == "user":
        names = {keys.user_digest(account, one): one for one in ids}
        selections = [Selection(user_digests=tuple(names), with_files=True)]
        found = {one for digest, one in names.items() if earlier_chats.indexed(stores, [digest]) != []}
    else:
        names = {one: one for one in ids}
        selections = [Selection(chat_ids=tuple(ids))]
        if kind != "chat":
            selections = [Selection.model_validate({f"{kind}_id": one}) for one in ids]
        found = {record.id for record in members.records_of(stores, account, [(kind, one) for one in ids])}
    deadline = Deadline(_SEARCH_SECONDS)
    for selection in selections:
        for page in pipeline.search(account, selection, None):
            subjects = (*(target.subject for target in page.targets), *page.not_understood)
            seen = (one.user if kind == "user" else one.id for one in subjects)
            found |= {names[one] for one in seen if one in names}
            if page.errors or len(found) == len(ids) or (page.cursor is not None and deadline.passed):
                return set(ids)
    return found
