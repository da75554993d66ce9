"""One receipt for every chat that a user has had, whether it expired, was deleted or was purged.

The danger is saying `confirmed` of a user who still has chats. So every source is searched before the
ledger is read: a chat that is hidden meanwhile is then seen twice, and never missed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import ConfigDict

from chatpurge.core import clock, keys, rules
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import Conflict, NotFound
from chatpurge.core.facts import Fact
from chatpurge.core.keys import Key
from chatpurge.core.model import PurgeRecord, Selection, State, Subject
from chatpurge.core.paging import Cursor, Page, in_time
from chatpurge.core.phrases import Say
from chatpurge.core.receipt import Item, Receipt, UserHistory
from chatpurge.deployment.context import Pipeline
from chatpurge.evidence import receipts
from chatpurge.ledger import coverage, holds, members, records
from chatpurge.ledger.members import Link, Member
from chatpurge.purge.progress import earlier_chats
from chatpurge.purge.progress.purge_progress import PurgeProgress
from chatpurge.retention import kept_by_stores
from chatpurge.retention.scope import STORED_FACTS, Scope, stored_facts, unstored

ITEMS_A_PAGE = 5000
_STATES: tuple[State, ...] = ("hidden", "erased", "confirmed")


class _Position(Cursor):
    """How far the search of the sources has come, what it has found, and which records are listed."""

    model_config = ConfigDict(frozen=False)

    search: str | None = None
    searched: bool = False
    living: int = 0
    folder_files: int = 0
    # The index lags, so it may not know yet of a chat that the search found hidden.
    any_hidden: bool = False
    listed_up_to: str = ""


def receipt(
    pipeline: Pipeline,
    account: str,
    user: str,
    cursor: str | None,
    deadline: Deadline,
    most: int | None = None,
) -> Receipt:
    stores, now = pipeline.stores, clock.now()
    pipeline.refresh()
    at = _Position.read(cursor)
    living, hidden = _search(pipeline, account, user, at, deadline)
    indexed = earlier_chats.indexed(stores, [keys.user_digest(account, user)], exact_in=account)
    if indexed is None:
        raise Conflict(
            f"a user's receipt cannot be made from more than {earlier_chats.MOST:,} records, nor while an "
            "upgrade is still indexing them; ask for the receipt of a request"
        )
    known = records.read_many(stores, {*indexed, *hidden} - living.keys()).values()
    requests = sorted((one for one in known if one.kind == "request"), key=lambda one: one.hidden_at or 0)
    purges = sorted((one for one in known if one.kind != "request"), key=lambda one: one.key.sk)
    if at.searched and not (purges or at.living):
        raise NotFound(
            f"no chat of user {user!r} of account {account!r} was found, stored or erased: "
            "the id is wrong, their receipts have lapsed, or their app is only observed"
        )

    in_force = holds.in_force(stores, account)
    links = (Link(kind=one.kind, id=one.id, found="taken", expires_at=0) for one in purges)
    own = [
        Member(link, one, members.waiting_on(one, in_force)) for link, one in zip(links, purges, strict=True)
    ]
    whole = _as_request(pipeline, account, user, purges, requests)
    tally = members.count(whole, own)
    tally = tally.but(
        total=tally.total + at.living,
        kinds=Counter(tally.kinds) + Counter(chat=at.living),
        outcomes=Counter(tally.outcomes) + Counter(living=at.living),
    )
    is_open = at.living or at.any_hidden or not at.searched
    state: State = "hidden" if is_open else min((one.state for one in purges), key=_STATES.index)
    erased_at = tally.last_erased_at if all(one.state != "hidden" for one in purges) else None
    scope = Scope.read(stores, whole, purges, erased_at, is_confirmed=state == "confirmed", kind="user")
    # The facts count from the first purge, and the receipt gives the dates of the last.
    last = whole.but(
        hidden_at=max((one.hidden_at or 0 for one in purges), default=None),
        erase_after=max((one.erase_after for one in purges), default=now),
    )
    progress = PurgeProgress(last, state, rules.worst_wait(tally), tally, at.searched)

    unlisted = [one for one in own if at.searched and one.record and one.record.key.sk > at.listed_up_to]
    page = unlisted[: most or ITEMS_A_PAGE]
    if page and page[-1].record:
        at.listed_up_to = page[-1].record.key.sk
    is_last_page = at.searched and len(page) == len(unlisted)
    items = Page([*living.values(), *map(receipts.item, page)], None if is_last_page else at.text())
    history = UserHistory(
        since=clock.to_datetime(coverage.records_since(stores, now)),
        reasons=Counter(one.reason for one in purges if one.kind == "chat"),
        tickets=sorted({one.ticket for one in known if one.ticket}),
    )
    return receipts.assemble(
        pipeline, scope, progress, (account, "user", user), items, at.folder_files, history=history
    )


def _search(
    pipeline: Pipeline, account: str, user: str, at: _Position, deadline: Deadline
) -> tuple[dict[Key, Item], set[Key]]:
    """Searches on from `at`, and updates it. Returns the living chats, and the keys of the open purges."""
    living: dict[Key, Item] = {}
    hidden: set[Key] = set()
    if at.searched:
        return living, hidden
    for found in in_time(
        pipeline.search(account, Selection(user=user, with_files=True), at.search), deadline
    ):
        if found.errors:
            raise Conflict.coded("source_not_searched")
        purges = records.read_many(pipeline.stores, (one.subject.key for one in found.targets))
        chats = list(found.not_understood)
        for target in found.targets:
            record = purges.get(target.subject.key)
            if not target.writes and record is not None and record.state != "confirmed":
                hidden.add(record.key)
                at.any_hidden |= record.state == "hidden"
            elif target.subject.kind == "file":
                at.folder_files += bool(target.writes)
            else:
                chats.append(target.subject)
        for one in chats:
            living[one.key] = Item(kind="chat", id=one.id, outcome="living", state=None, waiting_on=None)
        at.search, at.searched = found.cursor, found.cursor is None
        if len(living) >= ITEMS_A_PAGE:
            break
    at.living += len(living)
    return living, hidden


def _as_request(
    pipeline: Pipeline,
    account: str,
    user: str,
    purges: Sequence[PurgeRecord],
    requests: Sequence[PurgeRecord],
) -> PurgeRecord:
    """A request, never stored, that covers all these purges. It has the reason and ticket of the last."""
    last = requests[-1] if requests else max(purges, key=lambda one: one.hidden_at or 0, default=None)
    digest = keys.user_digest(account, user)
    return unstored(
        Subject(account=account, kind="request", id=digest, user=digest),
        **(last.model_dump(include={"reason", "ticket", "request_id"}) if last else {}),
        hidden_at=min(filter(None, (one.hidden_at for one in purges)), default=clock.now()),
        remaining=STORED_FACTS.dump_json(list(_left_by(pipeline, account, requests))).decode(),
    )


def _left_by(pipeline: Pipeline, account: str, requests: Sequence[PurgeRecord]) -> Iterator[Fact]:
    """The facts that the user's requests stored, less those that a later request has overtaken.

    A later request for the whole user asks the stores that were left out, and erases the user's own data.
    """
    whole = [
        one for one in requests if one.state == "confirmed" and one.progress and one.progress.whole_users
    ]
    enforced = (one for one in pipeline.terms.present.holding(account).values() if one.enforced)
    outdated = {
        str(Say.untouched_data()),
        *(str(one.if_observed.what) for one in enforced if one.if_observed),
    }
    stores = pipeline.terms.present.stores_of(account).values()
    outdated |= {kept.what for one in stores for kept in kept_by_stores.keeps(one) if kept.goes_with_user}
    for request in requests:
        is_repeated = bool(whole) and (request.hidden_at or 0) < (whole[-1].hidden_at or 0)
        yield from (
            fact for fact in stored_facts(request) if not (is_repeated and str(fact.what) in outdated)
        )
