"""Asks IAM which routes a caller may call. API Gateway passes on the caller's ARN, but not its policies."""

import re

from aws_lambda_powertools import Logger
from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.aws.clients import Clients, error_code
from chatpurge.operations.api.routes import PREFIXED, iam_patterns

logger = Logger(child=True)

_CALLER = re.compile(
    r"arn:(?P<partition>[^:]+):(?:iam|sts)::(?P<account>\d+):(?P<kind>[^/]+)/?(?P<name>[^/]*)"
)


def may_list_holds(clients: Clients, caller: str, **api: str) -> bool:
    return bool(_allowed(clients, caller, ["GET/v1/holds"], **api))


def prefixed_roles(clients: Clients, caller: str, **api: str) -> list[str]:
    by_route = {iam_patterns(role)[-1]: role for role in PREFIXED}
    return [by_route[route] for route in _allowed(clients, caller, list(by_route), **api)]


def _allowed(
    clients: Clients, caller: str, routes: list[str], *, region: str, owner: str, api_id: str
) -> list[str]:
    """The routes that IAM says the caller may call. `owner` is the deployment's AWS account."""
    parts = _CALLER.match(caller)
    if parts is None or parts["account"] != owner:
        return []
    if parts["kind"] == "root":
        return routes
    stage = f"arn:{parts['partition']}:execute-api:{region}:{owner}:{api_id}/$default"

    def is_allowed(route: str) -> bool:
        results = clients["iam"].simulate_principal_policy(
            PolicySourceArn=caller, ActionNames=["execute-api:Invoke"], ResourceArns=[f"{stage}/{route}"]
        )["EvaluationResults"]
        return [one["EvalDecision"] for one in results] == ["allowed"]

    try:
        if parts["kind"] == "assumed-role":
            # A session's ARN leaves out the role's path.
            caller = clients["iam"].get_role(RoleName=parts["name"])["Role"]["Arn"]
        return list(filter(is_allowed, routes))
    except (BotoCoreError, ClientError) as error:
        logger.warning("IAM did not say what the caller may do", extra={"error": error_code(error)})
        return []
