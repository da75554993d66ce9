"""An existing app's table and buckets as a source."""

from collections.abc import Collection, Mapping, Sequence

from chatpurge.aws.stores import Stores
from chatpurge.core import clock, keys
from chatpurge.core.clock import Deadline
from chatpurge.core.facts import Fact
from chatpurge.core.keys import Key
from chatpurge.core.model import VERSION, Hold, PassResult, PurgeRecord, Selection, Subject
from chatpurge.core.phrases import Phrase, Say, store_named, text
from chatpurge.core.rules import Cutoffs, Dates
from chatpurge.ledger import accounts, findings
from chatpurge.sources.builtin.source import backups
from chatpurge.sources.mapped import finding, hidden_rows, survey, sweeping, unknown_users, unreadable_chats
from chatpurge.sources.mapped.app import App
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.erasing import Eraser
from chatpurge.sources.mapped.survey_page import Survey
from chatpurge.sources.protocol import SearchPage, SourceTerms


class MappedSource:
    def __init__(self, stores: Stores, name: str, sources: Mapping[str, Attachment]) -> None:
        """`sources` are all that are attached, since a chat that is not in this one may be in another."""
        attachment = sources[name]
        self._sources = sources
        self.name = name
        self.sweep_seconds = attachment.scan_hours * 3600
        self.app = App(stores, name, attachment, sources)
        self._stores = stores
        self._attachment = attachment
        if attachment.account is not None:
            # The API refuses an unknown account, and this one must work before any sweep has run.
            accounts.ensure(stores, attachment.account, attached=True)

    def _may_hold(self, account: str) -> bool:
        return self._attachment.account in (None, account)

    def find_expired(self, cursor: str | None) -> SearchPage:
        return sweeping.page(self.app, self._sources, cursor)

    def find(self, account: str, selection: Selection, cursor: str | None) -> SearchPage:
        if not self._may_hold(account) or selection.file_id or selection.folder_id or selection.in_folder:
            return SearchPage([])
        if not self._attachment.enforced:
            note = {"version": VERSION, "at": clock.now()}
            self._stores.db.commit(self._stores.ledger.put(keys.passed_by(self.name, account), note))
        return finding.find(self.app, self._sources, account, selection, cursor)

    def any_changed(self, not_understood: Sequence[Subject]) -> bool:
        return self._attachment.enforced and unreadable_chats.any_changed(self.app, not_understood)

    def find_again(
        self, account: str, selection: Selection, not_understood: Sequence[Subject], cursor: str | None
    ) -> SearchPage:
        if not self._attachment.enforced:
            return SearchPage([], errors=1)
        if selection.chat_ids is not None:
            ids = {one.id for one in not_understood}
            selection = selection.but(chat_ids=tuple(one for one in selection.chat_ids if one in ids))
        return finding.find(
            self.app, self._sources, account, selection, cursor, unreadable_chats.Earlier(not_understood)
        )

    def still_stored(self, subjects: Sequence[Subject]) -> list[Subject]:
        # A hidden chat's listing is the last of it to go.
        ours = [one.but(source=self.name) for one in subjects if one.variant]
        return [listing.subject for listing in hidden_rows.listings(self._stores, ours).values()]

    def erase(
        self, records: Sequence[PurgeRecord], holds: Sequence[Hold], deadline: Deadline
    ) -> dict[Key, PassResult]:
        return Eraser(self.app, holds, deadline).erase(records)

    def of_unknown_user(self, account: str) -> Collection[unknown_users.Sort]:
        return unknown_users.sorts(self.app, account) if self._may_hold(account) else ()

    def count_expiring(
        self, account: str, present: Cutoffs, cutoffs: Sequence[Cutoffs], deadline: Deadline
    ) -> list[int] | None:
        # `present` plays no part, because the app shows an expired chat until a sweep hides it.
        known: list[Dates] = []
        position, more = None, self._attachment.enforced and self._may_hold(account)
        while more:
            if deadline.passed:
                return None
            items, position = finding.candidates(self.app, account, Selection(everything=True), position)
            own = (chat for chat, _ in self.app.chats(items) if chat.understood and chat.account == account)
            known += filter(None, (chat.expiry_dates for chat in own))
            more = position is not None
        return [sum(map(one.have_passed, known)) for one in cutoffs]

    def survey(self, cursor: str | None, deadline: Deadline) -> Survey:
        return survey.survey(self.app, cursor, deadline)

    @property
    def terms(self) -> SourceTerms:
        attachment = self._attachment
        declared = (*self.app.mapping.unreachable, *attachment.unreachable)
        # Hidden rows were in our own table, and so are in its backups.
        unreachable = [
            *(backups(self._stores.config) if attachment.has_root_rows else ()),
            *(
                Fact(
                    holder=text(one.holder),
                    what=text(one.what),
                    place=text(one.place),
                    bound=one.bound,
                    days=one.days,
                )
                for one in declared
            ),
        ]
        if self.app.objects.shared_buckets:
            unreachable.append(self._until_deleted(Say.shared_files()))
        store = f"table {attachment.table}" if attachment.table else attachment.location
        named = store_named(store)
        by_user, by_date = Say.chats_without_user(store=named), Say.chats_without_date(store=named)
        return SourceTerms(
            store=store,
            kept_in=(
                *([findings.table(attachment.table)] if attachment.table else ()),
                *map(findings.bucket, sorted(set(attachment.named_buckets.values()))),
            ),
            account=attachment.account,
            enforced=attachment.enforced,
            unreachable=tuple(unreachable),
            if_observed=self._until_deleted(Say.observed_chats(store=named)),
            if_by_user=None if "user" in self.app.mapping.root_variables else self._until_deleted(by_user),
            if_by_date=None if self.app.mapping.chat.created else self._until_deleted(by_date),
            if_shared=self._until_deleted(Say.shared_rows(store=named)),
            lookups={store: self.app.lookups.of_chats}
            | {findings.bucket(name): lookup for name, lookup in self.app.lookups.of_buckets.items()},
            readable_until_erased=not attachment.has_root_rows or None,
        )

    def _until_deleted(self, what: Phrase) -> Fact:
        place = text(self._stores.config.region)
        return Fact(holder=Say.source(name=self.name), what=what, bound="until_deleted", place=place)
