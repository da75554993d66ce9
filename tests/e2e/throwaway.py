"""A copy of the stack under a name of its own, in whatever AWS account the given variables lead to."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
from botocore.exceptions import ClientError

from chatpurge.aws.parallel import chunks
from chatpurge.deployment.settings import Settings
from chatpurge.local import applied, isolated, tools
from chatpurge.local.processes import ProcessGroup

# The test suite drops every AWS_* variable on start, so the copy reaches it in this one.
HANDOVER = "CHATPURGE_THROWAWAY"
# Far longer than a function needs to start, find its stores gone and fail, also on a busy machine.
QUIET_SECONDS = 30


@dataclass
class Throwaway:
    name: str
    aws_variables: dict

    @classmethod
    def from_json(cls, text):
        return cls(**json.loads(text))

    def to_json(self):
        return json.dumps(asdict(self))

    @property
    def stack_name(self):
        return Settings(name=self.name).stack_name

    @property
    def variables(self):
        return self.aws_variables | {"CHATPURGE_NAME": self.name}

    @property
    def outputs(self):
        return {one["OutputKey"]: one["OutputValue"] for one in self._describe()["Outputs"]}

    def client(self, service):
        with applied(self.variables):
            return boto3.Session().client(service)

    def up(self, settings):
        context = {**settings, "name": self.name, "disposable": True, "backup_days": 0}
        options = ("--app", tools.app_command(), "--require-approval", "never", "--method", "direct")
        with TemporaryDirectory(prefix="chatpurge-", ignore_cleanup_errors=True) as directory:
            Path(directory, "cdk.json").write_text(json.dumps({"context": context}))
            own = {"CDK_VALIDATION": "false", "TMPDIR": directory, **tools.QUIET_CDK}
            command, environment = [*tools.cdk_command(), "deploy", *options], isolated(self.variables | own)
            with ProcessGroup(
                "cdk deploy", command, environment=environment, directory=Path(directory)
            ) as cdk:
                cdk.finish()

    def remove(self):
        """The stack and all that tests made beside it. It may be repeated, and works on half a stack."""
        self._remove_test_resources()
        if self._settled() is not None:
            self._unblock_deletion()
            self.client("cloudformation").delete_stack(StackName=self.stack_name)
            if (stack := self._settled()) is not None:
                raise RuntimeError(f"stack {self.stack_name} is {stack['StackStatus']}")
        remove_log_groups(self.client("logs"), f"/aws/lambda/{self.stack_name}-")

    def _remove_test_resources(self):
        prefix = f"{self.stack_name}-test-"
        iam, sqs, dynamodb = self.client("iam"), self.client("sqs"), self.client("dynamodb")
        for role in _listed(iam, "list_roles", "Roles[].RoleName"):
            if role.startswith(prefix):
                for arn in _listed(
                    iam, "list_attached_role_policies", "AttachedPolicies[].PolicyArn", RoleName=role
                ):
                    iam.detach_role_policy(RoleName=role, PolicyArn=arn)
                iam.delete_role(RoleName=role)
        for url in _listed(sqs, "list_queues", "QueueUrls[]", QueueNamePrefix=prefix):
            # A queue that was just deleted stays listed for a minute.
            with suppress(sqs.exceptions.QueueDoesNotExist):
                sqs.delete_queue(QueueUrl=url)
        for table in _listed(dynamodb, "list_tables", "TableNames[]"):
            if table.startswith(prefix):
                while dynamodb.describe_table(TableName=table)["Table"]["TableStatus"] == "CREATING":
                    time.sleep(2)
                dynamodb.delete_table(TableName=table)

    def _unblock_deletion(self):
        cloudformation, events = self.client("cloudformation"), self.client("events")
        for one in _listed(
            cloudformation, "list_stack_resources", "StackResourceSummaries[]", StackName=self.stack_name
        ):
            if one["ResourceStatus"] in ("CREATE_FAILED", "DELETE_COMPLETE"):
                continue
            kind, name = one["ResourceType"], one["PhysicalResourceId"]
            if kind == "AWS::S3::Bucket":
                self._empty(name)
            elif kind == "AWS::DynamoDB::Table":
                # Deleting a table that has backups on leaves one behind for 35 days.
                self.client("dynamodb").update_continuous_backups(
                    TableName=name, PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": False}
                )
            elif kind == "AWS::Events::EventBus":
                ours = {"NamePrefix": f"{self.stack_name}-test-", "EventBusName": name}
                for rule in _listed(events, "list_rules", "Rules[].Name", **ours):
                    events.remove_targets(Rule=rule, EventBusName=name, Ids=["inbox"])
                    events.delete_rule(Name=rule, EventBusName=name)

    def _empty(self, bucket):
        s3 = self.client("s3")
        for upload in _listed(
            s3, "list_multipart_uploads", "Uploads[].{Key: Key, UploadId: UploadId}", Bucket=bucket
        ):
            s3.abort_multipart_upload(Bucket=bucket, **upload)
        versions = "[Versions, DeleteMarkers][].{Key: Key, VersionId: VersionId}"
        for batch in chunks(_listed(s3, "list_object_versions", versions, Bucket=bucket), 1000):
            s3.delete_objects(Bucket=bucket, Delete={"Objects": batch})

    def _describe(self):
        try:
            (stack,) = self.client("cloudformation").describe_stacks(StackName=self.stack_name)["Stacks"]
        except ClientError as error:
            if "does not exist" in str(error):
                return None
            raise
        return None if stack["StackStatus"] == "DELETE_COMPLETE" else stack

    def _settled(self):
        while (stack := self._describe()) is not None and stack["StackStatus"].endswith("IN_PROGRESS"):
            time.sleep(2)
        return stack


def remove_log_groups(logs, prefix, sleep=time.sleep):
    """Until none comes back: a function outlives its stack, and makes its log group again when it ends."""
    while True:
        sleep(QUIET_SECONDS)
        names = _listed(logs, "describe_log_groups", "logGroups[].logGroupName", logGroupNamePrefix=prefix)
        if not names:
            return
        for name in names:
            logs.delete_log_group(logGroupName=name)


def _listed(client, operation, expression, **arguments):
    found = client.get_paginator(operation).paginate(**arguments).search(expression)
    return [one for one in found if one is not None]
