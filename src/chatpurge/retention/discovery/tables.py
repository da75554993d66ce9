"""The copies that DynamoDB makes of a table."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from chatpurge.core import clock
from chatpurge.core.phrases import Say
from chatpurge.retention.discovery.question import (
    MINUTE,
    UNKNOWN,
    UNTIL_DELETED,
    Lasting,
    Question,
    UnexpectedAnswer,
    for_days,
)

READERS_NOTE = "Whatever reads the stream may keep copies of its own."
REPLICA_NOTE = "Deletions reach it, but it is not read back, and its own backups are not looked at."
UNKNOWN_PLACE = "Unknown"

_LONGEST_RECOVERY_DAYS = 35


def described(question: Question) -> Any:
    return question.ask("dynamodb", "describe_table", TableName=question.name)["Table"]


def point_in_time_recovery(question: Question, *, days_on_receipts: int = 0) -> None:
    """Finds point-in-time backups that last longer than `days_on_receipts`.

    Receipts already list that many days for our own table, from the setting `backup_days`.
    """
    answer = question.ask("dynamodb", "describe_continuous_backups", TableName=question.name)
    recovery = answer["ContinuousBackupsDescription"].get("PointInTimeRecoveryDescription", {})
    if recovery.get("PointInTimeRecoveryStatus") != "ENABLED":
        return
    if days_on_receipts and "RecoveryPeriodInDays" not in recovery:
        raise UnexpectedAnswer
    days = recovery.get("RecoveryPeriodInDays", _LONGEST_RECOVERY_DAYS)
    if days <= days_on_receipts:
        question.text = "On, for no longer than the setting backup_days says."
        return
    what = Say.own_backups() if days_on_receipts else Say.point_in_time(table=question.name)
    earliest = recovery.get("EarliestRestorableDateTime")
    question.add(question.name, what, for_days(days), holds_from=earliest and clock.to_instant(earliest))


def stream(question: Question) -> None:
    table = described(question)
    wanted = table.get("StreamSpecification", {})
    if wanted.get("StreamEnabled") and wanted.get("StreamViewType") != "KEYS_ONLY":
        # The label is when the stream was turned on.
        since = clock.to_instant(datetime.fromisoformat(table["LatestStreamLabel"]).replace(tzinfo=UTC))
        what = Say.stream(table=question.name)
        question.add(table["LatestStreamArn"], what, for_days(1), holds_from=since, note=READERS_NOTE)


def kinesis(question: Question) -> None:
    def retention(arn: str) -> Lasting:
        summary = question.ask("kinesis", "describe_stream_summary", StreamARN=arn)
        return for_days(summary["StreamDescriptionSummary"]["RetentionPeriodHours"] / 24)

    answer = question.ask("dynamodb", "describe_kinesis_streaming_destination", TableName=question.name)
    for one in answer.get("KinesisDataStreamDestinations", ()):
        if one.get("DestinationStatus") not in ("DISABLED", "ENABLE_FAILED"):
            arn = one["StreamArn"]
            what = Say.kinesis(table=question.name, name=arn.rpartition("/")[2])
            question.add_after_reading(arn, what, partial(retention, arn), note=READERS_NOTE)


def replicas(question: Question) -> None:
    table = described(question)
    for one in table.get("Replicas", ()):
        region, what = one["RegionName"], Say.replica(table=question.name)
        resource = one.get("ReplicaArn", region)
        # The list of replicas can include the table itself.
        if resource not in (question.region, table["TableArn"]):
            question.add(resource, what, UNKNOWN, place=region, note=REPLICA_NOTE)


def backups(question: Question) -> None:
    # Listing by the table's name also finds the system backup of a deleted table. Without `BackupType`,
    # DynamoDB would list only users' backups.
    tokens = ("ExclusiveStartBackupArn", "LastEvaluatedBackupArn")
    for one in question.listed(
        "dynamodb", "list_backups", "BackupSummaries", tokens, TableName=question.name, BackupType="ALL"
    ):
        # Backups that AWS Backup made are left to `recovery_points.py`, which can read when they expire.
        if one.get("BackupStatus") == "DELETED" or one.get("BackupType") == "AWS_BACKUP":
            continue
        taken_at, expiry = clock.to_instant(one["BackupCreationDateTime"]), one.get("BackupExpiryDateTime")
        question.add(
            one["BackupArn"],
            (Say.system_backups if one.get("BackupType") == "SYSTEM" else Say.on_demand_backups)(
                table=question.name
            ),
            {"bound": "up_to", "ends_at": clock.to_instant(expiry)} if expiry else UNTIL_DELETED,
            # A change within a minute of the backup request may or may not be in the backup.
            holds_from=taken_at - MINUTE,
            holds_to=taken_at + MINUTE,
        )


def exports(question: Question) -> None:
    """Finds exports to S3. Failed exports count too, because they may have written some data."""
    arn = described(question)["TableArn"]
    for one in question.listed("dynamodb", "list_exports", "ExportSummaries", TableArn=arn):
        if one["ExportArn"] in question.known:
            continue
        export = question.ask("dynamodb", "describe_export", ExportArn=one["ExportArn"])["ExportDescription"]
        changes = export.get("IncrementalExportSpecification", {})
        last = changes.get("ExportToTime") or export.get("ExportTime") or export["StartTime"]
        question.add(
            one["ExportArn"],
            Say.exports(table=question.name, bucket=export["S3Bucket"]),
            UNTIL_DELETED,
            place=UNKNOWN_PLACE,
            holds_from=clock.to_instant(changes.get("ExportFromTime") or last) - MINUTE,
            holds_to=clock.to_instant(last) + MINUTE,
        )
