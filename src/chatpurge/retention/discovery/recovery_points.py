"""The copies that AWS Backup keeps of a table or a bucket."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from zlib import crc32

from chatpurge.core import clock
from chatpurge.core.phrases import Phrase, Say
from chatpurge.ledger.findings import Finding
from chatpurge.retention.discovery import tables
from chatpurge.retention.discovery.question import MINUTE, UNKNOWN, UNTIL_DELETED, Lasting, Question, for_days

# A look rereads about this many of the known recovery points. Each needs a call, and a backup plan can keep
# thousands.
_READ_AGAIN = 200


def of_table(question: Question) -> None:
    _find(question, tables.described(question)["TableArn"], Say.table_recovery_points(table=question.name))


def of_bucket(question: Question) -> None:
    partition = question.connect("s3", question.region).meta.partition
    _find(question, f"arn:{partition}:s3:::{question.name}", Say.bucket_recovery_points(bucket=question.name))


def _find(question: Question, arn: str, what: Phrase) -> None:
    points = question.listed("backup", "list_recovery_points_by_resource", "RecoveryPoints", ResourceArn=arn)
    vaults = cache(partial(_vaults_of_points, question, arn))
    turns = math.ceil(len(question.known) / _READ_AGAIN)
    # New points are read first, in case time runs out. Known points are reread in rotation, because their
    # lifecycle can be changed.
    for point in sorted(points, key=lambda one: one["RecoveryPointArn"] in question.known):
        known = question.known.get(point["RecoveryPointArn"])
        if known is not None and not _is_due(known, turns):
            question.found.append(known)
            continue
        made_at = clock.to_instant(point["CreationDate"])
        question.add_after_reading(
            point["RecoveryPointArn"],
            what,
            partial(_lasting, question, point, vaults),
            holds_from=made_at - MINUTE,
            # This estimate is used if the point cannot be read. It allows a day, as a backup job can run for
            # hours.
            holds_to=None if _is_continuous(point) else made_at + clock.DAY,
        )


def _is_due(known: Finding, turns: int) -> bool:
    """Whether to reread a known point: it is its turn, its backup is unfinished, or its end date is past."""
    now = clock.now()
    has_turn = (crc32(known.resource.encode()) + now // (60 * MINUTE)) % turns == 0
    return has_turn or known.holds_to is None or (known.ends_at or math.inf) <= now


def _is_continuous(point: Any) -> bool:
    return ":continuous:" in point["RecoveryPointArn"]


def _vaults_of_points(question: Question, arn: str) -> dict[str, str]:
    """Maps each recovery point to its vault. Listing by resource gives the vault only for EFS and EC2."""
    vaults = question.listed("backup", "list_backup_vaults", "BackupVaultList")
    return {
        point["RecoveryPointArn"]: name
        for name in [one["BackupVaultName"] for one in vaults]
        for point in question.listed(
            "backup",
            "list_recovery_points_by_backup_vault",
            "RecoveryPoints",
            BackupVaultName=name,
            ByResourceArn=arn,
        )
    }


def _lasting(question: Question, listed: Any, vaults: Callable[[], dict[str, str]]) -> Lasting:
    arn = listed["RecoveryPointArn"]
    vault = listed.get("BackupVaultName") or vaults().get(arn)
    if vault is None:
        return UNKNOWN
    point = question.ask("backup", "describe_recovery_point", BackupVaultName=vault, RecoveryPointArn=arn)
    days = point.get("Lifecycle", {}).get("DeleteAfterDays", -1)
    if _is_continuous(listed):
        return for_days(days) if days > 0 else UNKNOWN
    made_at, completed = clock.to_instant(listed["CreationDate"]), point.get("CompletionDate")
    window = {
        "holds_from": min(made_at, clock.to_instant(point.get("InitiationDate", listed["CreationDate"])))
        - MINUTE,
        "holds_to": completed and max(made_at, clock.to_instant(completed)) + MINUTE,
    }
    delete_at = point.get("CalculatedLifecycle", {}).get("DeleteAt")
    ends_at = clock.to_instant(delete_at) if delete_at else days > 0 and made_at + days * clock.DAY
    # If a point still exists a day after its deletion date, AWS Backup is unable to delete it.
    if not ends_at or ends_at + clock.DAY < clock.now():
        return window | UNTIL_DELETED
    return window | {"bound": "up_to", "ends_at": ends_at}
