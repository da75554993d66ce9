"""The library does only what the app's IAM policy allows. No emulator enforces `LeadingKeys`."""

from fnmatch import fnmatchcase

import pytest

from chatpurge import Gone
from chatpurge.core import keys
from chatpurge.ledger import accounts
from tests.attribute_access import partition_of
from tests.library.kit import LARGE, furnish

READ_AND_WRITE = {"GetItem", "BatchGetItem", "Query", "ConditionCheckItem", "PutItem", "UpdateItem"}
ALLOWED = {
    "chats": READ_AND_WRITE,
    "ledger": READ_AND_WRITE,
    "audit": {"PutItem"},
    "files": {"GetObject", "PutObject", "ListObjectsV2"},
    None: {"AssumeRole"},
}


def accesses(operation, params):
    """Each (store, action, request) that IAM would judge on its own."""
    if operation == "TransactWriteItems":
        for item in params["TransactItems"]:
            [(action, request)] = item.items()
            yield request["TableName"], f"{action}Item", request
    elif "RequestItems" in params:
        assert len(params["RequestItems"]) == 1, "the ledger's LeadingKeys might be applied to both tables"
        for table, request in params["RequestItems"].items():
            for key in request["Keys"] if operation == "BatchGetItem" else [None]:
                yield table, operation, {"Key": key}
    elif operation != "CreateBucket":
        # botocore builds a `CreateBucket` to learn the URL of a presigned POST, and does not send it.
        yield params.get("TableName") or params.get("Bucket"), operation, params


def test_the_library_stays_within_the_app_policy(make_world):
    world = make_world(connections={"v": {"provider": "vertex"}})
    seen, watching = [], True
    world.session.events.register(
        "before-parameter-build",
        lambda model, params, **_: seen.extend(accesses(model.name, params)) if watching else None,
    )
    # Clients copy the session's handlers when they are made, and none has been made yet.
    own = furnish(world)
    account, chat = own.account, own.loose
    world.deployment.create_account("other", retention_days=60)
    account.set_retention(14, actor="admin")
    for filters in ({}, {"user": "u1"}, {"folder_id": "f1"}):
        account.chats(**filters, cursor=account.chats(limit=1).cursor)
    account.folders()
    account.record_network_access("loose", host="example.com")
    chat.rename("new")
    chat.upload("a", max_bytes=1)
    chat.scratch_access()
    own.inside.files()
    own.folder.files()[0].read()
    for owner in ({}, {"chat_id": "loose"}, {"folder_id": "f1"}, {"chat_id": "unknown"}):
        account.track(connection="v", remote_id="r1", **owner)
    own.attached.delete()
    with world.hook("PutObject", lambda _: own.inside.delete()), pytest.raises(Gone):
        own.inside.append("user", LARGE)
    own.folder.delete()

    watching = False
    world.api("POST", "/v1/purges", account_id="acme", chat_ids=["loose"], ticket="T-1")
    world.settle()
    accounts.ensure(world.stores, "acme", attached=True)
    watching = True
    for chat_id in ("loose", "in-another-table"):
        account.track(connection="v", remote_id="late", chat_id=chat_id)

    assert {store for store, _, _ in seen} == set(ALLOWED)
    assert {(store, action) for store, action, _ in seen if action not in ALLOWED[store]} == set()
    assert all(
        (request.get("Key") or request["Prefix"]).startswith("accounts/")
        for store, _, request in seen
        if store == "files"
    )
    on_ledger = [request for store, _, request in seen if store == "ledger"]
    assert not any("IndexName" in request for request in on_ledger)
    matched = {
        next(
            (allowed for allowed in keys.APP_LEDGER_PARTITIONS if fnmatchcase(partition, allowed)), partition
        )
        for partition in map(partition_of, on_ledger)
    }
    assert matched == set(keys.APP_LEDGER_PARTITIONS)
