"""What a receipt says, in words. The text and the page both take them from here, so they cannot differ.

A step is shown as done only if the receipt has its date, and the only end given is `last_copy_lapses_at`.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from chatpurge.core.copies import ENDING_BOUNDS
from chatpurge.core.kinds import KINDS, is_own_store
from chatpurge.core.phrases import Phrase, Say, store_named, text
from chatpurge.core.receipt import Item, ProviderCopy, Receipt, RemainingCopy
from chatpurge.core.wording import shown
from chatpurge.evidence import receipt_phrases, receipt_stores
from chatpurge.evidence.receipt_headline import OUR_STORES, headline, is_readable_until_erased, still_hiding
from chatpurge.evidence.translation import Translator, translatable

_REASONS = {
    "expired": translatable("The retention period ended"),
    "deleted": translatable("Deleted in the app"),
    "purged": translatable("Erasure was requested"),
    "folder_deleted": translatable("Its folder was deleted"),
    "offboarded": translatable("The account was closed"),
    "user_offboarded": translatable("The user left the service"),
    "late_copy": translatable("A provider's copy was recorded for an id with no stored data"),
    "repaired": translatable("Data that had been erased was found again"),
}
_STATUSES = {
    "not_purged": translatable("Not purged"),
    "matched_nothing": translatable("Matched nothing"),
    "observed_only": translatable("Observed only"),
    "scheduled": translatable("Scheduled"),
    "held": translatable("Held"),
    "paused": translatable("Paused"),
    "being_retried": translatable("Being retried"),
    "in_progress": translatable("In progress"),
    "erased": translatable("Erased"),
    "confirmed": translatable("Confirmed"),
}
# In the order in which a reader needs them.
_OUTCOMES = {
    "living": translatable("Still stored"),
    "not_understood": translatable("Still in the app"),
    "held": translatable("Held"),
    "not_found": translatable("Not found"),
    "pending": translatable("Not erased yet"),
    "already_gone": translatable("Already gone"),
    "purged": translatable("Erased"),
}
_KINDS = {
    "chat": translatable("Chat"),
    "file": translatable("File"),
    "folder": translatable("Folder"),
    "copy": translatable("Copy"),
    "request": translatable("Request"),
    "revision": translatable("Old version"),
    "user": translatable("User's own data"),
}
_COPY_OUTCOMES = {
    "deleted": translatable("Deleted"),
    "not_found": translatable("Not found there"),
    "pending": translatable("Not deleted yet"),
    "undeletable": translatable("Could not be deleted"),
}
# The names of the kinds of connection that are stores of the user's own.
_PRODUCTS = {
    "agentcore_memory": "Bedrock AgentCore Memory",
    "langfuse": "Langfuse",
    "opensearch": "OpenSearch",
    "postgres": "PostgreSQL",
    "s3vectors": "Amazon S3 Vectors",
}


@dataclass(frozen=True)
class Step:
    title: str
    at: datetime | None = None
    done: bool = False
    # What is shown in the column of times. `{time}` in it is replaced by `at`.
    when: str = "{time}"
    detail: str = ""


class Wording:
    def __init__(self, receipt: Receipt, translator: Translator) -> None:
        self._receipt, self._translator = receipt, translator
        self.headline = headline(receipt, translator)
        self.status = translator(_STATUSES[receipt.status])

    def phrase(self, *phrases: Phrase) -> str:
        _ = self._translator
        return shown(_.sentences(receipt_phrases.translated(one, _.lang) for one in phrases))

    def holder(self, copy: RemainingCopy) -> str:
        holder, _ = copy.line.holder, self._translator
        if holder.code in OUR_STORES:
            return _("Our store “{name}”", name=shown(str(holder.params["name"])))
        return _("Our AWS account") if holder.code is Say.our_backups else self.phrase(holder)

    def facts(self) -> list[tuple[str, str]]:
        receipt, _ = self._receipt, self._translator
        history = receipt.history
        pairs = [(_("Account"), receipt.account_id), (_("User"), receipt.user_id)]
        if receipt.kind not in ("account", "user"):
            pairs.append((_(_KINDS.get(receipt.kind, receipt.kind.title())), receipt.id))
        if history is None:
            pairs += [(_("Ticket"), receipt.ticket), (_("Reason"), _(_REASONS[receipt.reason]))]
            pairs.append((_("Rule"), self._rule()))
            pairs.append((_("Request"), None if receipt.kind == "request" else receipt.request_id))
            if receipt.created_before is not None:
                pairs.append(
                    (_("Covers"), _("Chats created before {time}", time=_.moment(receipt.created_before)))
                )
        else:
            pairs += [(_("Ticket"), ", ".join(history.tickets)), (_("Records since"), _.day(history.since))]
        return [(name, shown(value)) for name, value in pairs if value]

    def _rule(self) -> str | None:
        expired, _ = self._receipt.expired, self._translator
        if expired is None:
            return None
        if expired.days is None:
            return _("A temporary chat, which ended at {time}", time=_.moment(expired.at))
        if expired.by == "creation":
            return _.plural("{count} day from its creation", "{count} days from its creation", expired.days)
        return _.plural(
            "{count} day from its last activity", "{count} days from its last activity", expired.days
        )

    def timeline(self) -> list[Step]:
        receipt, _ = self._receipt, self._translator
        if receipt.found_nothing:
            return [Step(_("Request received"), receipt.hidden_at, True)]
        if receipt.outcomes.get("living"):
            # Nobody has asked for these to go, so no step is to come.
            return []
        steps = [self._hiding()]
        if receipt.erased_at is not None:
            steps.append(Step(_("Erased from our live systems"), receipt.erased_at, True))
        elif receipt.waiting_on is None and receipt.erase_after > receipt.issued_at:
            steps.append(Step(_("To be erased"), receipt.erase_after, when=_("Not before {time}")))
        else:
            when = _("On release") if receipt.waiting_on == "hold" else _("Not yet")
            steps.append(Step(_("To be erased"), when=when))
        if receipt.confirmed_at is not None:
            steps.append(Step(_("Confirmed by a second check"), receipt.confirmed_at, True))
        else:
            steps.append(Step(_("To be confirmed by a second check"), when=_("Not yet")))
        if receipt.reopened_at is not None:
            detail = _("Data stored since then is new, and is not covered.")
            steps.append(
                Step(_("The account's id was opened again"), receipt.reopened_at, True, detail=detail)
            )
        # An earlier purge may have erased it before the request came, and a copy may lapse before any step.
        steps += self._lapses()
        now = receipt.issued_at
        past = sorted((s for s in steps if s.at and s.at <= now), key=lambda s: s.at or now)
        return [*past, *(step for step in steps if step not in past)]

    def _hiding(self) -> Step:
        receipt, _ = self._receipt, self._translator
        if receipt.state == "scheduled":
            return Step(
                _("To be hidden, unless cancelled"), receipt.grace_ends_at, when=_("Not before {time}")
            )
        if is_readable_until_erased(receipt):
            return Step(_("Marked for erasure"), receipt.hidden_at, True)
        if receipt.kind == "user":
            return Step(_("The last of them was hidden from users and admins"), receipt.hidden_at, True)
        if receipt.kind == "request":
            return Step(_("Request received, and hiding began"), receipt.hidden_at, True)
        if still_hiding(receipt) or receipt.outcomes.get("not_understood"):
            return Step(_("Account closed, and hiding began"), receipt.hidden_at, True)
        return Step(_("Hidden from users and admins"), receipt.hidden_at, True)

    def _lapses(self) -> list[Step]:
        """The timeline's step for when the last remaining copy lapses, if any copy remains."""
        receipt, _ = self._receipt, self._translator
        copies, end = receipt.remaining_copies, receipt.last_copy_lapses_at
        if not copies:
            return []
        if end is not None:
            is_past = end <= receipt.issued_at
            title = _("The last known copy was due to lapse") if is_past else _("The last known copy lapses")
            return [Step(title, end, when=_("By {time}"))]
        detail = _("The date is known once erasure is complete.")
        if receipt.unchecked("not_asked"):
            detail = _("A store that was not asked may still hold some of it.")
        if endless := [self._name(copy) for copy in copies if copy.bound not in ENDING_BOUNDS]:
            detail = _("No end is known for: {copies}", copies="; ".join(dict.fromkeys(endless)))
        return [Step(_("The last known copy lapses"), when=_("No date"), detail=detail)]

    def _name(self, copy: RemainingCopy) -> str:
        return f"{self.phrase(copy.line.what)} ({self.holder(copy)})"

    def _counted(self, kind: str, number: int) -> str:
        _ = self._translator
        return {
            "chat": _.plural("{count} chat", "{count} chats", number),
            "file": _.plural("{count} file", "{count} files", number),
            "folder": _.plural("{count} folder", "{count} folders", number),
            "copy": _.plural("{count} provider copy", "{count} provider copies", number),
            "revision": _.plural("{count} old version", "{count} old versions", number),
            "user": _.plural("{count} user's own data", "{count} users' own data", number),
        }.get(kind) or _.plural("{count} item", "{count} items", number)

    def _tally(self, counts: dict[str, int]) -> str:
        _ = self._translator
        return _.sentences(
            _("{name}: {number}.", name=name, number=_.number(n)) for name, n in counts.items()
        )

    def erased(self) -> list[str]:
        receipt, _ = self._receipt, self._translator
        lines = []
        members = receipt.members
        if members and (found := Counter(members.kinds) - Counter(user=receipt.empty_users)):
            kinds = _.listed(self._counted(kind, n) for kind, n in sorted(found.items()))
            covers = (
                _("This receipt covers {kinds}.") if members.complete else _("So far, this covers {kinds}.")
            )
            lines.append(covers.format(kinds=kinds))
        if (counts := receipt.outcomes) and set(counts) != {"purged"}:
            lines.append(
                self._tally({_(w): counts[n] for n, w in reversed(_OUTCOMES.items()) if n in counts})
            )
        if receipt.history and receipt.history.reasons:
            lines.append(self._tally({_(_REASONS[why]): n for why, n in receipt.history.reasons.items()}))
        gone = receipt.erased
        amounts = (
            gone.rows and _.plural("{count} database row", "{count} database rows", gone.rows),
            gone.object_versions
            and _.plural("{count} file version", "{count} file versions", gone.object_versions),
            gone.unfinished_uploads
            and _.plural("{count} unfinished upload", "{count} unfinished uploads", gone.unfinished_uploads),
        )
        if destroyed := _.listed(amount for amount in amounts if amount):
            lines.append(
                _("Destroyed so far: at least {amounts}.", amounts=destroyed)
                if receipt.erased_at is None
                else _("Destroyed: at least {amounts}.", amounts=destroyed)
            )
        nothing = (
            _("Nothing yet.") if receipt.erased_at is None else _("Our systems held nothing to destroy.")
        )
        return lines or [nothing]

    def stayed(self) -> list[str]:
        receipt, _ = self._receipt, self._translator
        if receipt.state == "scheduled":
            return [_("Everything, until the grace period ends.")]
        lines = []
        if receipt.state == "hidden" and set(receipt.outcomes) != {"living"}:
            lines.append(_("All that is not erased yet, until its erasure is complete."))
        if living := receipt.outcomes.get("living"):
            chats = self._counted("chat", living)
            lines.append(_("{chats}, until deleted or until the retention period ends.", chats=chats))
        if (files := receipt.stayed.folder_files) is None:
            lines.append(
                _("Any files in work folders that the request did not include. They were not counted.")
            )
        elif files:
            lines.append(
                _(
                    "{files} in work folders, until the file, the folder or the account is deleted.",
                    files=self._counted("file", files),
                )
            )
        if visible := receipt.outcomes.get("not_understood"):
            chats = self._counted("chat", visible)
            lines.append(_("{chats} in the app, until an unreadable date or id is corrected.", chats=chats))
        if receipt.stayed.held:
            items = self._counted("item", receipt.stayed.held)
            lines.append(_("{items} under a legal hold, until its release.", items=items))
        lines += receipt_stores.of_unknown_user(receipt, _)
        if receipt.found_nothing:
            return lines
        return [*lines, _("Audit records and this receipt. They have ids and counts, and no content.")]

    def copies(self) -> dict[str, list[ProviderCopy]]:
        """The tracked copies, grouped by heading. The groups that were not deleted come first."""
        _ = self._translator
        ours = [one for one in self._receipt.copies if self.is_ours(one)]
        theirs = [one for one in self._receipt.copies if not self.is_ours(one)]
        groups = {
            _("Not deleted in our other stores"): [
                one for one in ours if one.outcome not in ("deleted", "not_found")
            ],
            _("Not deleted at providers"): [one for one in theirs if one.outcome != "deleted"],
            _("Deleted in our other stores"): [one for one in ours if one.outcome == "deleted"],
            _("Deleted at providers"): [one for one in theirs if one.outcome == "deleted"],
            _("Nothing to delete in our other stores"): [one for one in ours if one.outcome == "not_found"],
        }
        return {heading: group for heading, group in groups.items() if group}

    def stores(self) -> list[tuple[str, str, bool]]:
        return receipt_stores.rows(self._receipt, self._translator)

    def is_ours(self, copy: ProviderCopy) -> bool:
        return is_own_store(copy.provider) and copy.provider in KINDS

    def connection(self, copy: ProviderCopy) -> str:
        if copy.provider in (copy.connection, "lambda"):
            return shown(copy.connection)
        return shown(f"{copy.connection} ({_PRODUCTS.get(copy.provider, copy.provider)})")

    def copy_kind(self, copy: ProviderCopy) -> str:
        if copy.kind == "user":
            return self._translator(_KINDS["user"])
        return self.phrase(text(copy.kind.replace("_", " ")))

    def copy_id(self, copy: ProviderCopy) -> str:
        """The ids of a user's and an account's purge are ours alone, and tell a reader nothing."""
        return "" if copy.kind in ("user", "account") else shown(copy.remote_id or "")

    def needs_attention(self, copy: ProviderCopy) -> bool:
        return copy.outcome != "deleted" and not self._held_nothing(copy)

    def _held_nothing(self, copy: ProviderCopy) -> bool:
        unproven = (one.name for one in self._receipt.unchecked("unproven"))
        return copy.outcome == "not_found" and self.is_ours(copy) and copy.connection not in unproven

    def copy_outcome(self, copy: ProviderCopy) -> str:
        _ = self._translator
        if copy.waived_by_ticket is not None:
            return _("Not deleted: waived under {ticket}", ticket=copy.waived_by_ticket)
        if copy.outcome == "not_found" and self.is_ours(copy):
            return _("Held nothing") if self._held_nothing(copy) else _("Found nothing, which is no proof")
        failed = copy.error and copy.outcome in ("pending", "undeletable")
        return _(_COPY_OUTCOMES[copy.outcome]) + (f" ({copy.error})" if failed else "")

    def copies_summary(self, copies: list[ProviderCopy]) -> str:
        return self._tally(Counter(map(self.copy_outcome, copies)))

    def notes(self) -> list[str]:
        receipt, _ = self._receipt, self._translator
        notes = [self.phrase(note) for note in receipt.phrased_notes]
        if not receipt.copies_complete:
            notes.insert(
                0, _("Not every copy is listed, so “Copies that remain” covers the whole account's.")
            )
        elif not receipt.copies:
            notes.insert(0, _("No stored copy at a provider was tracked for what this receipt covers."))
        ours = (Say.our_backups, Say.our_services, *OUR_STORES)
        if any(copy.line.holder.code not in ours for copy in receipt.remaining_copies):
            notes.append(
                _("A provider's periods come from its terms, and we cannot check that it keeps to them.")
            )
        return [*notes, *self._discovery()]

    def _discovery(self) -> list[str]:
        found, _ = self._receipt.discovery, self._translator
        if found is None:
            return []
        if found.looked_at is None:
            return [_("We have not looked yet for further backups and other copies that AWS makes.")]
        sentence = _("We last looked for backups and other copies that AWS makes on {time}.")
        if self._receipt.erased_at is not None and not found.since_erasure:
            sentence = _(
                "We last looked for backups and other copies that AWS makes on {time}, "
                "and have not since the erasure."
            )
        notes = [sentence.format(time=_.moment(found.looked_at))]
        if found.could_not_look:
            places = "; ".join(
                self.phrase(store_named(one.store))
                + (f" ({self.phrase(text(one.what))})" if one.what else "")
                for one in found.could_not_look
            )
            notes.append(
                _("We could not look at these, so their copies may be missing: {places}.", places=places)
            )
        return notes

    def remaining(self) -> list[RemainingCopy]:
        """Each holder's lines together."""
        holders = [copy.holder for copy in self._receipt.remaining_copies]
        return sorted(self._receipt.remaining_copies, key=lambda copy: holders.index(copy.holder))

    def bound(self, copy: RemainingCopy) -> str:
        _ = self._translator
        if copy.bound == "until_deleted":
            return _("Until it is deleted")
        if copy.bound == "unknown" or copy.days is None:
            return _("Unknown")
        span = _.plural("{count} day", "{count} days", copy.days)
        if copy.days < 1:
            span = _.plural("{count} hour", "{count} hours", round(copy.days * 24, 2))
        words = {
            "exactly": span,
            "up_to": _("Up to {span}", span=span),
            "at_least": _("At least {span}", span=span),
        }
        return words[copy.bound]

    def lapse(self, copy: RemainingCopy) -> str:
        _ = self._translator
        if copy.bound not in ENDING_BOUNDS:
            return _("No end date")
        return _("Not known yet") if copy.lapses_at is None else _("By {time}", time=_.day(copy.lapses_at))

    def items(self) -> list[tuple[str, str, list[str]]]:
        """Each outcome with its heading and the names of its items."""
        _ = self._translator
        # A user's own data has no id that a reader knows. It is counted, and listed under its stores.
        items = [one for one in self._receipt.items if one.kind != "user"]
        users = _("Users that matched nothing")
        if self._receipt.more_users_not_found:
            users = _("The first of the users that matched nothing")
        groups = [("not_found", users, receipt_stores.users_not_found(self._receipt, _))]
        for name, heading in _OUTCOMES.items():
            groups.append((name, _(heading), [self._item(one) for one in items if one.outcome == name]))
        return [(name, f"{heading} ({_.number(len(ids))})", ids) for name, heading, ids in groups if ids]

    def _item(self, item: Item) -> str:
        _ = self._translator
        name = shown(item.id)
        if item.kind != "chat":
            name = f"{_(_KINDS.get(item.kind, item.kind)).lower()} {name}"
        return (
            _("{name} (an outside copy is not deleted yet)", name=name)
            if item.waiting_on == "provider"
            else name
        )
