"""Who owns what, and when it may and must go. It shares only the clock with the product, and knows no key.

A row, an object or a provider copy belongs to the thing for which the app wrote it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tests.simulation.product import clock

DAY = 86_400_000
# For this long after a change, the former period may still expire chats.
MARGIN = 60_000
# A chat may count as active for this long after its last write.
ACTIVITY_STEP = 300_000
# A twin is a chat of an attached app whose id another user's chat has too.
CHATS = ("chat", "twin")


class Hold(NamedTuple):
    """Without an account it is the pause."""

    id: str
    account: str | None = None
    chat_id: str | None = None
    user: str | None = None

    def covers(self, thing):
        if self.account is None:
            return True
        if self.account != thing.account:
            return False
        if self.chat_id is not None:
            return thing.chat is not None and thing.chat.id == self.chat_id
        return self.user is None or self.user == thing.user


@dataclass(eq=False, repr=False)
class Thing:
    """An account from its opening to its offboarding, or a folder, a chat, a file or a provider copy."""

    kind: str
    account: str
    id: str
    owner: "Thing | None"
    created_at: int
    user: str | None = None
    # The chat that it is, or that it came from.
    chat: "Thing | None" = None
    # The attached app or the connection that keeps it. None is the built-in store.
    place: str | None = None
    # From when it may be unreadable; whether it must be by now; whether it must be in the end.
    doomed_at: int | None = None
    hidden: bool = False
    owed: bool = False
    # A temporary chat's own end.
    ends_at: int | None = None
    # The earliest and the latest that its last activity can be, once it has had any.
    active_from: int = 0
    active_until: int = 0
    # From when it may have been idle for too long. Unlike `doomed_at`, a write on its way can undo that.
    idle_at: int | None = None
    last_read_at: int | None = None
    # A copy enters the model with its pointer, which may commit long after its call began.
    entered_at: int = field(default_factory=clock.now)
    # It has a purge record of its own.
    recorded: bool = False
    recorded_at: int | None = None
    # TTL has deleted that record.
    has_lapsed: bool = False
    # When TTL deleted the record of the purge that had left it behind.
    outlived_at: int | None = None
    # What a provider calls this sort of copy.
    copy_kind: str = "response"
    # A provider copy that other owners may track too, each with a thing of its own for the one piece.
    is_shared: bool = False
    # The pieces that it has left to their other owners.
    passed_on: set = field(default_factory=set)
    # An attached chat whose user and date the product has noted, and so still knows once the app deletes it.
    noted: bool = False
    # An attached chat whose root the app deleted. Nothing that is left names its user.
    has_lost_user: bool = False
    # A copy that nobody need delete: it was waived, or its connection was gone when its purge began.
    excused: bool = False
    # The connections that were gone then.
    untold: frozenset = frozenset()
    # Of an account: the sources and connections that were out of reach when it was closed.
    unreached: frozenset = frozenset()
    # Of an account: its chats in those sources.
    passed_by: list["Thing"] = field(default_factory=list)
    # Pieces that came back, and that no check has looked for yet.
    unseen: set = field(default_factory=set)
    came_back_at: int = 0
    # Its rows, objects and provider copies, each with whether it came too late for the first pass.
    pieces: dict[tuple[str, Any], bool] = field(default_factory=dict)
    # The rows that were written to create it.
    own_rows: frozenset = frozenset()
    members: list["Thing"] = field(default_factory=list)
    # What a reader should get.
    content: list[Any] = field(default_factory=list)
    handle: Any = None

    def __repr__(self):
        return f"{self.kind} {self.account}/{self.id}"

    def and_owners(self):
        return [self] if self.owner is None else [self, *self.owner.and_owners()]

    def and_members(self):
        return [self, *(thing for member in self.members for thing in member.and_members())]

    def doom(self, at):
        self.doomed_at = at if self.doomed_at is None else min(at, self.doomed_at)

    def hide(self, at):
        self.doom(at)
        self.hidden = self.owed = True

    @property
    def subject_kind(self):
        """What the product calls it."""
        return "chat" if self.kind in CHATS else self.kind

    @property
    def may_go_from(self):
        times = (at for thing in self.and_owners() for at in (thing.doomed_at, thing.idle_at))
        return min((at for at in times if at is not None), default=None)

    @property
    def is_gone(self):
        return any(thing.hidden for thing in self.and_owners())

    @property
    def must_go(self):
        return any(thing.owed for thing in self.and_owners())

    @property
    def is_stored(self):
        return not self.own_rows.isdisjoint(self.pieces)

    @property
    def expires(self):
        return self.kind in CHATS or (self.kind == "copy" and self.owner.kind == "account")


@dataclass
class Tenant:
    """What lasts across an account's offboardings."""

    present: Thing
    days: int
    counted_from: str = "creation"
    # Former periods, each with what it counted from and the time at which it was replaced.
    former: list[tuple[int, str, int]] = field(default_factory=list)
    changed_at: int = 0
    grace_ends_at: int | None = None
    past: list[Thing] = field(default_factory=list)
    events: list[int] = field(default_factory=list)


@dataclass
class Request:
    account: str
    id: str
    at: int
    # What it may find.
    selects: Any
    # What it was sure to find, and so what its receipt speaks for.
    covers: list[Thing] = field(default_factory=list)
    # The kinds and ids that were hidden in its name.
    hid: set[tuple[str, str]] = field(default_factory=set)
    by_id: bool = False
    by_user: bool = False
    # The user's chats that it cannot know to be theirs. Its receipt must say that such chats exist.
    nameless: list[Thing] = field(default_factory=list)
    # The sources and connections that were out of reach when it began.
    unreached: frozenset = frozenset()
    # The chats that it selects in those sources.
    passed_by: list[Thing] = field(default_factory=list)

    def left_to_it(self):
        """What has no purge of its own, so that the request cannot leave it to one."""
        for chat in (thing for thing in self.covers if thing.kind == "chat" and not thing.recorded):
            if chat.is_stored:
                yield chat
            elif chat.noted or self.by_id:
                # The app deleted it. With no record to reopen, a later copy is the sweep's.
                yield from (copy for copy in chat.members if copy.created_at < self.at)


class Model:
    def __init__(self):
        self.tenants = {}
        self.things = []
        # The things that own each piece. Most pieces have one.
        self.owners = {}
        self.holds = set()
        # By the id of a hold, the ids of the subjects that its answer said it might be too late for.
        self.too_late = {}
        self.requests = []
        self.lapsed_requests = []
        # Connections that were removed, and sources that were removed or are only observed.
        self.out_of_reach = set()
        # Stores that the app writes to, and that no deploy has named yet, each with its future settings.
        self.never_connected = {}
        # An account, a connection, and the id of a copy or of what a function was to erase.
        self.waived = set()
        # The names of the `lambda` connections.
        self.functions = set()
        # Whether a call is under way, whose write could still keep an idle chat.
        self.is_mid_call = lambda: False

    def open_account(self, account, days, now):
        thing = self.add(Thing("account", account, account, None, now))
        if account in self.tenants:
            tenant = self.tenants[account]
            tenant.past.append(tenant.present)
            tenant.present = thing
        else:
            self.tenants[account] = Tenant(thing, days)

    def add(self, thing):
        self.things.append(thing)
        if thing.kind in CHATS:
            thing.chat = thing
        if thing.owner is not None:
            thing.owner.members.append(thing)
        if thing.kind == "copy":
            # A purge that was let off a source never reaches the chats there, nor any copy of theirs.
            is_unreached = thing.owner.excused and not thing.owner.recorded
            thing.excused = self.is_waived(thing) or thing.place in thing.owner.untold or is_unreached
        for request in self.requests:
            if request.account == thing.account and request.selects(thing):
                thing.doom(request.at)
                # The chat was still writing after the request, and before it was hidden.
                if thing.kind == "file" and thing.chat in request.covers:
                    thing.owed = True
                    request.covers.append(thing)
        return thing

    def is_waived(self, copy):
        named = (copy.owner,) if copy.is_shared else (copy, copy.owner)
        return any((copy.account, copy.place, one.id) in self.waived for one in named)

    def is_passed_by(self, thing):
        """A purge that begins now does not owe it. One that has begun already still does."""
        return thing.kind in CHATS and thing.place in self.out_of_reach and not thing.recorded

    def record(self, thing):
        """Its own purge begins. That tells only the functions that are connected now."""
        thing.recorded, thing.untold = True, frozenset(self.out_of_reach & self.functions)
        thing.recorded_at, thing.has_lapsed = clock.now(), False
        for member in thing.members:
            member.excused |= member.place in thing.untold

    def lapse(self, account, kind, own_id):
        """TTL has deleted the last record of this subject."""
        requests = [one for one in self.requests if (one.account, one.id) == (account, own_id)]
        for request in requests if kind == "request" else ():
            self.requests.remove(request)
            self.lapsed_requests.append(request)
        for thing in self.of_kind(*(CHATS if kind == "chat" else [kind])):
            if (thing.account, thing.id) == (account, own_id) and thing.recorded:
                thing.recorded, thing.noted, thing.has_lapsed = False, False, True
                for member in thing.and_members():
                    member.outlived_at = member.outlived_at or clock.now()

    def may_be_used_again(self, thing):
        """Its id. A folder's file that came from a chat would pass for the new chat's."""
        has_files = any(file.chat is thing and file.pieces for file in self.of_kind("file"))
        return thing.has_lapsed and not thing.place and not has_files

    def replace(self, old):
        """A new thing has its id. What it left behind stays in its owner, whose receipt may list that."""
        gone = old.and_members()
        self.things = [thing for thing in self.things if thing not in gone]

    def close(self, account, at):
        tenant = self.tenants[account]
        # These may go, if their source is enforced again before a reopening, but need not.
        apart = Thing("account", account, account, None, at, doomed_at=at)
        for chat in list(filter(self.is_passed_by, tenant.present.members)):
            tenant.present.members.remove(chat)
            tenant.present.passed_by.append(chat)
            chat.owner = apart
        tenant.present.hide(at)
        tenant.present.unreached = frozenset(self.out_of_reach)
        tenant.grace_ends_at = None

    def of_kind(self, *kinds):
        return [thing for thing in self.things if thing.kind in kinds]

    def set_period(self, account, days, now, counted_from=None):
        self.expire(now)
        tenant = self.tenants[account]
        tenant.former.append((tenant.days, tenant.counted_from, now))
        tenant.days, tenant.counted_from, tenant.changed_at = days, counted_from or tenant.counted_from, now

    def expire(self, now):
        for thing in self.things:
            if thing.expires and not thing.hidden:
                tenant, thing.idle_at = self.tenants[thing.account], None
                for days, counted_from, until in tenant.former:
                    # The change was stamped a little before its commit, so the margin's end is unsure.
                    sure, unsure = min(now, until + MARGIN // 2), min(now, until + MARGIN)
                    self._apply(thing, days, counted_from, until, sure, unsure)
                self._apply(thing, tenant.days, tenant.counted_from, tenant.changed_at, now, now)
                if thing.ends_at is not None and thing.ends_at <= now:
                    thing.hide(thing.ends_at)

    def _apply(self, thing, days, counted_from, changed_at, sure, unsure):
        """A period that runs out by `sure` ends the thing, and one that runs out by `unsure` may."""
        ends_at = thing.created_at + days * DAY
        if counted_from == "creation" or thing.kind == "copy":
            if ends_at <= sure:
                thing.hide(max(changed_at, ends_at))
            elif ends_at <= unsure:
                thing.doom(ends_at)
            return
        earliest, latest = (max(ends_at, at + days * DAY) for at in (thing.active_from, thing.active_until))
        if earliest <= unsure:
            thing.idle_at = min(earliest, thing.idle_at or earliest)
        if latest <= sure and not self.is_mid_call():
            thing.hide(earliest)

    def submit(self, request, surely_selects):
        selected = [
            thing for thing in self.things if thing.account == request.account and request.selects(thing)
        ]
        for thing in selected:
            thing.doom(request.at)
        covers = list(filter(surely_selects, selected))
        # An import that overlaps the call may count as coming after the request, which then leaves it.
        imports = {one for one in self.of_kind("chat") if not one.place and one.entered_at > request.at}
        covers = [thing for thing in covers if request.by_id or thing.chat not in imports]
        # A folder's request reaches a chat's exports only through the chat, which may be gone by then.
        chats_of_folders = {chat for thing in covers if thing.kind == "folder" for chat in thing.members}
        covers = [t for t in covers if t.kind != "file" or t.chat not in chats_of_folders]
        request.passed_by = list(filter(self.is_passed_by, covers))
        covers = [thing for thing in covers if thing not in request.passed_by]
        request.nameless = [thing for thing in covers if request.by_user and thing.has_lost_user]
        covers = [thing for thing in covers if thing not in request.nameless]
        for thing in covers:
            thing.owed = True
        request.covers, request.unreached = covers, frozenset(self.out_of_reach)
        self.requests.append(request)
        return request

    @staticmethod
    def is_held(thing, holds):
        """A folder or an account is also held by a hold on anything that is still in it."""
        inside = [member for member in thing.and_members()[1:] if member.is_stored]
        return any(hold.covers(one) for hold in holds for one in (thing, *inside))
