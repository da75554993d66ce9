"""Noting whether anything was ever found in an attached app's table and in each of its buckets.

A wrong pattern or `prefix` finds nothing, just as an erased chat does. `ledger/store_proofs.py` keeps the
notes, under a digest of the settings by which each part is searched.
"""

from chatpurge.aws.stores import Stores
from chatpurge.core import keys
from chatpurge.ledger import store_proofs
from chatpurge.sources.mapped.attachment import Attachment
from chatpurge.sources.mapped.mapping import MAIN_BUCKET, Part


def _text(rule: Part, *fields: str) -> str:
    """The fields that decide where to look.

    A change to any other field keeps the note that data was found.
    """
    return rule.model_dump_json(include=set(fields), exclude_defaults=True)


class Lookups:
    def __init__(self, stores: Stores, attachment: Attachment) -> None:
        self._proofs = store_proofs.Proofs(stores)
        mapping = attachment.rules
        whose = (mapping.chat.values.get(name, "") for name in ("user", "account"))
        roots = (_text(mapping, "formats"), _text(mapping.chat, "match", "where"), *whose)
        self.of_chats = keys.digest("source", attachment.location, attachment.account or "", *roots)
        # A source without a table finds its chats in the bucket, so `of_chats` already covers that bucket.
        self.of_buckets: dict[str, str] = {}
        for rule in mapping.objects if attachment.table else ():
            if (bucket := attachment.named_buckets.get(rule.bucket)) is not None:
                prefix = attachment.fixed_prefix if rule.bucket == MAIN_BUCKET else ""
                naming = _text(rule, "prefix", "key", "keys", "urls", "base_urls", "only")
                self.of_buckets[bucket] = keys.digest(self.of_buckets.get(bucket, bucket), prefix, naming)

    def note_chats(self, *, found: bool) -> None:
        self._proofs.note(self.of_chats, found=found)

    def note_objects(self, bucket: str, *, found: bool) -> None:
        if bucket in self.of_buckets:
            self._proofs.note(self.of_buckets[bucket], found=found)
