"""Settings either deploy within IAM's and Lambda's limits on size, or stop the synth with the cause."""

import json
import os
import re

import pytest

from chatpurge.local import tools
from tests.stack.conftest import KEY, synthesize

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("templates")]

LONG = "GenerativeAiUseCasesStack-DatabaseTableF104A135-1A2B3C4D5E6F7"
PSEUDO = {"AWS::Partition": "aws", "AWS::Region": "ap-northeast-1", "AWS::AccountId": "111122223333"}


def key(number):
    return f"{KEY[:-2]}{number:02}"


def size(document):
    """With each of the stack's own resources as long as a generated table's ARN."""
    text = json.dumps(document, separators=(",", ":"))
    return len(re.sub(r"\$\{(.+?)\}", lambda found: PSEUDO.get(found[1], "x" * 90), text))


def test_the_most_sources_connections_and_keys_fit(tmp_path):
    source = {"preset": "genu", "account": "acme", "mode": "enforce"}
    sources = {
        f"app{n}": source | {"table": f"{LONG}{n}", "bucket": f"{LONG.lower()}{n}", "kms_key_arn": key(n)}
        for n in range(8)
    }
    sources["app0"] |= {"mode": "observe", "bucket": sources["app1"]["bucket"]}
    search = {"provider": "opensearch", "account": "acme", "chat_field": "chat", "index": "messages"}
    connections = {
        f"search{n}": search | {"base_url": f"https://vpc-chat-search-{n}-abc123.eu-west-1.es.amazonaws.com"}
        for n in range(20)
    }
    keys = {"kms_key_arn": key(10), "other_kms_key_arns": [key(n) for n in range(11, 21)]}
    template = synthesize({"sources": sources, "connections": connections, "web": True, **keys}, tmp_path)

    for kind, limit in (("IAM::ManagedPolicy", 6144), ("IAM::Policy", 10240)):
        for id, policy in template.of_type(kind).items():
            assert size(policy["PolicyDocument"]) <= limit, id
            if not id.startswith(("FunctionsCheckKeys", "SchedulerRole")):
                assert "KeyCheck" in template.resources[id].get("DependsOn", ()), id
    # The eraser reads an observed source only because it has a bucket in common with an enforced one.
    assert template.actions("erase", sources["app0"]["table"]) == {
        f"dynamodb:{name}" for name in ("BatchGetItem", "Query", "Scan")
    }
    exports = [one for one in template.statements() if one.startswith("export")]
    outputs = json.loads(template.path.read_text())["Outputs"]
    assert len(exports) > 1
    assert {f"{one.title()}PolicyArn" for one in exports} <= set(outputs)
    for one in sources.values():
        assert any("dynamodb:Query" in template.actions(export, one["table"]) for export in exports)
        assert any("s3:GetObject" in template.actions(export, one["bucket"]) for export in exports)


def test_what_cannot_fit_stops_the_synth_with_its_cause(tmp_path):
    os.environ.update(tools.QUIET_CDK)
    import aws_cdk as cdk

    from chatpurge.cdk import ChatPurge

    app = cdk.App(outdir=str(tmp_path))
    stack = cdk.Stack(app, "host")
    ChatPurge(
        stack,
        "Purge",
        app_roles=[f"arn:aws:iam::111122223333:role/{'backend' * 8}{n}" for n in range(30)],
        cors_origins=[cdk.CfnParameter(stack, f"Origin{n}").value_as_string for n in range(40)],
    )
    with pytest.raises(RuntimeError) as refusal:
        app.synth()
    assert re.search("trust policy of Policies/ScratchRole .* 2,048; use fewer app_roles", str(refusal.value))
    assert re.search("environment of Functions/Erase .* 4,096; .* as plain names", str(refusal.value))
