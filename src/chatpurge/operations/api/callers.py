"""Asking IAM about a caller, where the path does not tell the chat app from staff."""

import re

from aws_lambda_powertools import Logger
from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.aws.clients import Clients, error_code

logger = Logger(child=True)

_CALLER = re.compile(
    r"arn:(?P<partition>[^:]+):(?:iam|sts)::(?P<account>\d+):(?P<kind>[^/]+)/?(?P<name>[^/]*)"
)


def may_list_holds(clients: Clients, caller: str, *, region: str, owner: str, api_id: str) -> bool:
    """False unless IAM says so. `owner` is the deployment's AWS account."""
    parts = _CALLER.match(caller)
    if parts is None or parts["account"] != owner:
        return False
    if parts["kind"] == "root":
        return True
    route = f"arn:{parts['partition']}:execute-api:{region}:{owner}:{api_id}/$default/GET/v1/holds"
    try:
        if parts["kind"] == "assumed-role":
            # A session's ARN leaves out the role's path.
            caller = clients["iam"].get_role(RoleName=parts["name"])["Role"]["Arn"]
        results = clients["iam"].simulate_principal_policy(
            PolicySourceArn=caller, ActionNames=["execute-api:Invoke"], ResourceArns=[route]
        )["EvaluationResults"]
    except (BotoCoreError, ClientError) as error:
        logger.warning("IAM was not asked, so holds are not shown", extra={"error": error_code(error)})
        return False
    return [one["EvalDecision"] for one in results] == ["allowed"]
