"""Guarantee 9, on the template. The emulator enforces neither conditions nor the workflow's role."""

from fnmatch import fnmatchcase

import pytest

from chatpurge.operations.api.routes import iam_patterns
from tests.stack.conftest import FUNCTIONS, KEY, OLD_KEY, listed
from tests.stack.test_discovery import LOOKING

HERE = "${AWS::Region}:${AWS::AccountId}"
HIDERS = {"expire", "offboard", "serve", "erase", "checkstore"}
CONTENT = ["content", "metadata", "name", "name_json", "settings", "title", "title_json"]
# Any other action counts as one that destroys or overwrites, so a new grant cannot go unnoticed.
HARMLESS = {
    *(f"dynamodb:{name}" for name in ("GetItem", "BatchGetItem", "Query", "Scan", "ConditionCheckItem")),
    *(f"dynamodb:{name}" for name in ("DescribeStream", "GetRecords", "GetShardIterator", "ListStreams")),
    *(f"s3:{name}" for name in ("GetObject", "GetObjectVersion", "ListBucket", "ListBucketVersions")),
    *(f"s3:{name}" for name in ("ListBucketMultipartUploads", "ListMultipartUploadParts")),
    *("kms:Decrypt", "kms:GenerateDataKey", "cloudwatch:PutMetricData"),
    *("kms:Sign", "kms:GetPublicKey"),
    *LOOKING,
    "lambda:GetAccountSettings",
    *("iam:GetRole", "iam:SimulatePrincipalPolicy"),
}


def chats_table(template):
    return template.settings.chats_table or "ChatsTable"


def holders(template, action, resource):
    """Who may do this, wildcards included."""
    return {
        holder
        for holder, statements in template.statements().items()
        for statement in statements
        if any(fnmatchcase(action, allowed) for allowed in listed(statement["Action"]))
        and any(name == "*" or resource in name for name in listed(statement["Resource"]))
    }


def routes(template, holder):
    resources = listed(template.statement(holder, "execute-api:Invoke")["Resource"])
    return {resource.partition("/$default/")[2] for resource in resources}


def changers(template, resource):
    """Who may do what to a resource, beyond reading it."""
    granted = {action for holder in template.statements() for action in template.actions(holder)}
    return {action: who for action in granted - HARMLESS if (who := holders(template, action, resource))}


def test_guarantee_9_only_the_eraser_may_delete_rows_of_content(either):
    assert changers(either, chats_table(either)) == {
        "dynamodb:DeleteItem": {"erase"},
        "dynamodb:BatchWriteItem": {"erase"},
        "dynamodb:PutItem": {"app"},
        "dynamodb:UpdateItem": {"app", "register", *HIDERS},
    }


def test_guarantee_9_only_the_eraser_may_delete_objects(either):
    # The bucket is versioned, so a put destroys nothing.
    assert changers(either, "FilesBucket") == {
        "s3:DeleteObject": {"erase"},
        "s3:DeleteObjectVersion": {"erase"},
        "s3:AbortMultipartUpload": {"erase", "scratch"},
        "s3:PutObject": {"app", "scratch"},
    }


@pytest.mark.parametrize("holder", sorted(HIDERS - {"erase"}))
def test_guarantee_9_hiding_cannot_overwrite_or_remove_content(either, holder):
    statement = either.statement(holder, "dynamodb:UpdateItem", chats_table(either))
    assert statement["Action"] == "dynamodb:UpdateItem"
    assert statement["Condition"] == {
        "ForAllValues:StringNotEquals": {"dynamodb:Attributes": CONTENT},
        "StringEqualsIfExists": {"dynamodb:ReturnValues": "NONE"},
    }


def test_the_protected_attributes_are_those_with_content_and_hiding_names_none(world):
    account = world.account()
    folder = account.create_folder("secret\ud800", settings={"prompt": "secret"})
    chat = account.create_chat(user="u1", title="secret\ud800", folder_id=folder.id)
    chat.append("user", "secret", metadata="secret")
    file = chat.attach("secret", b"secret")
    rows = world.rows().values()
    assert sorted({name for row in rows for name, value in row.items() if "secret" in str(value)}) == CONTENT

    named = set()

    def note(params):
        for update in [item.get("Update", {}) for item in params.get("TransactItems", ())] or [params]:
            if update.get("TableName") == "chats" and "UpdateExpression" in update:
                named.update(update["ExpressionAttributeNames"].values())

    with world.hook("*", note):
        file.delete()
        chat.delete()
        folder.delete()
        world.settle()
    assert "hidden_at" in named
    assert not named & set(CONTENT)


def test_the_watch_for_late_uploads_may_only_list_objects_and_reopen_purges(either):
    assert either.actions("noticeupload", "FilesBucket") == {"s3:ListBucketVersions"}
    assert either.actions("noticeupload", chats_table(either)) == set()
    assert either.statement("noticeupload", "dynamodb:PutItem", "LedgerTable")["Condition"] == {
        "ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["ACCOUNT#*", "PURGE#*"]}
    }
    assert holders(either, "sqs:ReceiveMessage", "NewObjects") == {"noticeupload"}


def test_the_scheduled_check_runs_under_any_settings(default, customised):
    assert default.one("Scheduler::Schedule", "WorkflowCheck")["ScheduleExpression"] == "rate(5 minutes)"
    assert customised.one("Scheduler::Schedule", "WorkflowCheck")["ScheduleExpression"] == "rate(5 minutes)"
    alarms = customised.of_type("CloudWatch::Alarm").values()
    assert {"CheckFound", "CheckRuns"} <= {alarm.get("MetricName") for alarm in alarms}


def test_who_may_change_the_ledger(either):
    assert changers(either, "LedgerTable") == {
        "dynamodb:PutItem": {"noticeupload", "app", "register", "announce", "discover", "dispatch", *HIDERS},
        "dynamodb:UpdateItem": {"app", "register", "discover", "dispatch", *HIDERS},
        "dynamodb:DeleteItem": {"dispatch", *HIDERS},
        "dynamodb:BatchWriteItem": HIDERS,
    }
    (keeping,) = (one for one in either.statements()["announce"] if "LedgerTable" in str(one["Resource"]))
    assert keeping["Condition"] == {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["HISTORY*"]}}


def test_no_resource_policy_opens_a_store_and_nobody_may_change_a_key(customised):
    statements = customised.one("S3::BucketPolicy")["PolicyDocument"]["Statement"]
    assert {statement["Effect"] for statement in statements} == {"Deny"}
    assert not any("ResourcePolicy" in table for table in customised.of_type("DynamoDB::Table").values())
    assert changers(customised, ":key/") == {}


def test_the_deploys_check_may_only_read_the_stack_and_the_erasers_code(either):
    assert either.actions("checkkeys") == {
        "logs:CreateLogStream",
        "logs:PutLogEvents",
        "cloudformation:DescribeStacks",
        "cloudformation:ListStackResources",
        "lambda:GetFunction",
        "lambda:GetAccountSettings",
    }
    assert either.statement("checkkeys", "lambda:GetFunction")["Resource"].endswith(
        f":function:{either.settings.stack_name}-erase"
    )


def test_guarantee_9_the_eraser_reads_no_object(either):
    assert either.actions("erase", "FilesBucket") == {
        "s3:ListBucketVersions",
        "s3:ListBucketMultipartUploads",
        "s3:AbortMultipartUpload",
        "s3:DeleteObject",
        "s3:DeleteObjectVersion",
    }
    assert holders(either, "s3:GetObject", "FilesBucket") == {"app", "scratch", "export"}


@pytest.mark.parametrize("holder", ["operator", "auditor", "support", "legal"])
def test_guarantee_9_staff_may_only_call_the_api(either, holder):
    assert either.actions(holder) == {"ssm:GetParameter", "execute-api:Invoke"}
    assert routes(either, holder) == ({"*"} if holder == "operator" else set(iam_patterns(holder)))


def test_guarantee_9_the_app_cannot_write_holds(either):
    (statement,) = (found for found in either.statements()["app"] if "LedgerTable" in str(found["Resource"]))
    assert statement["Resource"] == "${LedgerTable.Arn}"
    assert statement["Condition"] == {
        "ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["ACCOUNT#*", "PURGE#*", "COPY#*"]}
    }
    assert not {"dynamodb:Scan", "dynamodb:DeleteItem", "dynamodb:BatchWriteItem"} & set(statement["Action"])
    assert routes(either, "app") == {
        "GET/v1/retention",
        "PUT/v1/retention",
        "POST/v1/admin-links",
        "POST/v1/admin-links/revoke",
        "POST/v1/deletions",
        "GET/v1/receipts",
        *("PUT/v1/chats", "GET/v1/chats", "POST/v1/copies", "POST/v1/imports"),
    }


def test_audit_records_may_only_be_put(either):
    assert changers(either, "AuditTable") == {
        "dynamodb:PutItem": {"app", "register", "noticeupload", *HIDERS}
    }


def test_no_policy_has_a_wildcard_action_or_comes_from_outside(either):
    assert [
        action for holder in either.statements() for action in either.actions(holder) if "*" in action
    ] == []
    for role in either.of_type("IAM::Role").values():
        assert not {"ManagedPolicyArns", "Policies"} & role.keys()


def test_each_function_has_a_role_of_its_own(default):
    assert len({default.function(verb)["Role"] for verb in FUNCTIONS}) == len(FUNCTIONS)


def test_the_workflow_may_only_invoke_the_eraser(either):
    assert either.actions("workflowmachine") == either.actions("workflowmachine", "FunctionsErase")
    assert either.actions("workflowmachine") == {"lambda:InvokeFunction"}


def test_every_route_but_the_pages_needs_a_signature(either):
    found = either.of_type("ApiGatewayV2::Route").items()
    assert {route["AuthorizationType"] for id, route in found if not id.startswith("Web")} == {"AWS_IAM"}


def test_guarantee_9_the_pages_reach_no_store_and_only_the_api_reaches_sessions(customised):
    assert customised.actions("render") == {"logs:CreateLogStream", "logs:PutLogEvents", "execute-api:Invoke"}
    assert routes(customised, "render") == {"POST/pages/v1/calls"}
    assert {one for one in customised.statements() if customised.actions(one, "WebSessions")} == {"serve"}


def test_the_pages_exist_only_if_asked_for_and_are_throttled_and_log_no_query(default, customised):
    assert [id for id in default.resources if id.startswith(("Web", "FunctionsRender"))] == []
    stage = customised.one("ApiGatewayV2::Stage", "Web")
    assert stage["DefaultRouteSettings"] == {"ThrottlingRateLimit": 25, "ThrottlingBurstLimit": 50}
    assert "query" not in stage["AccessLogSettings"]["Format"].lower()


def test_the_scratch_role_reaches_only_scratch_files(default):
    pattern = "accounts/*/chats/*/scratch/*"
    assert default.statement("scratch", "s3:PutObject")["Resource"] == f"${{FilesBucket.Arn}}/{pattern}"
    assert default.statement("scratch", "s3:ListBucket")["Condition"] == {
        "StringLike": {"s3:prefix": pattern}
    }
    assert len(default.statements()["scratch"]) == 2


def test_app_roles_narrow_who_may_assume_the_scratch_role(customised):
    (trust,) = customised.one("IAM::Role", "PoliciesScratch")["AssumeRolePolicyDocument"]["Statement"]
    assert trust["Condition"] == {
        "ArnEquals": {"aws:PrincipalArn": ["arn:aws:iam::111122223333:role/chat-backend"]}
    }


def test_a_backend_with_session_tags_or_a_source_identity_may_assume_the_scratch_role(either):
    needed = {"sts:AssumeRole", "sts:SetSourceIdentity", "sts:TagSession"}
    (trust,) = either.one("IAM::Role", "PoliciesScratch")["AssumeRolePolicyDocument"]["Statement"]
    assert set(listed(trust["Action"])) == either.actions("app", "PoliciesScratchRole") == needed


def test_only_the_eraser_reaches_the_connections(customised):
    for action, resource in {
        "secretsmanager:GetSecretValue": f":secretsmanager:{HERE}:secret:openai-key-??????",
        "bedrock:DeleteInvoke": ":bedrock:ap-northeast-1:${AWS::AccountId}:project/default",
        "s3vectors:DeleteVectors": f":s3vectors:{HERE}:bucket/embeddings/index/chats",
        "s3vectors:GetVectors": f":s3vectors:{HERE}:bucket/embeddings/index/chats",
        "lambda:InvokeFunction": f":lambda:{HERE}:function:erase-embeddings",
    }.items():
        assert holders(customised, action, resource) == {"erase"}


def test_only_the_eraser_reaches_an_index_or_a_memory(customised):
    domain = "arn:${AWS::Partition}:es:eu-west-1:${AWS::AccountId}:domain/chat-search"
    index = f"{domain}/messages"
    posts = customised.statement("erase", "es:ESHttpPost")["Resource"]
    assert sorted(posts) == [
        f"{domain}/_cold/indices/_search",
        *(f"{index}/{one}" for one in ("_count", "_delete_by_query", "_refresh", "_search")),
    ]
    assert customised.statement("erase", "es:ESHttpGet")["Resource"] == f"{index}/_mapping"
    reads = ("GetMemory", "ListActors", "ListSessions", "ListEvents", "ListMemoryRecords")
    assert customised.actions("erase", f":bedrock-agentcore:{HERE}:memory/chats-0123456789") == {
        f"bedrock-agentcore:{one}" for one in (*reads, "DeleteEvent", "BatchDeleteMemoryRecords")
    }
    for resource in (":domain/", ":memory/"):
        assert {one for one in customised.statements() if customised.actions(one, resource)} == {"erase"}
    assert holders(customised, "lambda:InvokeFunction", "FunctionsErase") == {"workflowmachine", "serve"}


def test_the_customer_key_does_not_open_objects_to_the_pipeline(customised):
    for verb in FUNCTIONS:
        assert customised.actions(verb, KEY) == {"kms:Decrypt"}
        assert customised.statement(verb, "kms:Decrypt", KEY)["Condition"] == {
            "StringEquals": {"kms:ViaService": "dynamodb.${AWS::Region}.amazonaws.com"}
        }
    assert holders(customised, "kms:GenerateDataKey", KEY) == {"app", "scratch"}


def test_files_under_another_key_stay_open_to_all_who_read_files(customised):
    for action in ("kms:Decrypt", "kms:GenerateDataKey"):
        assert holders(customised, action, OLD_KEY) == holders(customised, action, KEY)


def test_outside_senders_may_put_only_offboarding_events(default, customised):
    assert default.of_type("Events::EventBusPolicy") == {}
    statement = customised.one("Events::EventBusPolicy")["Statement"]
    assert statement["Principal"] == {"AWS": "arn:${AWS::Partition}:iam::444455556666:root"}
    assert statement["Action"] == "events:PutEvents"
    assert statement["Condition"] == {
        "ForAllValues:StringEquals": {
            "events:detail-type": ["Account Offboarded", "User Offboarded"],
            "events:source": ["billing"],
        },
        "Null": {"events:detail-type": "false", "events:source": "false"},
    }


def test_the_old_table_may_only_be_counted_after_repointing(customised):
    assert {one for one, granted in customised.statements().items() if "ChatsTable" in str(granted)} == {
        "dispatch"
    }
    assert customised.actions("dispatch", "ChatsTable") == {"dynamodb:Scan"}
    assert customised.statement("dispatch", "dynamodb:Scan", "ChatsTable")["Condition"] == {
        "StringEquals": {"dynamodb:Select": "COUNT"}
    }


def test_the_sweep_may_invoke_itself_only_where_it_has_workers(either):
    invoked = [
        statement["Resource"]
        for statement in either.statements()["expire"]
        if "lambda:InvokeFunction" in listed(statement["Action"])
    ]
    itself = f":function:{either.settings.stack_name}-expire"
    assert [arn.endswith(itself) for arn in invoked] == [True] * (either.settings.lanes > 4)
