"""The objects that rows name, and what the buckets hold under those names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from chatpurge.aws.bucket import Bucket, Upload, Version
from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.expressions import Scope, Unreadable, pick, template
from chatpurge.sources.mapped.mapping import MAIN_BUCKET, ObjectRule
from chatpurge.sources.mapped.sharing import may_overlap
from chatpurge.sources.mapped.table import Item

_MAX_KEY_BYTES = 1024
_S3_HOST = re.compile(r"(?:(?P<bucket>.+)\.)?s3(?:[.-][a-z0-9-]+){0,3}\.amazonaws\.com(?:\.cn)?")


class Name(NamedTuple):
    """One key, or every key under a prefix."""

    bucket: str
    text: str
    is_prefix: bool = False
    only: str | None = None

    @property
    def digest(self) -> str:
        """This is stored and shown in place of the key, because a key can hold a file's name."""
        return keys.digest(self.bucket, self.text, "prefix" if self.is_prefix else "key")[:20]


# What S3 holds under one key.
Contents = list[Upload | Version]


def locate(url: str) -> tuple[str, str] | None:
    """The bucket and key of an S3 URL."""
    if url.startswith("s3://"):
        bucket, _, key = url.removeprefix("s3://").partition("/")
        return bucket, key
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    host = _S3_HOST.fullmatch(parts.hostname or "")
    if host is None or parts.scheme not in ("http", "https"):
        return None
    path = unquote(parts.path.removeprefix("/"))
    if host["bucket"]:
        return host["bucket"], path
    bucket, _, key = path.partition("/")
    return bucket, key


def _ranges(source: Attachment) -> Iterator[tuple[str, str, ObjectRule]]:
    """Each rule with its bucket, and a template of how its keys start."""
    for rule in source.rules.objects:
        if (bucket := source.named_buckets.get(rule.bucket)) is not None:
            start = source.fixed_prefix if source.table and rule.bucket == MAIN_BUCKET else ""
            yield bucket, start + (rule.template or ""), rule


def _buckets_in_common(one: Attachment, other: Attachment) -> set[str]:
    return {
        bucket
        for bucket, start, rule in _ranges(one)
        for other_bucket, other_start, other_rule in _ranges(other)
        if bucket == other_bucket
        and may_overlap(start, other_start)
        and not (rule.shared is False and other_rule.shared is False)
    }


class Objects:
    def __init__(self, stores: Stores, attachment: Attachment, others: Mapping[str, Attachment]) -> None:
        self._mapping = attachment.rules
        self._buckets = attachment.named_buckets
        self.buckets = {name: Bucket(stores.clients, name) for name in self._buckets.values()}
        # For a source without a table, the prefix is already part of the rules.
        self._prefixes = {MAIN_BUCKET: attachment.fixed_prefix} if attachment.table else {}
        rules = [rule for rule in self._mapping.objects if rule.bucket in self._buckets]
        self.shared_buckets = {
            self._buckets[rule.bucket] for rule in rules if rule.may_be_shared or self._mapping.also_named_by
        }
        in_common = {name: _buckets_in_common(attachment, other) for name, other in others.items()}
        self.shared_buckets.update(*in_common.values())
        # The other sources whose chats can name this one's objects.
        self.neighbours = {name: others[name] for name, buckets in in_common.items() if buckets}
        rules += [rule for other in self.neighbours.values() for rule in other.rules.objects]
        self._prefix_ends = {rule.prefix[-1] for rule in rules if rule.prefix}

    def named(
        self, rule: ObjectRule, scope: Scope, item: Item | None, lenient: bool
    ) -> Iterator[Name | None]:
        """The objects that a rule names. None stands for a reference that is outside the rule's reach."""
        bucket, start = self._buckets.get(rule.bucket), self._prefixes.get(rule.bucket, "")
        if bucket is None:
            if item and any(pick(rule.keys or rule.urls or "`null`", item.plain)[0]):
                # Erasing the row would lose the only pointer to an object that is out of reach.
                raise Unreadable("NoBucket")
            return
        if text := rule.template:
            found: Iterable[str | None] = [start + one for one in template(text).render(scope)]
        else:
            picked, problem = pick(rule.keys or rule.urls or "", item.plain) if item else ((), None)
            if problem and not lenient:
                raise Unreadable(problem)
            found = [self._key(rule, one) if rule.urls else start + one for one in picked if one]
        only = rule.only and f"{re.escape(start)}(?:{rule.only})" if start else rule.only
        for key in found:
            usable = key and key.startswith(start) and len(key.encode(errors="replace")) <= _MAX_KEY_BYTES
            if key and usable and (rule.prefix or only is None or re.fullmatch(only, key, re.DOTALL)):
                yield Name(bucket, key, rule.prefix is not None, only if rule.prefix else None)
            else:
                yield None

    def _key(self, rule: ObjectRule, url: str) -> str | None:
        for base in rule.base_urls:
            if url.startswith(base):
                return unquote(re.split(r"[?#]", url.removeprefix(base))[0])
        place = locate(url)
        return place[1] if place and place[0] == self._buckets[rule.bucket] else None

    def pinned(self, item: Item) -> Iterator[Name]:
        """The objects that `also_named_by` finds in a row. They stay, whether or not the row is a chat's."""
        for text in self._mapping.also_named_by:
            for one in pick(text, item.plain)[0]:
                for rule in self._mapping.objects:
                    if rule.base_urls and rule.bucket in self._buckets and (key := self._key(rule, one)):
                        yield Name(self._buckets[rule.bucket], key)
                place = locate(one)
                keyed = (
                    Name(bucket, self._prefixes.get(name, "") + one) for name, bucket in self._buckets.items()
                )
                yield from [Name(*place)] if place else keyed

    def aliases(self, name: Name) -> set[str]:
        """The digests of every name by which another chat could mean this object."""
        ends = (at + 1 for at, character in enumerate(name.text) if character in self._prefix_ends)
        return {name.digest, *(Name(name.bucket, name.text[:end], True).digest for end in ends)}

    def contents(self, name: Name, most: int | None = None) -> dict[Name, Contents]:
        """What the bucket holds under a name, by key. The listing stops after about `most` versions."""
        bucket = self.buckets[name.bucket]

        def wanted(key: str) -> bool:
            return (
                bool(re.fullmatch(name.only or ".*", key, re.DOTALL)) if name.is_prefix else key == name.text
            )

        # Uploads first: one that completes in between is then listed as a version.
        uploads, _ = bucket.entries(Upload, name.text, keep=wanted, enough=None)
        versions, _ = bucket.entries(Version, name.text, keep=wanted, enough=most, one_key=not name.is_prefix)
        listed: Contents = [*uploads, *versions]
        found: dict[Name, Contents] = {}
        for entry in listed:
            found.setdefault(Name(name.bucket, entry.key), []).append(entry)
        return found
