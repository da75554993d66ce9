"""Stops a synth whose policies or environments would be too large for IAM or Lambda, and says why.

They contain references, such as a table's ARN, whose values are known only during the deploy. Each reference
is counted at a generous estimate of its length.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import jsii
from aws_cdk import CfnResource, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_ssm as ssm
from constructs import Construct, IValidation

MANAGED_POLICY = 6144
_INLINE_POLICIES = 10240
_TRUST_POLICY = 2048
_ENVIRONMENT = 4096
_PARAMETER = 4096
# This is IAM's default quota. CDK moves statements that do not fit a role's inline policy into managed
# policies, which count against it.
_POLICIES_OF_A_ROLE = 10

_PSEUDO_PARAMETERS = {"AWS::AccountId": 12, "AWS::Partition": 10, "AWS::Region": 14, "AWS::URLSuffix": 16}
# For these types, `Ref` gives an id or a name of at most this length.
_SHORT_NAMES = {"AWS::ApiGatewayV2::Api": 10, "AWS::KMS::Key": 36, "AWS::S3::Bucket": 63}
# CloudFormation names a resource after its stack and logical id, with two hyphens and a random ending.
_NAME_ENDING = 15
# The length of the part of an ARN or a URL that comes before the resource's name.
_BEFORE_THE_NAME = 60
_UNKNOWN = 128

_OF_GRANTS = "use fewer connections, sources or keys, or shorter names and prefixes in them"


class Sizes:
    """Estimates the deployed size of values in one stack.

    The stack's resources are listed once, on first use, so resources that are added later count as unknown.
    """

    def __init__(self, scope: Construct) -> None:
        self._stack = Stack.of(scope)

    def of_json(self, value: Any) -> int:
        return _bytes(json.dumps(self.filled(value), separators=(",", ":"), ensure_ascii=False))

    def of_statements(self, statements: Sequence[iam.PolicyStatement]) -> int:
        return self.of_json(iam.PolicyDocument(statements=statements))

    def filled(self, value: Any) -> Any:
        """Returns the value as it appears in the template, with filler text in place of each reference."""
        return self._filled(self._stack.resolve(value))

    def _filled(self, value: Any) -> Any:
        match value:
            case {"Fn::Join": [separator, list(parts)]}:
                return separator.join(str(self._filled(part)) for part in parts)
            case {"Ref": name}:
                return "x" * self._length(name, is_ref=True)
            case {"Fn::GetAtt": [name, _]}:
                return "x" * self._length(name, is_ref=False)
            case dict() if any(key.startswith("Fn::") for key in value):
                return "x" * _UNKNOWN
            case dict():
                return {key: self._filled(item) for key, item in value.items()}
            case list():
                return [self._filled(item) for item in value]
        return value

    def _length(self, name: str, *, is_ref: bool) -> int:
        if name not in self._types:
            return _PSEUDO_PARAMETERS.get(name, _UNKNOWN)
        kind = self._types[name]
        length = _SHORT_NAMES.get(kind, self._stack_name_length + len(name) + _NAME_ENDING)
        gives_name = is_ref and kind != "AWS::SecretsManager::Secret"
        return length if gives_name else length + _BEFORE_THE_NAME

    @cached_property
    def _stack_name_length(self) -> int:
        name = self._stack.stack_name
        return _UNKNOWN // 2 if Token.is_unresolved(name) else len(name)

    @cached_property
    def _types(self) -> dict[str, str]:
        resources = (one for one in self._stack.node.find_all() if isinstance(one, CfnResource))
        return {self._stack.resolve(one.logical_id): one.cfn_resource_type for one in resources}


@jsii.implements(IValidation)
class SizeLimits:
    """A CDK validation, which runs after CDK has merged and split the policies."""

    def __init__(self, scope: Construct) -> None:
        self._scope = scope

    def validate(self) -> list[str]:
        return [
            f"too large to deploy: {what} would take up to {size:,}, and the limit is {limit:,}; {advice}"
            for what, size, limit, advice in self._measures()
            if size > limit
        ]

    def _measures(self) -> Iterator[tuple[str, int, int, str]]:
        sizes = Sizes(self._scope)
        for one in self._scope.node.find_all():
            if isinstance(one, iam.CfnPolicy | iam.CfnManagedPolicy):
                limit = _INLINE_POLICIES if isinstance(one, iam.CfnPolicy) else MANAGED_POLICY
                yield f"the text of {self._name(one)}", sizes.of_json(one.policy_document), limit, _OF_GRANTS
            elif isinstance(one, iam.Role):
                split_off = sum(isinstance(child, iam.ManagedPolicy) for child in one.node.children)
                yield f"the policies of {self._name(one)}", split_off, _POLICIES_OF_A_ROLE, _OF_GRANTS
                size = sizes.of_json(one.assume_role_policy)
                yield f"the trust policy of {self._name(one)}", size, _TRUST_POLICY, "use fewer app_roles"
            elif isinstance(one, lambda_.CfnFunction):
                # CDK fills in the variables lazily, and the public `environment` attribute does not show them
                # in Python.
                size = sizes.of_json(sizes.filled(one._cfn_properties)["environment"]["variables"])
                advice = "give some of the settings that are constructs or tokens as plain names"
                yield f"the environment of {self._name(one)}", size, _ENVIRONMENT, advice
            elif isinstance(one, ssm.CfnParameter):
                advice = "use shorter names for connections, sources and chats_table"
                yield f"the parameter {self._name(one)}", _bytes(sizes.filled(one.value)), _PARAMETER, advice

    def _name(self, construct: Construct) -> str:
        return construct.node.path.removeprefix(f"{self._scope.node.path}/").removesuffix("/Resource")


def _bytes(text: str) -> int:
    return len(text.encode())
