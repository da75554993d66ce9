"""What the emulator drops from a template, and so no end-to-end test can see."""

import pytest

from tests.stack.conftest import KEY

STORES = {
    "ChatsTable": "AWS::DynamoDB::Table",
    "LedgerTable": "AWS::DynamoDB::Table",
    "AuditTable": "AWS::DynamoDB::Table",
    "FilesBucket": "AWS::S3::Bucket",
}
TABLES = ["ChatsTable", "LedgerTable", "AuditTable"]


def properties(template, store):
    return template.resources[store]["Properties"]


def test_the_logical_ids_of_storage_never_change(either):
    stores = {id: found["Type"] for id, found in either.resources.items() if found["Type"] in STORES.values()}
    # Replacing the table of sessions would only sign people out.
    assert {id: kind for id, kind in stores.items() if not id.startswith("WebSessions")} == STORES


@pytest.mark.parametrize("store", STORES)
def test_storage_outlives_the_stack_unless_it_is_disposable(default, customised, store):
    for policy in ("DeletionPolicy", "UpdateReplacePolicy"):
        assert default.resources[store][policy] == "Retain"
        assert customised.resources[store][policy] == "Delete"


@pytest.mark.parametrize("table", TABLES)
def test_tables_are_protected_from_deletion_unless_disposable(default, customised, table):
    assert properties(default, table)["DeletionProtectionEnabled"] is True
    assert properties(customised, table)["DeletionProtectionEnabled"] is False


def test_ttl_removes_bookkeeping_and_never_chats(either):
    ttl = {"AttributeName": "expires_at", "Enabled": True}
    found = {table: properties(either, table).get("TimeToLiveSpecification") for table in TABLES}
    assert found == {"ChatsTable": None, "LedgerTable": ttl, "AuditTable": ttl}


def test_no_stream_carries_content(either):
    found = {table: properties(either, table).get("StreamSpecification") for table in TABLES}
    assert found == {"ChatsTable": None, "LedgerTable": None, "AuditTable": {"StreamViewType": "NEW_IMAGE"}}


def test_indexes_copy_no_content(default):
    found = {
        (table, index["IndexName"]): (
            [key["AttributeName"] for key in index["KeySchema"]],
            index["Projection"],
        )
        for table in TABLES
        for index in properties(default, table).get("GlobalSecondaryIndexes", [])
    }
    keys_only = {"ProjectionType": "KEYS_ONLY"}
    assert found == {
        ("ChatsTable", "by_age"): (["age_key", "created_at"], keys_only),
        ("ChatsTable", "by_user"): (["user_key", "created_at"], keys_only),
        ("ChatsTable", "by_activity"): (["user_key", "active_at"], keys_only),
        ("ChatsTable", "by_file"): (["file_key", "created_at"], keys_only),
        ("ChatsTable", "by_origin"): (["origin_key", "created_at"], keys_only),
        ("LedgerTable", "due"): (
            ["lane", "due_at"],
            {"ProjectionType": "INCLUDE", "NonKeyAttributes": ["waiting_on"]},
        ),
        ("LedgerTable", "by_user"): (["user", "hidden_at"], keys_only),
        ("LedgerTable", "waiting"): (["waiting_on", "owed_at"], keys_only),
    }


def test_chats_are_backed_up_for_exactly_as_long_as_receipts_say(default, customised):
    def backups(template, table):
        return properties(template, table)["PointInTimeRecoverySpecification"]

    assert backups(default, "ChatsTable") == {"PointInTimeRecoveryEnabled": True, "RecoveryPeriodInDays": 7}
    assert backups(customised, "ChatsTable") == {"PointInTimeRecoveryEnabled": False}
    assert backups(customised, "LedgerTable")["PointInTimeRecoveryEnabled"] is True
    assert backups(default, "AuditTable") == {"PointInTimeRecoveryEnabled": False}


def test_guarantee_5_no_lifecycle_rule_can_destroy_what_a_hold_keeps(either):
    bucket = properties(either, "FilesBucket")
    assert bucket["VersioningConfiguration"] == {"Status": "Enabled"}
    assert "LifecycleConfiguration" not in bucket


def test_a_customer_key_encrypts_every_store(customised):
    for table in TABLES:
        assert properties(customised, table)["SSESpecification"]["KMSMasterKeyId"] == KEY
    (rule,) = properties(customised, "FilesBucket")["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    assert rule["ServerSideEncryptionByDefault"] == {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": KEY}


def test_the_api_logs_where_no_resource_policy_has_to_grow_and_keeps_its_earlier_log(default):
    destination = default.one("ApiGatewayV2::Stage")["AccessLogSettings"]["DestinationArn"]
    group = properties(default, destination.strip("${}").removesuffix(".Arn"))
    assert group["LogGroupName"] == "/aws/vendedlogs/chatpurge-api"
    assert "LogGroupName" not in default.one("Logs::LogGroup", "ApiAccessLog")


def test_browsers_reach_the_bucket_only_from_the_named_origins(default, customised):
    assert "CorsConfiguration" not in properties(default, "FilesBucket")
    (rule,) = properties(customised, "FilesBucket")["CorsConfiguration"]["CorsRules"]
    assert (rule["AllowedOrigins"], rule["AllowedMethods"]) == (["https://chat.example.com"], ["GET", "POST"])


def test_every_log_has_a_bounded_life(default, customised):
    for template, days in ((default, 30), (customised, 7)):
        groups = template.of_type("Logs::LogGroup")
        assert {group["RetentionInDays"] for group in groups.values()} == {days}
        for function in template.of_type("Lambda::Function").values():
            assert function["LoggingConfig"]["LogGroup"].strip("${}") in {
                *groups,
                *(group.get("LogGroupName") for group in groups.values()),
            }


def test_two_deployments_share_no_physical_name(default, customised):
    def names(template):
        fields = (
            "Name",
            "FunctionName",
            "LogGroupName",
            "AlarmName",
            "DashboardName",
            "TableName",
            "BucketName",
        )
        fields += ("QueueName", "TopicName", "RoleName", "ManagedPolicyName", "StateMachineName")
        values = (found["Properties"].get(field) for found in template.resources.values() for field in fields)
        return {value for value in values if value and not value.startswith("${")}

    assert {"chatpurge", "/chatpurge/chatpurge/config", "chatpurge-erase"} <= names(default)
    assert names(default) & names(customised) == set()
