"""An AWS account as discovery sees it. Each request and each answer is checked against botocore's model."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from types import SimpleNamespace

import botocore.session
from botocore import xform_name
from botocore.validate import ParamValidator

from tests.memory.common import aws_error

HERE = "us-east-1"
PAGE = 2


@cache
def _operations(service):
    model = botocore.session.get_session().get_service_model(service)
    return {xform_name(name): model.operation_model(name) for name in model.operation_names}


def _validate(value, shape):
    if (report := ParamValidator().validate(value, shape)).has_errors():
        # Discovery would take any `Exception` for a failure of AWS.
        raise SystemExit(report.generate_report())


def table_arn(name):
    return f"arn:aws:dynamodb:{HERE}:123456789012:table/{name}"


def _page(items, key, token, position):
    start = int((position or "0").rpartition("/")[2])
    more = {token: f"{table_arn('next-page')}/{start + PAGE}"} if start + PAGE < len(items) else {}
    return {key: items[start : start + PAGE], **more}


class AwsAccount:
    def __init__(self):
        # Each by table, bucket, Region or ARN, in the service's own shape.
        self.tables, self.recovery, self.kinesis = defaultdict(dict), {}, {}
        self.replication, self.locks, self.lifecycles, self.versioned = {}, {}, {}, set()
        self.logging, self.log_groups = {}, {}
        self.backups, self.exports, self.recovery_points = {}, {}, {}
        # Error codes, by operation.
        self.failing = {}
        self.calls = Counter()
        self.intercept = lambda operation, params, send: send(params)
        self.alarms = []
        self._made = 0

    # What a test sets up

    def _arn(self, table, kind):
        self._made += 1
        return f"{table_arn(table)}/{kind}/{self._made:014d}-abcd"

    def back_up(self, table="chats", **more):
        arn = self._arn(table, "backup")
        self.backups[arn] = {
            **{"TableName": table, "BackupArn": arn, "BackupName": "SECRET", "BackupType": "USER"},
            **{"BackupCreationDateTime": datetime.now(UTC), "BackupStatus": "AVAILABLE", **more},
        }
        return arn

    def export(self, table="chats", **more):
        arn = self._arn(table, "export")
        named = {"ExportArn": arn, "TableArn": table_arn(table), "S3Bucket": "lake"}
        self.exports[arn] = named | {"ExportTime": datetime.now(UTC)} | more
        return arn

    def recovery_point(self, resource, days=None, kind="recovery-point"):
        self._made += 1
        arn, now = f"arn:aws:backup:{HERE}:123456789012:{kind}:point-{self._made}", datetime.now(UTC)
        point = {"RecoveryPointArn": arn, "BackupVaultName": "vault", "ResourceArn": resource}
        self.recovery_points[arn] = point | {"CreationDate": now, "CompletionDate": now}
        self.keep(arn, days)
        return arn

    def keep(self, arn, days):
        point = self.recovery_points[arn]
        point["Lifecycle"] = {"DeleteAfterDays": days} if days else {}
        point["CalculatedLifecycle"] = {"DeleteAt": point["CreationDate"] + timedelta(days)} if days else {}

    def stream(self, view, table="chats"):
        """A view of None turns it off."""
        label = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3]
        self.tables[table]["StreamSpecification"] = {"StreamEnabled": False}
        if view:
            self.tables[table] |= {
                "StreamSpecification": {"StreamEnabled": True, "StreamViewType": view},
                "LatestStreamLabel": label,
                "LatestStreamArn": f"{table_arn(table)}/stream/{label}",
            }

    def replicate(self, bucket="files", **rule):
        rule = {"Status": "Enabled", "Destination": {"Bucket": "arn:aws:s3:::mirror"}} | rule
        self.replication[bucket] = {"Role": "arn:aws:iam::123456789012:role/r", "Rules": [rule]}

    def log_calls(self, region=HERE, days=None):
        role = "arn:aws:iam::123456789012:role/r"
        self.logging[region] = {"cloudWatchConfig": {"logGroupName": "calls", "roleArn": role}}
        self.log_groups |= {"calls-other": 1, "calls": days}

    # What discovery calls

    def alarm(self, copies):
        if "alarm" in self.failing:
            raise aws_error(self.failing["alarm"])
        self.alarms.append(copies)

    def connect(self, service, region):
        def call(operation, **params):
            model = _operations(service)[operation]
            _validate(params, model.input_shape)
            self.calls[operation] += 1
            if operation in self.failing:
                raise aws_error(self.failing[operation])
            answer = self.intercept(
                operation, params, lambda one: getattr(self, f"_{operation}")(one, region)
            )
            _validate(answer, model.output_shape)
            return answer

        offered = {name: partial(call, name) for name in _operations(service) if hasattr(self, f"_{name}")}
        return SimpleNamespace(**offered, meta=SimpleNamespace(partition="aws"))

    def _describe_table(self, asked, _):
        return {"Table": {"TableArn": table_arn(asked["TableName"]), **self.tables[asked["TableName"]]}}

    def _describe_continuous_backups(self, asked, _):
        recovery = {"PointInTimeRecoveryStatus": "DISABLED"}
        if days := self.recovery.get(asked["TableName"]):
            recovery = {"PointInTimeRecoveryStatus": "ENABLED", "RecoveryPeriodInDays": days}
            recovery["EarliestRestorableDateTime"] = datetime.now(UTC) - timedelta(days)
        described = {"ContinuousBackupsStatus": "ENABLED", "PointInTimeRecoveryDescription": recovery}
        return {"ContinuousBackupsDescription": described}

    def _describe_kinesis_streaming_destination(self, asked, _):
        arn = f"arn:aws:kinesis:{HERE}:123456789012:stream/{asked['TableName']}"
        status = "ACTIVE" if asked["TableName"] in self.kinesis else "DISABLED"
        return {"KinesisDataStreamDestinations": [{"StreamArn": arn, "DestinationStatus": status}]}

    def _describe_stream_summary(self, asked, _):
        name = asked["StreamARN"].rpartition("/")[2]
        summary = {"StreamName": name, "StreamARN": asked["StreamARN"], "StreamStatus": "ACTIVE"}
        summary |= {"StreamCreationTimestamp": 0, "EnhancedMonitoring": [], "OpenShardCount": 1}
        return {"StreamDescriptionSummary": summary | {"RetentionPeriodHours": self.kinesis[name]}}

    def _list_backups(self, asked, _):
        own = [one for one in self.backups.values() if one["TableName"] == asked["TableName"]]
        own = [one for one in own if asked.get("BackupType", "USER") in ("ALL", one["BackupType"])]
        return _page(own, "BackupSummaries", "LastEvaluatedBackupArn", asked.get("ExclusiveStartBackupArn"))

    def _list_exports(self, asked, _):
        own = [
            {"ExportArn": arn} for arn, one in self.exports.items() if one["TableArn"] == asked["TableArn"]
        ]
        return _page(own, "ExportSummaries", "NextToken", asked.get("NextToken"))

    def _describe_export(self, asked, _):
        return {"ExportDescription": self.exports[asked["ExportArn"]]}

    def _list_recovery_points_by_resource(self, asked, _):
        """As for any table or bucket, it names no vault."""
        own = [
            {name: one[name] for name in ("RecoveryPointArn", "CreationDate")}
            for one in self.recovery_points.values()
            if one["ResourceArn"] == asked["ResourceArn"]
        ]
        return _page(own, "RecoveryPoints", "NextToken", asked.get("NextToken"))

    def _list_backup_vaults(self, asked, _):
        vaults = [{"BackupVaultName": name} for name in ("empty", "vault")]
        return _page(vaults, "BackupVaultList", "NextToken", asked.get("NextToken"))

    def _list_recovery_points_by_backup_vault(self, asked, _):
        own = [
            {"RecoveryPointArn": arn}
            for arn, one in self.recovery_points.items()
            if (one["BackupVaultName"], one["ResourceArn"])
            == (asked["BackupVaultName"], asked["ByResourceArn"])
        ]
        return _page(own, "RecoveryPoints", "NextToken", asked.get("NextToken"))

    def _describe_recovery_point(self, asked, _):
        assert asked["BackupVaultName"] == "vault"
        return self._or(self.recovery_points, asked["RecoveryPointArn"], "ResourceNotFoundException")

    @staticmethod
    def _or(known, name, code):
        if name not in known:
            raise aws_error(code)
        return known[name]

    def _get_bucket_replication(self, asked, _):
        rules = self._or(self.replication, asked["Bucket"], "ReplicationConfigurationNotFoundError")
        return {"ReplicationConfiguration": rules}

    def _get_object_lock_configuration(self, asked, _):
        lock = self._or(self.locks, asked["Bucket"], "ObjectLockConfigurationNotFoundError")
        return {"ObjectLockConfiguration": {"ObjectLockEnabled": "Enabled", **lock}}

    def _get_bucket_lifecycle_configuration(self, asked, _):
        return {"Rules": self._or(self.lifecycles, asked["Bucket"], "NoSuchLifecycleConfiguration")}

    def _get_bucket_versioning(self, asked, _):
        return {"Status": "Suspended"} if asked["Bucket"] in self.versioned else {}

    def _get_model_invocation_logging_configuration(self, _, region):
        return {"loggingConfig": self.logging[region]} if region in self.logging else {}

    def _get_account_data_retention(self, *_):
        return {"mode": "none"}

    def _describe_log_groups(self, asked, _):
        own = [
            {"logGroupName": name, **({"retentionInDays": days} if days else {})}
            for name, days in self.log_groups.items()
            if name.startswith(asked["logGroupNamePrefix"])
        ]
        return _page(own, "logGroups", "nextToken", asked.get("nextToken"))
