"""A deploy drops nothing by leaving a setting out."""

import json
from typing import get_args

import boto3
import pytest
from botocore.stub import Stubber

from chatpurge.aws.clients import Clients
from chatpurge.catalogue.catalogue_terms import Override
from chatpurge.connectors.connections import Connection
from chatpurge.deployment.deploy_check import concurrency, rules, verdict
from chatpurge.deployment.settings import Settings
from chatpurge.sources.mapped.attachment import Attachment
from tests.stack.conftest import EVERYTHING, KEY, OLD_KEY

SEARCH = {"provider": "opensearch", "base_url": "https://search.example.com", "index": "messages"}
SEARCH |= {"account_field": "tenant", "chat_field": "chat"}
USERS = {"user_field": "user", "created_field": "at"}
APP = {"preset": "genu", "table": "their-table", "bucket": "their-files", "account": "acme"}
TERMS = {"source": "Contract 12", "checked": "2026-12-01"}
MODELS = [{"provider": "openai"}]


def search(**more):
    return {"connections": {"search": SEARCH | more}}


def app(**more):
    return {"sources": {"app": APP | more}}


def deploy(before, after):
    """What the check has against going from the first settings to the second."""
    deployed, wanted = Settings.from_context(before).model_dump(mode="json"), Settings.from_context(after)
    return verdict.objection(deployed, wanted, set(rules.places_named(wanted.given)))


def test_a_deploy_leaves_the_vpc_only_if_it_says_so():
    inside = {"network": {"subnet_ids": ["subnet-0a1b2c3d"], "security_group_ids": ["sg-0a1b2c3d"]}}
    assert "This deploy leaves out network" in deploy(inside, {})
    assert (deploy(inside, inside), deploy(inside, {"network": "null"})) == (None, None)


def test_every_setting_and_every_field_of_an_entry_has_a_rule():
    kinds = get_args(get_args(Connection)[0])
    assert sorted([*rules.SETTINGS, *rules.ENTRIES]) == sorted(Settings.model_fields)
    fields = {
        "connections": {field for kind in kinds for field in kind.model_fields},
        "sources": set(Attachment.model_fields),
        "catalogue": set(Override.model_fields),
    }
    assert [
        (setting, one) for setting, known in rules.ENTRIES.items() for one in fields[setting] - set(known)
    ] == []


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("default_retention_days", 60),
        ("retention_choices", [28, 365]),
        ("retention_choices", [28, 60]),
        ("cooldown_seconds", 3600),
        ("second_pass_seconds", 7200),
        ("grace_seconds", 30 * 86400),
        ("audit_days", 90),
        ("receipt_days", 3650),
        ("backup_days", 35),
        ("log_days", 90),
        ("signing_key_number", 2),
        ("chats_table", "restored"),
        ("app_roles", ["arn:aws:iam::111122223333:role/backend"]),
        ("offboarding_sources", ["billing"]),
        ("assume_models", MODELS),
    ],
)
def test_a_setting_that_protects_something_is_changed_only_by_naming_it(setting, value):
    default = Settings().model_dump(mode="json")[setting]
    refusal = deploy({setting: value}, {})
    assert f"leaves out {setting}, so" in refusal
    assert f"would become {json.dumps(default)}." in refusal
    assert deploy({setting: value}, {setting: value}) is None
    assert deploy({setting: value}, {setting: default}) is None


def test_a_setting_whose_default_is_as_safe_may_be_left_out():
    shorter = {"default_retention_days": 14, "backup_days": 0, "log_days": 7, "upload_seconds": 3600}
    others = {"lanes": 64, "web": True, "disposable": True, "cors_origins": ["https://chat.example.com"]}
    assert deploy(shorter | others | search(), search()) is None
    assert deploy(app(scan_hours=1), app()) is None


@pytest.mark.parametrize(
    ("before", "silent", "place", "on_purpose"),
    [
        (search(), {}, "connections.search", {"connections": {"search": None}}),
        (search(), {"connections": {}}, "connections.search", {"connections": {"search": None}}),
        (search(mode="observe"), search(), "connections.search.mode", search(mode="enforce")),
        (search(account="acme"), search(), "connections.search.account", search(account=None)),
        (search(snapshot_days=90), search(), "connections.search.snapshot_days", search(snapshot_days=14)),
        (
            search(**USERS),
            search(),
            "connections.search.user_field, connections.search.created_field",
            search(**dict.fromkeys(USERS)),
        ),
        (app(), {}, "sources.app", {"sources": {"app": None}}),
        (app(mode="enforce"), app(), "sources.app.mode", app(mode="observe")),
        (app(prefix="chats"), app(), "sources.app.prefix", app(prefix=None)),
        (app(assume_models=MODELS), app(), "sources.app.assume_models", app(assume_models=[])),
        ({"catalogue": {"openai": TERMS}}, {}, "catalogue.openai", {"catalogue": {"openai": None}}),
    ],
)
def test_an_entry_or_a_value_in_it_is_changed_only_by_naming_it(before, silent, place, on_purpose):
    assert f"leaves out {place}, so" in deploy(before, silent)
    assert deploy(before, before) is None
    assert deploy(before, on_purpose) is None


def test_a_name_may_pass_to_another_provider():
    assert deploy(search(**USERS), {"connections": {"search": {"provider": "vertex"}}}) is None


def test_no_key_may_go_even_if_the_deploy_names_the_setting():
    keyed = {"kms_key_arn": KEY, "other_kms_key_arns": [OLD_KEY]}
    assert f"encrypted with {KEY}, and" in deploy(keyed, keyed | {"kms_key_arn": None})
    assert f"encrypted with {OLD_KEY}, and" in deploy(keyed, keyed | {"other_kms_key_arns": []})
    assert deploy(keyed, {"other_kms_key_arns": [KEY, OLD_KEY]}) is None


def test_a_refusal_does_not_print_what_was_given_as_a_secret():
    for silent in ({}, search()):
        assert "sk-pasted" not in deploy(search(secret="sk-pasted"), silent)


def test_an_earlier_release_may_lack_settings_and_have_others():
    earlier = {"name": "chatpurge", "backup_days": 35, "check_days": 0, "since_removed": 1}
    assert "leaves out backup_days, so" in verdict.objection(earlier, Settings(), ())
    assert verdict.objection(earlier, Settings(), ["backup_days"]) is None


@pytest.fixture
def clients():
    return Clients(boto3.Session("dummy", "dummy", region_name="us-east-1"))


def test_a_rollback_is_let_through_whatever_its_properties(clients):
    event = {"RequestType": "Update", "StackId": "s", "ResourceProperties": {"Keys": [], "Blanks": "?"}}
    stack = {"StackName": "s", "CreationTime": 0, "StackStatus": "UPDATE_ROLLBACK_IN_PROGRESS"}
    with Stubber(clients["cloudformation"]) as cloudformation:
        cloudformation.add_response("describe_stacks", {"Stacks": [stack]})
        assert verdict.judge(clients, None, event, Settings.from_bundle).objection is None


def test_the_check_waits_for_its_own_rights_and_stops_the_deploy_if_they_never_come(clients, monkeypatch):
    monkeypatch.setattr(verdict.time, "sleep", (waits := []).append)
    with Stubber(clients["cloudformation"]) as cloudformation:
        for _ in range(6):
            cloudformation.add_client_error("describe_stacks", "AccessDenied")
        found = verdict.judge(clients, None, {"RequestType": "Update", "StackId": "s"}, Settings.from_bundle)
    assert found.objection.endswith("nothing was changed: AccessDenied")
    assert sum(waits) > 30


@pytest.mark.parametrize(
    ("allowed", "lanes", "start"), [(10, 4, "TOO LOW"), (1000, 256, "Enough"), (400, 256, "TOO LOW")]
)
def test_the_deploy_says_whether_lambda_may_run_enough_functions(clients, allowed, lanes, start):
    with Stubber(clients["lambda"]) as functions:
        limits = {"ConcurrentExecutions": 1000, "UnreservedConcurrentExecutions": allowed}
        functions.add_response("get_account_settings", {"AccountLimit": limits})
        line = concurrency.report(clients, Settings(lanes=lanes))
    assert line.startswith(f"{start}: this AWS account may run {allowed} functions at once")


def test_a_quota_that_cannot_be_read_stops_no_deploy(clients):
    with Stubber(clients["lambda"]) as functions:
        functions.add_client_error("get_account_settings", "AccessDeniedException")
        assert concurrency.report(clients, Settings()).startswith("Unknown (AccessDeniedException)")


def test_all_that_a_setting_can_change_waits_for_the_check(either):
    before = {id: one for id, one in either.resources.items() if "KeyCheck" not in one.get("DependsOn", ())}
    others = {id: one["Type"] for id, one in before.items() if id != "KeyCheck" and "CheckKeys" not in id}
    # CDK puts the schedules' roles directly into the stack. No setting changes them.
    others = {id: kind for id, kind in others.items() if not id.startswith("SchedulerRoleForTarget")}
    assert {kind.removeprefix("AWS::") for kind in others.values()} == {
        *("ApiGatewayV2::Api", "Events::EventBus", "IAM::Role"),
        *("Lambda::LayerVersion", "SNS::Topic", "SQS::Queue"),
    }
    assert all(id.startswith("Functions") for id, kind in others.items() if kind == "AWS::IAM::Role")
    assert "AWS::Logs::LogGroup" not in {one["Type"] for one in before.values()}


def test_the_check_is_told_what_was_named_and_runs_whenever_a_value_changes(default, customised):
    plain, full = (one.resources["KeyCheck"]["Properties"] for one in (default, customised))
    assert (plain["Named"], {place for place in full["Named"] if "." not in place}) == ([], set(EVERYTHING))
    assert "sources.purged.mode" in full["Named"]
    assert "sources.watched.mode" not in full["Named"]
    assert plain["Settings"] != full["Settings"]
    assert default.resources[plain["Eraser"]]["Properties"]["FunctionName"] == "chatpurge-erase"
