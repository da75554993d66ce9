import json
import zipfile

import pytest

from chatpurge.core.config import Config
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import history
from tests.stack.conftest import FUNCTIONS


def asset(template, key):
    (path,) = template.directory.glob(f"asset.{key.removesuffix('.zip')}*")
    return path


def test_the_functions_and_the_parameter_hold_the_same_config(customised):
    parameter = customised.one("SSM::Parameter")
    functions = [customised.function(verb) for verb in FUNCTIONS]
    assert parameter["Name"] == "/chatpurge/staging/config"
    (resources,) = {found["Environment"]["Variables"]["CHATPURGE_CONFIG"] for found in functions}
    config = Config.model_validate_json(parameter["Value"])
    assert customised.settings.config(json.loads(resources)) == config
    assert (config.name, config.backup_days) == ("staging", 0)
    assert (config.chats_table, config.ledger_table) == ("restored-chats", "${LedgerTable}")
    assert config.providers == {
        "openai": "openai",
        "tokyo": "bedrock",
        "embeddings": "s3vectors",
        "search": "opensearch",
        "memory": "agentcore_memory",
        "vectors": "lambda",
    }
    assert config.sources == {name: source.account for name, source in customised.settings.sources.items()}


def test_the_code_carries_the_settings_and_every_handler_but_no_tooling(customised):
    code = asset(customised, customised.function("erase")["Code"]["S3Key"])
    assert Settings.model_validate_json((code / "settings.json").read_text()) == customised.settings
    for function in customised.of_type("Lambda::Function").values():
        assert (code / f"{function['Handler'].removesuffix('.handler').replace('.', '/')}.py").is_file()
    assert (code / "chatpurge/catalogue/catalogue.toml").is_file()
    assert not {"cdk", "cli", "local", "_app"} & {path.name for path in (code / "chatpurge").iterdir()}


def test_the_libraries_are_built_for_lambda_and_not_for_this_machine(default):
    with zipfile.ZipFile(asset(default, default.one("Lambda::LayerVersion")["Content"]["S3Key"])) as layer:
        names = layer.namelist()
        # A name such as cryptography's `abi3.so` does not give the processor, but the ELF header does.
        machines = {layer.read(name)[18:20] for name in names if name.endswith(".so")}
    aarch64 = b"\xb7\x00"
    assert machines == {aarch64}
    function = default.function("erase")
    assert (function["Runtime"], function["Architectures"]) == ("python3.13", ["arm64"])
    assert {name.partition(".")[2] for name in names if name.endswith(".so")} == {
        "abi3.so",
        "cpython-313-aarch64-linux-gnu.so",
    }
    assert "python/botocore/data/dynamodb/" in names
    assert not {"python/botocore/data/ec2/", "python/typer/", "python/rich/"} & set(names)
    assert {name for name in names if "/locale-data/" in name and name.endswith(".dat")} == {
        f"python/babel/locale-data/{locale}.dat" for locale in ("root", "en", "en_001", "en_GB", "ja")
    }


def test_the_workflow_waits_before_each_batch_and_hides_no_failure(default):
    definition = json.loads(default.one("StepFunctions::StateMachine")["DefinitionString"])
    wait = definition["States"][definition["StartAt"]]
    erase = definition["States"][wait["Next"]]
    (again,) = definition["States"][erase["Next"]]["Choices"]
    assert wait["SecondsPath"] == "$.wait_seconds"
    assert erase["Retry"][-1]["ErrorEquals"] == ["States.ALL"]
    assert "Catch" not in erase
    assert again == {"Variable": "$.more", "BooleanEquals": True, "Next": definition["StartAt"]}


@pytest.mark.parametrize("error", ["Lambda.TooManyRequestsException", "Lambda.ServiceException"])
def test_the_workflow_outwaits_ten_minutes_of_trouble_at_lambda(default, error):
    definition = json.loads(default.one("StepFunctions::StateMachine")["DefinitionString"])
    retries = definition["States"]["Erase a batch"]["Retry"]
    retry = next(one for one in retries if {error, "States.ALL"} & set(one["ErrorEquals"]))
    waits = [retry["IntervalSeconds"] * retry["BackoffRate"] ** n for n in range(retry["MaxAttempts"])]
    assert sum(min(wait, retry.get("MaxDelaySeconds", wait)) for wait in waits) >= 600


def test_the_sweep_follows_its_setting_and_dispatch_runs_every_minute(default, customised):
    def rate(template, name):
        return template.one("Scheduler::Schedule", f"Workflow{name}")["ScheduleExpression"]

    assert rate(default, "Sweep") == "rate(15 minutes)"
    assert rate(customised, "Sweep") in ("rate(60 minutes)", "rate(1 hour)")
    assert rate(default, "Dispatch") == "rate(1 minute)"
    assert default.one("Lambda::EventInvokeConfig", "FunctionsExpire")["MaximumRetryAttempts"] == 0


def test_only_the_allowed_sources_can_offboard(default, customised):
    inbound = ["Account Offboarded", "User Offboarded"]
    for template, allowed in ((default, ["account-system"]), (customised, ["billing"])):
        rule = template.one("Events::Rule", "EventsOffboardingRule")
        assert rule["EventPattern"] == {"source": allowed, "detail-type": inbound}


def test_an_event_with_a_wrong_name_or_source_goes_to_the_dead_letters_alone(default):
    inbound, allowed = ["Account Offboarded", "User Offboarded"], ["account-system"]
    others = [rule for id, rule in default.of_type("Events::Rule").items() if "OffboardingRule" not in id]
    assert [rule["EventPattern"] for rule in others] == [
        {"source": allowed, "detail-type": [{"anything-but": inbound}]},
        {"source": [{"anything-but": allowed}], "detail-type": inbound},
    ]
    for rule in others:
        (target,) = rule["Targets"]
        assert "OffboardingDeadLetters" in target["Arn"]


def test_a_failing_offboarding_event_blocks_no_other_and_is_never_dropped(default):
    mapping = default.one("Lambda::EventSourceMapping", "FunctionsOffboard")
    queue = default.resources[mapping["EventSourceArn"].strip("${}").removesuffix(".Arn")]["Properties"]
    (target,) = default.one("Events::Rule", "EventsOffboardingRule")["Targets"]
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert queue["VisibilityTimeout"] >= 6 * default.function("offboard")["Timeout"]
    assert "OffboardingDeadLetters" in queue["RedrivePolicy"]["deadLetterTargetArn"]
    assert "OffboardingDeadLetters" in target["DeadLetterConfig"]["Arn"]


def test_an_audit_record_is_announced_when_written_and_not_when_it_lapses(default):
    mapping = default.one("Lambda::EventSourceMapping", "FunctionsAnnounce")
    assert [json.loads(one["Pattern"]) for one in mapping["FilterCriteria"]["Filters"]] == [
        {"eventName": ["INSERT"], "dynamodb": {"NewImage": image}}
        for image in ({"announce": {"BOOL": [True]}}, {"action": {"S": list(history.ACTIONS)}})
    ]
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert "AnnounceDeadLetters" in mapping["DestinationConfig"]["OnFailure"]["Destination"]


@pytest.mark.parametrize(
    ("name", "metric", "watched", "silence_alarms"),
    [
        ("overdue", "Overdue", "staging", False),
        ("sweep-stopped", "SweepRuns", "staging", True),
        ("sweep-errors", "SweepErrors", "staging", False),
        ("dispatch-stopped", "DispatchRuns", "staging", True),
        ("discover-stopped", "DiscoverRuns", "staging", True),
        ("copy-without-end", "NewCopiesWithoutEnd", "staging", False),
        ("store-unproven", "UnprovenStores", "staging", False),
        ("executions-failed", "ExecutionsFailed", "WorkflowMachine", False),
        ("offboarding-dead-letters", "ApproximateNumberOfMessagesVisible", "OffboardingDeadLetters", False),
        ("announce-dead-letters", "ApproximateNumberOfMessagesVisible", "AnnounceDeadLetters", False),
    ],
)
def test_guarantee_6_stalled_work_alarms(customised, name, metric, watched, silence_alarms):
    alarms = {alarm["AlarmName"]: alarm for alarm in customised.of_type("CloudWatch::Alarm").values()}
    alarm = alarms[f"chatpurge-staging-{name}"]
    (topic,) = customised.of_type("SNS::Topic")
    (dimension,) = alarm["Dimensions"]
    assert (alarm["MetricName"], alarm["Threshold"], alarm["AlarmActions"]) == (metric, 1, [f"${{{topic}}}"])
    assert watched in dimension["Value"]
    assert (alarm["ComparisonOperator"], alarm["TreatMissingData"]) == (
        ("LessThanThreshold", "breaching")
        if silence_alarms
        else ("GreaterThanOrEqualToThreshold", "notBreaching")
    )


def test_a_heartbeat_has_time_to_start_before_its_silence_alarms(either):
    alarms = either.of_type("CloudWatch::Alarm").values()
    assert sum(alarm["TreatMissingData"] == "breaching" for alarm in alarms) == 4
    for alarm in alarms:
        silence = {"WarmUpPeriodDurationInMinutes": alarm["Period"] * alarm["EvaluationPeriods"] // 60}
        expected = silence if alarm["TreatMissingData"] == "breaching" else None
        assert alarm.get("WarmUpConfiguration") == expected


def test_alarms_may_publish_to_their_topic_and_reach_the_named_address(customised):
    statements = customised.one("SNS::TopicPolicy")["PolicyDocument"]["Statement"]
    allowed = [statement["Principal"] for statement in statements if statement["Effect"] == "Allow"]
    assert allowed == [{"Service": "cloudwatch.amazonaws.com"}]
    assert customised.one("SNS::Subscription")["Endpoint"] == "oncall@example.com"


def test_libraries_learn_of_a_new_format_only_once_the_eraser_knows_it(default):
    resources = json.loads(default.path.read_text())["Resources"]
    [parameter] = [one for one in resources.values() if one["Type"] == "AWS::SSM::Parameter"]
    first = {resources[name]["Properties"].get("FunctionName") for name in parameter["DependsOn"]}
    assert {"chatpurge-erase", "chatpurge-expire", "chatpurge-serve"} <= first
