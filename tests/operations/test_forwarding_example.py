"""The example that forwards Cognito's, Auth0's and Stripe's deletions, with chatpurge behind it."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.operations.sample import chats, deliver, stored_chats

EXAMPLE = Path(__file__).parents[2] / "examples/forward_offboarding.py"
COGNITO = {"eventName": "AdminDeleteUser", "eventID": "382ae09a-151d", "additionalEventData": {"sub": "u1"}}
USER = {"user_id": "u1", "email": "Secret@example.com", "app_metadata": {"account_ids": ["acme", "beta"]}}
AUTH0 = {"id": "evt_1", "type": "user.deleted", "data": {"object": USER}}
CUSTOMER = {"email": "Secret@example.com", "metadata": {"account_id": "acme"}}
STRIPE = {"id": "evt_1", "type": "customer.deleted", "livemode": True, "data": {"object": CUSTOMER}}


@pytest.mark.parametrize(
    ("source", "detail", "gone"),
    [
        ("aws.cognito-idp", COGNITO, {"acme-u1"}),
        ("aws.cognito-idp", COGNITO | {"errorCode": "AccessDenied"}, set()),
        ("aws.cognito-idp", COGNITO | {"eventName": "AdminGetUser"}, set()),
        ("aws.partner/auth0.com/t/events", AUTH0, {"acme-u1", "beta-u1"}),
        ("aws.partner/auth0.com/t/events", AUTH0 | {"type": "user.updated"}, set()),
        ("aws.partner/stripe.com/ed_1", STRIPE, {"acme-u1", "acme-u2"}),
        ("aws.partner/stripe.com/ed_1", STRIPE | {"livemode": False}, set()),
    ],
)
def test_only_a_real_deletion_is_forwarded_and_purges_whom_it_names(world, monkeypatch, source, detail, gone):
    everyone = {f"{account}-{user}": (account, user) for account in ("acme", "beta") for user in ("u1", "u2")}
    for chat_id, (account, user) in everyone.items():
        chats(world, chat_id, account=account, user=user)

    def put_events(Entries):
        [sent] = Entries
        assert "Secret" not in sent["Detail"]
        event = {
            "source": sent["Source"],
            "detail-type": sent["DetailType"],
            "time": sent["Time"].isoformat(),
        }
        deliver(world, event | {"detail": json.loads(sent["Detail"])})
        return {"FailedEntryCount": 0}

    monkeypatch.setenv("ACCOUNT_ID", "acme")
    monkeypatch.setattr("boto3.client", lambda _: SimpleNamespace(put_events=put_events))
    event = {"source": source, "detail": detail, "time": f"{world.now:%Y-%m-%dT%H:%M:%SZ}"}
    runpy.run_path(str(EXAMPLE))["handler"](event, None)
    world.run_for(days=4)
    assert stored_chats(world) == everyone.keys() - gone
    if gone:
        assert world.receipt(ticket=detail.get("id") or detail["eventID"])["state"] == "confirmed"
