"""An account: the handle through which an app reaches one customer's chats, and no other's."""

import uuid
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal

from chatpurge.aws.api import Api, result
from chatpurge.aws.stores import Stores
from chatpurge.aws.table import in_partition
from chatpurge.core import clock, keys, kinds, rules, validate
from chatpurge.core.errors import Conflict, Gone, NotFound
from chatpurge.core.model import CountedFrom
from chatpurge.ledger import accounts, audit
from chatpurge.sources.builtin import counting
from chatpurge.sources.builtin.rows import ChatRow, FolderRow
from chatpurge.store import (
    creating,
    encoding,
    files,
    listing,
    messages,
    registering,
    tracking,
    user_deletion,
    visibility,
)
from chatpurge.store.chat import Chat, check_title
from chatpurge.store.folder import Folder
from chatpurge.store.listing import ChatPage

MAX_SETTINGS_BYTES = 64 * 1024
_COUNTING_SECONDS = 10


class Account:
    def __init__(self, stores: Stores, account_id: str) -> None:
        self._stores = stores
        self._id = validate.identifier("account_id", account_id)

    def __repr__(self) -> str:
        return f"Account({self.id!r})"

    @property
    def id(self) -> str:
        return self._id

    @property
    def retention_days(self) -> int:
        return accounts.read(self._stores, self.id).days

    @property
    def counted_from(self) -> CountedFrom:
        return accounts.read(self._stores, self.id).counted_from

    def set_retention(
        self,
        days: int,
        *,
        actor: str,
        counted_from: CountedFrom | None = None,
        dry_run: bool = False,
        expect_expiring: int | None = None,
        expect_days: int | None = None,
        expect_counted_from: CountedFrom | None = None,
    ) -> int:
        """Change the period, and return how many chats of the built-in store expire at once because of it.

        `counted_from` is "creation" or "last_activity". If it is left out, it stays as it is.

        The app must check that `actor` is an admin of the account. Pass the count and the rule that they were
        shown as the `expect_` arguments: if more chats would go, or the rule is another by now, this raises
        `Conflict` and changes nothing.
        """
        stores = self._stores
        validate.identifier("actor", actor)
        validate.flag("dry_run", dry_run)
        change = accounts.Change(days, counted_from, expect_days, expect_counted_from, expect_expiring)
        change.check(stores.config)
        now = clock.now()
        policy = accounts.require_open(accounts.read(stores, self.id))
        before, after = (
            rules.cutoffs(one, now) for one in (policy, change.applied_to(policy, stores.config, now))
        )
        [going] = counting.readable(stores, self.id, before, [after], clock.Deadline(_COUNTING_SECONDS))
        change.require_as_expected(policy, going)
        if not dry_run:
            accounts.set_rule(stores, policy, change, actor=actor)
        return going

    def admin_link(self, *, actor: str, lang: str | None = None) -> str:
        """A URL of the account's settings page, to redirect to. It works once, for five minutes.

        The app must check that `actor` is an admin of the account. `lang` is "en" or "ja".
        """
        config = self._stores.config
        body = {"account_id": self.id, "actor": validate.identifier("actor", actor), "lang": lang}
        api = Api(self._stores.clients, config.api_url, config.region)
        return str(result(api.send("POST", "/v1/admin-links", body))["url"])

    def create_folder(self, name: str, folder_id: str | None = None, settings: Any = None) -> Folder:
        row = FolderRow(
            account=self.id,
            id=validate.optional_identifier("folder_id", folder_id) or uuid.uuid4().hex,
            **encoding.label_fields("name", files.check_name(name)),
            settings=encoding.to_json("settings", settings, max_bytes=MAX_SETTINGS_BYTES),
            created_at=clock.now(),
        )
        creating.folder(self._stores, row)
        return Folder(self._stores, row)

    def create_chat(
        self,
        user: str,
        title: str = "",
        chat_id: str | None = None,
        folder_id: str | None = None,
        created_at: datetime | None = None,
        metadata: Any = None,
        expires_in: timedelta | None = None,
    ) -> Chat:
        """Create a chat for a user. Give `created_at` only when importing an older chat.

        With `expires_in`, the chat is temporary: it expires that long after its creation, or by the account's
        rule if that comes first. Neither writing to it nor a longer period extends it.
        """
        now = clock.now()
        began = now if created_at is None else validate.past_instant("created_at", created_at, now)
        row = ChatRow(
            account=self.id,
            id=validate.optional_identifier("chat_id", chat_id) or uuid.uuid4().hex,
            user=validate.identifier("user", user),
            **encoding.label_fields("title", check_title(title)),
            metadata=messages.metadata_text(metadata),
            folder_id=validate.optional_identifier("folder_id", folder_id),
            created_at=began,
            ends_at=creating.own_end(began, expires_in),
        )
        return Chat(self._stores, row, creating.chat(self._stores, row))

    def chat(self, chat_id: str) -> Chat:
        view = visibility.View(self._stores, self.id, chats=[validate.identifier("chat_id", chat_id)])
        return Chat(self._stores, view.chat(chat_id), view.policy)

    def open_chat(self, chat_id: str, *, user: str, title: str = "") -> Chat:
        """Get or create a chat. Raises `Gone` if it was deleted, and `Conflict` if it is another user's."""
        validate.identifier("user", user)
        try:
            chat = self.chat(chat_id)
        except NotFound:
            try:
                return self.create_chat(user, title, chat_id)
            except Conflict:
                chat = self.chat(chat_id)
        if chat.user != user:
            raise Conflict(f"chat {chat_id!r} is another user's")
        return chat

    def chats(
        self,
        user: str | None = None,
        folder_id: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["created", "activity"] = "created",
    ) -> ChatPage:
        """List living chats, the newest first. With `order="activity"`, the last one written to is first."""
        validate.choice("order", order, ("created", "activity"))
        validate.optional_identifier("user", user)
        validate.optional_identifier("folder_id", folder_id)
        if limit is not None:
            validate.whole_number("limit", limit, low=1, high=1_000_000)
        in_order = listing.chats if order == "created" else listing.by_activity
        return in_order(self._stores, self.id, user, folder_id, limit, cursor)

    def folder(self, folder_id: str) -> Folder:
        view = visibility.View(self._stores, self.id, folders=[validate.identifier("folder_id", folder_id)])
        return Folder(self._stores, view.folder(folder_id))

    def folders(self) -> list[Folder]:
        """Living folders, oldest first."""
        listed = in_partition(keys.account_partition(self.id), keys.FOLDER_ROWS)
        ids = [row["id"] for row in self._stores.chats.rows(listed, attributes=("id",))]
        view = visibility.View(self._stores, self.id, folders=ids)
        living = []
        for folder_id in ids:
            with suppress(Gone):
                living.append(Folder(self._stores, view.folder(folder_id)))
        return sorted(living, key=lambda folder: folder.created_at)

    def delete_user(self, user: str, *, actor: str, with_files: bool = False) -> str:
        """Delete all the chats that a user has now, and what outside stores keep about the user.

        Their files in work folders go only with `with_files`. The user id stays usable. Returns the id of the
        purge request, which its receipt and its events have.
        """
        return user_deletion.delete_user(self._stores, self.id, user, actor=actor, with_files=with_files)

    def record_network_access(self, chat_id: str, *, host: str, allowed: bool = True) -> None:
        """Audit an agent's connection. The record outlives the chat, and is accepted after it is gone."""
        validate.identifier("chat_id", chat_id)
        details = {"host": validate.host(host), "allowed": validate.flag("allowed", allowed)}
        accounts.ensure(self._stores, self.id)
        shard_by = keys.record(self.id, "chat", chat_id)
        self._stores.db.commit(
            audit.write(self._stores, "Network Access", self.id, shard_by, chat_id=chat_id, details=details)
        )

    def track(
        self,
        *,
        connection: str,
        kind: str = "response",
        remote_id: str | list[str] | tuple[str, ...] | None = None,
        model: str | None = None,
        chat_id: str | None = None,
        folder_id: str | None = None,
        user: str | None = None,
    ) -> None:
        """Record a copy at a provider, to be deleted with its chat, else its folder, else by the period.

        `remote_id` may be a list, such as the keys of a chat's vectors. Without it, the call records only
        that a model saw the content. It never raises `Gone`.

        `user` says whose chat it is, for a chat of an attached app. A purge of that user then finds the copy,
        even if the app has deleted the chat before chatpurge read it.
        """
        # An unknown owner may be alive in a store that is told of purges, and not be registered yet. Taking
        # it for an erased one would erase it there.
        has_told_store = any(map(kinds.is_told, self._stores.config.providers.values()))
        (registering.track if has_told_store else tracking.track)(
            self._stores,
            self.id,
            connection=connection,
            kind=kind,
            remote_id=remote_id,
            model=model,
            chat_id=chat_id,
            folder_id=folder_id,
            user=user,
        )

    def _track(self, **copy: Any) -> None:
        tracking.track(self._stores, self.id, chat_id=None, folder_id=None, **copy)
