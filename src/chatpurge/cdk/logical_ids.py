"""Fixes the logical ids of tables, buckets and keys. CloudFormation replaces a resource whose id changes."""

import re
from typing import cast

from aws_cdk import CfnResource, Stack
from constructs import Construct


def pin(part: Construct, resource: Construct, name: str) -> None:
    """Sets the logical id of `resource` to `name`, prefixed with the path of the `ChatPurge` construct.

    `part` is a direct child of that construct. The prefix lets one stack hold two deployments.
    """
    path = part.node.scopes[len(Stack.of(part).node.scopes) : -1]
    # As in CDK's own ids, `Default` is left out.
    prefix = "".join(scope.node.id for scope in path if scope.node.id != "Default")
    cast(CfnResource, resource.node.default_child).override_logical_id(
        re.sub("[^A-Za-z0-9]", "", prefix) + name
    )
