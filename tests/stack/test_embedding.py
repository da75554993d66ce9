"""The construct in a stack of someone else's."""

import json
import os
import re
from types import SimpleNamespace

import pytest

from chatpurge import InvalidInput
from chatpurge.deployment.settings import Settings
from chatpurge.local import tools
from tests.stack.conftest import KEY, Synthesized, flat, listed
from tests.stack.test_linters import lint

pytestmark = pytest.mark.xdist_group("templates")

ROLES = ("app", "operator", "auditor", "support", "legal", "export")
SECRET = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:"
FUNCTION = "arn:aws:lambda:eu-west-1:111122223333:function:"
NETWORK = {"subnet_ids": ["subnet-0a1b2c3d", "subnet-4e5f6a7b"], "security_group_ids": ["sg-0a1b2c3d"]}
# What CloudFormation will make of each reference, by the start of its logical id.
DEPLOYED = {
    "AWS::Partition": "aws",
    "AWS::Region": "eu-west-1",
    "AWS::AccountId": "111122223333",
    "TheirTable": "their-table",
    "TheirBucket": "their-bucket",
    "TheirKey": KEY,
    "TheirSecret": f"{SECRET}their-secret-AbC123",
    "TheirFunction": "their-function",
    "TheirFunction.Arn": f"{FUNCTION}their-function",
    "StoredAs": "named-secret",
    "Host": "models.example.com",
    "app": "arn:aws:iam::111122223333:role/backend",
}


def deployed(value):
    match value:
        case {"Ref": id} | {"Fn::GetAtt": [id, _]}:
            name = re.sub("[0-9A-F]{8}$", "", id)
            return ("Fn::GetAtt" in value and DEPLOYED.get(f"{name}.Arn")) or DEPLOYED.get(name, id)
        case {"Fn::Join": [separator, parts]}:
            return separator.join(deployed(parts))
        case {"Fn::Split": [separator, text]}:
            return deployed(text).split(separator)
        case {"Fn::GetAZs": _}:
            return ["eu-west-1a"]
        case {"Fn::Select": [at, items]}:
            return deployed(items)[at]
        case dict():
            return {key: deployed(item) for key, item in value.items()}
        case list():
            return [deployed(item) for item in value]
    return value


@pytest.fixture(scope="module")
def cdk():
    os.environ.update(tools.QUIET_CDK)
    import aws_cdk

    return aws_cdk


@pytest.fixture(scope="module")
def embed(cdk):
    from chatpurge.cdk import ChatPurge

    return ChatPurge


@pytest.fixture(scope="module")
def host(cdk, embed, tmp_path_factory):
    """One deployment with a token wherever one may go, in a VPC; a second beside it; and another stack."""
    from aws_cdk import aws_dynamodb, aws_ec2, aws_iam, aws_kms, aws_lambda, aws_s3, aws_secretsmanager

    directory = tmp_path_factory.mktemp("embedded")
    # New CDK apps have this on, and it rewrites every policy.
    app = cdk.App(outdir=str(directory), context={"@aws-cdk/aws-iam:minimizePolicies": True})
    stack, other = cdk.Stack(app, "host"), cdk.Stack(app, "other")
    roles = {name: aws_iam.Role(stack, name, assumed_by=aws_iam.AccountRootPrincipal()) for name in ROLES}
    function = aws_lambda.Function(
        stack,
        "TheirFunction",
        runtime=aws_lambda.Runtime.PYTHON_3_13,
        code=aws_lambda.Code.from_inline("pass"),
        handler="index.handler",
    )
    id = aws_dynamodb.Attribute(name="id", type=aws_dynamodb.AttributeType.STRING)
    origin = f"https://{cdk.CfnParameter(stack, 'Host').value_as_string}"
    purge = embed(
        stack,
        "Purge",
        vpc=aws_ec2.Vpc(stack, "Vpc", max_azs=1),
        web=True,
        web_url=origin,
        cors_origins=[origin],
        kms_key_arn=aws_kms.Key(stack, "TheirKey").key_arn,
        app_roles=[roles["app"]],
        connections={
            "by-arn": {"provider": "lambda", "function": function},
            "by-name": {"provider": "lambda", "function": function.function_name},
            "openai": {"provider": "openai", "secret": aws_secretsmanager.Secret(stack, "TheirSecret")},
            "proxy": {
                "provider": "openai",
                "secret": cdk.CfnParameter(stack, "StoredAs").value_as_string,
                "base_url": f"{origin}/v1",
            },
        },
        sources={
            "genu": {
                "preset": "genu",
                "table": aws_dynamodb.Table(stack, "TheirTable", partition_key=id),
                "bucket": aws_s3.Bucket(stack, "TheirBucket").bucket_name,
                "account": "acme",
                "mode": "enforce",
            }
        },
    )
    # The function is named in a setting, so none of these may wait for the check of the settings.
    function.add_environment("BUS", purge.bus.event_bus_name)
    function.add_environment("TOPIC", purge.alarm_topic.topic_arn)
    function.add_environment("API", purge.outputs["ApiUrl"])
    function.add_environment("ERASER", purge.eraser_role.role_arn)
    for name, role in roles.items():
        getattr(purge, f"grant_{name}")(role)
    purge.grant_app(function)
    purge.grant_legal(aws_iam.Role.from_role_name(stack, "Imported", "counsel"))
    purge.grant_auditor(aws_iam.Role(other, "Elsewhere", assumed_by=aws_iam.AccountRootPrincipal()))
    second = embed(stack, "Second", name="second", network=NETWORK)
    app.synth()

    template = Synthesized(SimpleNamespace(stack_name="host"), directory, stack)
    template.resources = deployed(json.loads(template.path.read_text())["Resources"])
    template.environments = [purge.environment, second.environment]
    return template


def bundled(host, function):
    (code,) = host.directory.glob(f"asset.{function['Code']['S3Key'].removesuffix('.zip')}")
    return (code / "settings.json").read_text()


def test_the_functions_get_the_settings_as_the_deploy_resolves_them(host):
    erase = host.one("Lambda::Function", "PurgeFunctionsErase")
    blanks = erase["Environment"]["Variables"]["CHATPURGE_BLANKS"]
    settings = Settings.from_bundle(bundled(host, erase), blanks)
    assert (settings.sources["genu"].table, settings.sources["genu"].bucket) == (
        "their-table",
        "their-bucket",
    )
    assert settings.connections["by-arn"].function == f"{FUNCTION}their-function"
    assert settings.connections["openai"].secret == DEPLOYED["TheirSecret"]
    assert settings.connections["proxy"].base_url == "https://models.example.com/v1"
    assert settings.kms_key_arn == KEY

    for id, function in host.of_type("Lambda::Function").items():
        if id.startswith("Purge") and "CheckKeys" not in id:
            assert function["Environment"]["Variables"]["CHATPURGE_BLANKS"] == blanks
    (check,) = (found for id, found in host.resources.items() if id.startswith("PurgeKeyCheck"))
    assert check["Properties"]["Blanks"] == blanks


def test_no_blank_passes_for_a_value(host):
    erase = host.one("Lambda::Function", "PurgeFunctionsErase")
    values = json.loads(erase["Environment"]["Variables"]["CHATPURGE_BLANKS"])
    assert len(values) == 11
    for place in values:
        others = json.dumps({key: value for key, value in values.items() if key != place})
        with pytest.raises(InvalidInput, match=f"wrong setting {place.partition('.')[0]}"):
            Settings.from_bundle(bundled(host, erase), others)


def test_the_eraser_is_granted_exactly_what_the_tokens_name(host):
    statements = host.one("IAM::Policy", "PurgeFunctionsEraseRole")["PolicyDocument"]["Statement"]

    def granted(action):
        return {
            name for one in statements if action in listed(one["Action"]) for name in listed(one["Resource"])
        }

    assert granted("lambda:InvokeFunction") == {f"{FUNCTION}their-function"}
    assert granted("secretsmanager:GetSecretValue") == {
        DEPLOYED["TheirSecret"],
        f"{SECRET}named-secret-??????",
    }
    assert granted("s3:DeleteObjectVersion") == {"PurgeFilesBucket/accounts/*", "arn:aws:s3:::their-bucket/*"}
    assert granted("dynamodb:BatchWriteItem") == {
        "PurgeChatsTable",
        "PurgeLedgerTable",
        "PurgeLedgerTable/index/*",
        "arn:aws:dynamodb:eu-west-1:111122223333:table/their-table",
    }


def test_each_grant_attaches_its_own_policy_and_no_other(host):
    resources = flat(json.loads(host.path.read_text())["Resources"])
    attached = {
        id[:-8]: [re.sub(r"^\$\{|[0-9A-F]{8}\}$", "", role) for role in resources[id]["Properties"]["Roles"]]
        for id, policy in host.of_type("IAM::ManagedPolicy").items()
        if "Roles" in policy
    }
    expected = {f"PurgePolicies{name.title()}": [name] for name in ROLES}
    expected["PurgePoliciesApp"].append("TheirFunctionServiceRole")
    expected["PurgePoliciesLegal"].append("counsel")
    assert attached == expected
    assert host.environments == [{"CHATPURGE_NAME": "chatpurge"}, {"CHATPURGE_NAME": "second"}]


def test_a_role_in_another_stack_depends_on_the_deployment_and_not_the_reverse(host):
    (role,) = json.loads((host.directory / "other.template.json").read_text())["Resources"].values()
    (policy,) = role["Properties"]["ManagedPolicyArns"]
    assert "PurgePoliciesAuditor" in json.dumps(policy)
    assert "Fn::ImportValue" not in host.path.read_text()


def test_two_deployments_in_one_stack_keep_their_stores_apart(host):
    names = ("ChatsTable", "LedgerTable", "AuditTable", "FilesBucket", "SigningKey1")
    for id in (prefix + name for prefix in ("Purge", "Second") for name in names):
        assert host.resources[id]["DeletionPolicy"] == "Retain"


@pytest.mark.parametrize("deployment", ["Purge", "Second"])
def test_every_function_joins_the_vpc_and_its_code_may_not_touch_the_network(host, deployment):
    """The first deployment was given a VPC construct, and the second the setting `network`."""
    (group,) = host.of_type("EC2::SecurityGroup")
    (subnet,) = (id for id in host.of_type("EC2::Subnet") if "Private" in id)
    expected = {
        "Purge": {"SubnetIds": [subnet], "SecurityGroupIds": [group]},
        "Second": {"SubnetIds": NETWORK["subnet_ids"], "SecurityGroupIds": NETWORK["security_group_ids"]},
    }
    functions = host.of_type("Lambda::Function")
    inside = {id: function for id, function in functions.items() if id.startswith(f"{deployment}Functions")}
    assert len(inside) >= 10
    assert "VpcConfig" not in host.one("Lambda::Function", "TheirFunction")
    for id, function in inside.items():
        assert function["VpcConfig"] == expected[deployment]
        statements = host.one("IAM::Policy", f"{id[:-8]}Role")["PolicyDocument"]["Statement"]
        found = {one["Effect"]: one for one in statements if "ec2:CreateNetworkInterface" in one["Action"]}
        assert set(found) == {"Allow", "Deny"}
        assert found["Deny"]["Condition"] == {
            "ArnEquals": {"lambda:SourceFunctionArn": FUNCTION + function["FunctionName"]}
        }


def test_cfn_lint_finds_no_circular_dependency_or_other_error(host):
    lint(host)


def test_what_the_synth_must_see_or_cannot_accept_is_refused_by_name(cdk, embed):
    stack = cdk.Stack()
    text, number, many = (
        cdk.Token.as_string({"Ref": "A"}),
        cdk.Token.as_number({"Ref": "B"}),
        cdk.Fn.get_azs(),
    )
    source = {"preset": "genu", "table": text, "bucket": text}
    cases = {
        "name: is a token": {"name": text},
        "cooldown_seconds: is a token": {"cooldown_seconds": number},
        "cors_origins: the list is a token": {"cors_origins": many},
        "connections: a name in it is a token": {"connections": {text: {}}},
        "sources.genu.account: is a token": {"sources": {"genu": source | {"account": text}}},
        "sources.genu: `account` is needed": {"sources": {"genu": source}},
        "other_kms_key_arns: names kms_key_arn too": {"kms_key_arn": text, "other_kms_key_arns": [text]},
        "did you mean backup_days": {"backup_day": 3},
        "need a vpc": {"vpc_subnets": {}},
        "either vpc or the setting network": {"vpc": object(), "network": NETWORK},
    }
    for at, (problem, settings) in enumerate(cases.items()):
        with pytest.raises(InvalidInput, match=problem):
            embed(stack, f"Case{at}", **settings)
