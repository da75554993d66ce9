"""A third kind of source, written against the protocol alone: a table with one row for each chat."""

from boto3.dynamodb.conditions import Attr

from chatpurge.aws.table import Table, in_partition
from chatpurge.core import clock, keys, rules
from chatpurge.core.keys import Key
from chatpurge.core.model import PassResult, Subject
from chatpurge.ledger import accounts
from chatpurge.ledger.hiding import Target
from chatpurge.sources.protocol import SearchPage, SourceTerms

PAGE = 2


class NotesSource:
    name = "notes"
    sweep_seconds = 0
    terms = SourceTerms(store="table notes")

    def __init__(self, stores):
        self.stores = stores
        self.table = Table(stores.db, "notes")

    def _target(self, row):
        account, chat_id = row["pk"], row["sk"]
        subject = Subject(
            account=account,
            kind="chat",
            id=chat_id,
            variant=keys.digest(self.name, chat_id),
            source=self.name,
            user=keys.user_digest(account, row["user"]),
            created_at=int(row["created_at"]),
        )
        hide = self.table.update(Key(account, chat_id), {"hidden": True}, when=Attr("hidden").eq(False))
        return Target(subject, [] if row["hidden"] else [hide])

    def find_expired(self, cursor):
        now = clock.now()
        page = self.table.page(None, limit=PAGE, cursor=cursor)
        expired = [
            row
            for row in page.rows
            if not row["hidden"]
            and row["created_at"] <= rules.cutoff(accounts.read(self.stores, row["pk"]), now)
        ]
        return SearchPage(list(map(self._target, expired)), page.cursor)

    def find(self, account, selection, cursor):
        def is_selected(row):
            if selection.chat_ids is not None:
                return row["sk"] in selection.chat_ids
            before = selection.created_before
            if not (selection.everything or selection.by_user or before):
                return False
            return selection.user_filter(account)(row["user"]) and (not before or row["created_at"] < before)

        page = self.table.page(in_partition(account), limit=PAGE, cursor=cursor)
        return SearchPage([self._target(row) for row in page.rows if is_selected(row)], page.cursor)

    def still_stored(self, subjects):
        return [one for one in subjects if one.variant and self.table.get(Key(one.account, one.id))]

    def erase(self, records, holds, deadline):
        results = {}
        for record in records:
            key = Key(record.account, record.id)
            found = self.table.get(key) is not None
            self.stores.db.commit(self.table.delete(key))
            results[record.key] = PassResult(empty=self.table.get(key) is None, found=found, rows=int(found))
        return results
