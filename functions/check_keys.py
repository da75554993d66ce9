"""Answer CloudFormation: may this deploy go on with these settings?"""

import json
import os
from typing import Any

import boto3
import urllib3

from chatpurge.aws.clients import Clients
from chatpurge.deployment.deploy_check.verdict import judge
from functions import wiring

# CloudFormation accepts a response of up to 4 KB, and JSON escapes can double the length of the reason.
_REASON_BYTES = 1500


@wiring.with_deadline()
def handler(event: dict[str, Any], context: Any) -> None:
    retries = urllib3.Retry(4, backoff_factor=1, status_forcelist=(500, 502, 503, 504))
    with urllib3.PoolManager(ca_certs=os.environ.get("AWS_CA_BUNDLE"), retries=retries, timeout=10) as http:
        verdict = judge(Clients(boto3.Session()), http, event, wiring.bundled_settings)
        reason = verdict.objection or "Nothing is left out."
        answer = {
            **{field: event[field] for field in ("StackId", "RequestId", "LogicalResourceId")},
            "PhysicalResourceId": "key-check",
            "Status": "FAILED" if verdict.objection else "SUCCESS",
            "Reason": reason.encode()[:_REASON_BYTES].decode(errors="ignore"),
            "Data": {"LambdaConcurrency": verdict.concurrency},
        }
        http.request("PUT", event["ResponseURL"], body=json.dumps(answer, ensure_ascii=False).encode())
