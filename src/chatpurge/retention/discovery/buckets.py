"""The copies that S3 makes or keeps of a bucket's objects."""

from collections.abc import Sequence
from typing import Any

import jmespath

from chatpurge.core.phrases import Say
from chatpurge.retention.discovery.question import UNKNOWN, UNTIL_DELETED, Lasting, Question, for_days
from chatpurge.retention.discovery.tables import UNKNOWN_PLACE

REPLICATED_NOTE = "S3 does not replicate the deletion of a version."
LOCKED_NOTE = "Erasure cannot finish until their locks end."

_PREFIX = jmespath.compile("Filter.Prefix || Filter.And.Prefix || Prefix || ''")


def replication(question: Question, *, prefixes: Sequence[str]) -> None:
    """Finds replication rules that cover chats' objects, whose keys all begin with one of `prefixes`."""
    answer = question.ask(
        "s3",
        "get_bucket_replication",
        none_if=["ReplicationConfigurationNotFoundError"],
        Bucket=question.name,
    )
    for rule in answer.get("ReplicationConfiguration", {}).get("Rules", ()):
        covered = _PREFIX.search(rule)
        overlaps = any(covered.startswith(one) or one.startswith(covered) for one in prefixes)
        if rule["Status"] == "Enabled" and overlaps:
            arn = rule["Destination"]["Bucket"]
            what = Say.replicated_files(bucket=question.name, other=arn.rpartition(":")[2])
            question.add(arn, what, UNTIL_DELETED, place=UNKNOWN_PLACE, note=REPLICATED_NOTE)


def object_lock(question: Question) -> None:
    absent = ["ObjectLockConfigurationNotFoundError"]
    answer = question.ask("s3", "get_object_lock_configuration", none_if=absent, Bucket=question.name)
    lock = answer.get("ObjectLockConfiguration", {})
    if lock.get("ObjectLockEnabled") == "Enabled":
        default = lock.get("Rule", {}).get("DefaultRetention", {})
        days = default.get("Days") or default.get("Years", 0) * 365
        # The default is only a minimum, since any object can be given a longer lock or a legal hold.
        lasting = {"bound": "at_least", "days": days} if days else UNKNOWN
        question.add(question.name, Say.locked_files(bucket=question.name), lasting, note=LOCKED_NOTE)


def expiry(question: Question, bucket: str, prefix: str) -> Lasting:
    """Returns the longest time for which the bucket's lifecycle rules let an object under `prefix` stay."""
    answer = question.ask(
        "s3", "get_bucket_lifecycle_configuration", none_if=["NoSuchLifecycleConfiguration"], Bucket=bucket
    )
    rules = [rule for rule in answer.get("Rules", ()) if _covers_all(rule, prefix)]
    stages = [jmespath.search("[].Expiration.Days", rules)]
    # In a versioned bucket, expiry only makes an object a noncurrent version, which a second rule must
    # delete.
    if stages[0] and question.ask("s3", "get_bucket_versioning", Bucket=bucket).get("Status"):
        old = "[].NoncurrentVersionExpiration | [?!NewerNoncurrentVersions].NoncurrentDays"
        stages.append(jmespath.search(old, rules))
    # S3 rounds each stage up to the next midnight.
    return for_days(sum(min(days) + 1 for days in stages)) if all(stages) else UNTIL_DELETED


def _covers_all(rule: Any, prefix: str) -> bool:
    only_by_prefix = rule.get("Filter", {}).keys() <= {"Prefix"}
    return rule["Status"] == "Enabled" and only_by_prefix and prefix.startswith(_PREFIX.search(rule))
