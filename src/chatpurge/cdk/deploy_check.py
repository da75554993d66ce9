"""Stops a deploy that would drop something by leaving a setting out, before it changes anything.

A synth cannot know what is deployed, so a custom resource asks during the deploy, and everything that a
setting can change waits for its answer. It also checks the settings that were tokens, since a wrong one
would stop every function. The resource and its function keep the names from when they checked only keys,
because CloudFormation does not let a custom resource change its function.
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

# No setting changes a resource of these types. They do not wait, so that a resource of the user's can both
# refer to one and be named in a setting: a connection's function that puts events on the bus, for example.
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
        # By logical id: a reference would make the check wait for the function that it must precede.
        "Eraser": stack.resolve(stack.get_logical_id(_resource(functions.erase))),
        "Named": sorted(set(places_named(given.with_stand_ins.given)).difference(unnamed)),
        # The function reads the settings from its code, but is called only if a property has changed.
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
    # The CDK CLI prints a stack's outputs, and shows nothing else of a custom resource that succeeds.
    CfnOutput(scope, "LambdaConcurrency", value=check.get_att_string("LambdaConcurrency"))

    # A function's role is the same under any settings too. Its policy is a resource of its own, and waits.
    roles = [cast(iam.Role, one.role) for one in functions.all]
    first = [*check.node.find_all(), *function.node.find_all(), *map(_resource, roles)]
    first += cast(iam.Role, function.role).node.find_all()
    Aspects.of(scope).add(_WaitFor(_resource(check), but={one.node.path for one in first}))


@jsii.implements(IAspect)
class _WaitFor:
    """An aspect, so that it also reaches the policies that CDK splits off a large one during the synth."""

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
