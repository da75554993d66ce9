"""Whose a Langfuse trace is, by the sessions, users and tags of its observations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from chatpurge.connectors.connections import LangfuseConnection
from chatpurge.connectors.id_patterns import IdPattern
from chatpurge.connectors.langfuse_api import Condition, Observation, any_of, condition, fitting_a_url
from chatpurge.connectors.owners import Owner, OwnerKind
from chatpurge.connectors.protocol import Subject

Trace = Sequence[Observation]


class TraceNames:
    def __init__(self, connection: LangfuseConnection) -> None:
        self._account_tag = connection.account_tag
        self._sessions = IdPattern(connection.session, "chat")
        self._users = IdPattern(connection.user, "user") if connection.user else None

    def of(self, subject: Subject) -> str:
        """The session id of a chat, or the user id of a user, as the app writes it."""
        if subject.kind == "user" and self._users and subject.user_id:
            return self._users.name(subject.account, subject.user_id)
        return self._sessions.name(subject.account, subject.id)

    def searches(self, subjects: Sequence[Subject]) -> Iterator[tuple[list[Subject], list[Condition]]]:
        """Yield groups of subjects, each with the filter that finds their traces.

        A filter only reduces the reading. If the server ignores it, no other trace may be deleted.
        """
        for kind, column in (("chat", "sessionId"), ("user", "userId")):
            named = defaultdict(list)
            for one in subjects:
                if one.kind == kind:
                    named[self.of(one)].append(one)
            for names in fitting_a_url(named):
                yield [one for name in names for one in named[name]], [any_of(column, names)]
        for one in (one for one in subjects if one.kind == "account"):
            if tag := self._account_tag:
                yield [one], [any_of("tags", [tag.replace("{account}", one.account)], "arrayOptions")]
                continue
            for column, pattern in (("sessionId", self._sessions), ("userId", self._users)):
                if pattern:
                    ends = zip(("starts with", "ends with"), pattern.around(one.account), strict=True)
                    tests = [condition("string", column, operator, text) for operator, text in ends if text]
                    # Not every server has the operator `is not empty`.
                    yield [one], tests or [condition("stringOptions", column, "none of", [""])]

    def may_be_of(self, subject: Subject, seen: Observation) -> bool:
        if self.is_anothers(subject, [seen]):
            return False
        if subject.kind != "account":
            return self.of(subject) == (seen.session if subject.kind == "chat" else seen.user)
        if self._account_tag:
            return {subject.account} in self._readings([seen])
        return any(pattern.id_in(subject.account, name) for pattern, name in self._names([seen]))

    def is_anothers(self, subject: Subject, trace: Trace) -> bool:
        if subject.account not in self._accounts(subject, trace):
            return True
        if subject.kind != "user" or subject.created_before is None:
            return False
        return any(seen.session or seen.started_at >= subject.created_before for seen in trace)

    def names_user(self, subject: Subject, trace: Trace) -> bool:
        """Whether it names the subject's user as the setting `user` says."""
        ids = (self._users.id_in(subject.account, one.user) for one in trace if self._users and one.user)
        return any(map(subject.is_user, filter(None, ids)))

    def obstacle(self, subject: Subject, trace: Trace) -> str | None:
        """Why nobody can tell who the trace's owners are."""
        readings, accounts = self._readings(trace), self._accounts(subject, trace)
        if self._account_tag and not readings:
            return "Langfuse:TraceLacksAccountTag"
        if any(len(one & accounts) > 1 for one in readings):
            return "AmbiguousId"
        owning = ((pattern, name) for pattern, name in self._names(trace) if pattern.field == subject.kind)
        if not all(any(pattern.id_in(one, name) for one in accounts) for pattern, name in owning):
            # It is also in a session whose id does not fit the pattern, such as another app's.
            return "Langfuse:SharedTrace"
        return None

    def others(self, subject: Subject, trace: Trace) -> set[Owner]:
        """The accounts, chats and users that the trace names, beside the subject's own."""
        accounts = self._accounts(subject, trace)
        named = {Owner(one, "account", one) for one in accounts}
        for pattern, name in self._names(trace):
            kind: OwnerKind = "chat" if pattern is self._sessions else "user"
            named |= {Owner(one, kind, id) for one in accounts if (id := pattern.id_in(one, name))}
        return named - subject.own_names()

    def _names(self, trace: Trace) -> set[tuple[IdPattern, str]]:
        both = (one for seen in trace for one in ((self._sessions, seen.session), (self._users, seen.user)))
        return {(pattern, name) for pattern, name in both if pattern and name}

    def _readings(self, trace: Trace) -> list[set[str]]:
        """For each of its tags and ids that names an account, the accounts that it can mean."""
        if self._account_tag:
            prefix = self._account_tag.removesuffix("{account}")
            tags = {tag for seen in trace for tag in seen.tags or ()}
            return [{tag.removeprefix(prefix)} for tag in tags if tag.startswith(prefix)]
        return list(filter(None, (pattern.accounts_in(name) for pattern, name in self._names(trace))))

    def _accounts(self, subject: Subject, trace: Trace) -> set[str]:
        """The accounts that the trace may belong to.

        These are the accounts that fit all its tags and ids or, if none does, those that fit any of them.
        """
        readings = self._readings(trace) or [{subject.account}]
        return set.intersection(*readings) or set.union(*readings)
