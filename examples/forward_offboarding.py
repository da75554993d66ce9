"""A Lambda function that turns a deletion in Cognito, Auth0 or Stripe into an offboarding event.

Make it the target of the EventBridge rules in docs/account-system.md, and allow it `events:PutEvents` on the
deployment's bus. It passes on ids only: the events that it receives also hold names and email addresses.
"""

import json
import os
from datetime import datetime
from typing import Any

import boto3


def translate(event: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The name and the detail of the offboarding event, or None if this event deletes nobody."""
    source, detail = event["source"], event["detail"]
    if source == "aws.cognito-idp":
        # CloudTrail also reports calls that failed. This example has one user pool, for one account.
        if detail["eventName"] not in ("DeleteUser", "AdminDeleteUser") or "errorCode" in detail:
            return None
        user = {"account_id": os.environ["ACCOUNT_ID"], "user_id": detail["additionalEventData"]["sub"]}
        return "User Offboarded", user | {"ticket": detail["eventID"]}
    if source.startswith("aws.partner/auth0.com/") and detail["type"].endswith("user.deleted"):
        deleted = detail["data"]["object"]
        user = {"account_ids": deleted["app_metadata"]["account_ids"], "user_id": deleted["user_id"]}
        return "User Offboarded", user | {"ticket": detail["id"]}
    # A customer in Stripe's test mode could name a real account.
    if (
        source.startswith("aws.partner/stripe.com/")
        and detail["type"] == "customer.deleted"
        and detail["livemode"]
    ):
        account_id = detail["data"]["object"]["metadata"]["account_id"]
        return "Account Offboarded", {"account_id": account_id, "ticket": detail["id"]}
    return None


def handler(event: dict[str, Any], context: object) -> None:
    if (translated := translate(event)) is None:
        return
    name, detail = translated
    answer = boto3.client("events").put_events(
        Entries=[
            {
                "EventBusName": os.environ.get("CHATPURGE_NAME", "chatpurge"),
                "Source": "account-system",
                "DetailType": name,
                "Detail": json.dumps(detail),
                # With the first event's time, a retry is recognised as a duplicate.
                "Time": datetime.fromisoformat(event["time"]),
            }
        ]
    )
    if answer["FailedEntryCount"]:
        raise RuntimeError(f"the bus refused the event: {answer['Entries'][0]['ErrorCode']}")
