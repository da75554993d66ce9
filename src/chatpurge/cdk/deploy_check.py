"""Stops a deploy, before it changes anything, if a setting that was left out would cause a loss.

A synth cannot know what is deployed. So a custom resource compares the settings during the deploy, and every
resource that a setting can change depends on it. It also validates the settings that were CDK tokens at synth
time, because a wrong value would make every function fail.

The resource is called `KeyCheck` and its function `check_keys`, although they check all settings. They cannot
be renamed, because CloudFormation does not let a custom resource change its function.
"""

import hashlib
from typing import cast

import jsii
from aws_cdk import Aspects, CfnOutput, CfnResource, CustomResource, Duration, IAspect, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from chatpurge.cdk.lambdas import Functions, function_arn
from chatpurge.cdk.tokens import GivenSettings
from chatpurge.deployment.deploy_check.rules import places_named
from chatpurge.deployment.settings import UNNAMED_CONTEXT

# No setting changes a resource of these types, so they need not depend on the check. That avoids a circular
# dependency when a user's resource refers to one of them and is also named in a setting. An example is a
# connection's Lambda function that puts events on our bus.
_SAME_UNDER_ANY_SETTINGS = (
    "AWS::ApiGatewayV2::Api",
    "AWS::EC2::SecurityGroup",
    "AWS::Events::EventBus",
    "AWS::Lambda::LayerVersion",
    "AWS::SNS::Topic",
    "AWS::SQS::Queue",
)


def check_before_any_change(scope: Construct, given: GivenSettings, functions: Functions) -> None:
    stack, function = Stack.of(scope), functions.check_keys
    function.allow(
        iam.PolicyStatement(
            actions=["cloudformation:DescribeStacks", "cloudformation:ListStackResources"],
            resources=[stack.stack_id],
        ),
        iam.PolicyStatement(
            actions=["lambda:GetFunction"],
            resources=[function_arn(stack, given.with_blanks.function_name("erase"))],
        ),
        iam.PolicyStatement(actions=["lambda:GetAccountSettings"], resources=["*"]),
    )
    unnamed = scope.node.try_get_context(UNNAMED_CONTEXT) or ()
    properties = {
        # This is the eraser's logical id as plain text. A reference would make the check wait for the
        # eraser's update, but the check must run first.
        "Eraser": stack.resolve(stack.get_logical_id(_resource(functions.erase))),
        "Named": sorted(set(places_named(given.with_stand_ins.given)).difference(unnamed)),
        # The function reads the settings from its own code. This hash is here because CloudFormation calls it
        # only when a property changes.
        "Settings": hashlib.sha256(given.with_blanks.model_dump_json().encode()).hexdigest(),
    }
    check = CustomResource(
        scope,
        "KeyCheck",
        resource_type="Custom::KeyCheck",
        service_token=function.function_arn,
        service_timeout=Duration.minutes(5),
        properties=properties | ({"Blanks": given.blanks} if given.blanks else {}),
    )
    # An output is the only way to show a message from a custom resource that succeeds.
    CfnOutput(scope, "LambdaConcurrency", value=check.get_att_string("LambdaConcurrency"))

    # No setting changes a function's role either, so the roles do not wait. Their policies are separate
    # resources, which do.
    roles = [cast(iam.Role, one.role) for one in functions.all]
    first = [*check.node.find_all(), *function.node.find_all(), *map(_resource, roles)]
    first += cast(iam.Role, function.role).node.find_all()
    Aspects.of(scope).add(_WaitFor(_resource(check), but={one.node.path for one in first}))


@jsii.implements(IAspect)
class _WaitFor:
    """Makes resources depend on the check.

    It is an aspect, so that it also reaches the extra policies that CDK creates during the synth when it
    splits a large one.
    """

    def __init__(self, check: CfnResource, *, but: set[str]) -> None:
        self._check = check
        self._but = but

    def visit(self, node: IConstruct) -> None:
        if not isinstance(node, CfnResource) or node.node.path in self._but:
            return
        if node.cfn_resource_type not in _SAME_UNDER_ANY_SETTINGS:
            node.node.add_dependency(self._check)


def _resource(construct: Construct) -> CfnResource:
    return cast(CfnResource, construct.node.default_child)
