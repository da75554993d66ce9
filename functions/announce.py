"""Publish new audit rows as events, and copy the rows that record decisions into the history."""

from typing import Any

from chatpurge.aws.dynamo import unmarshal
from chatpurge.ledger import history
from chatpurge.purge.monitoring.outbound_events import announce
from functions import wiring


@wiring.with_deadline()
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    changes = [record["dynamodb"] for record in event["Records"] if record["eventName"] == "INSERT"]
    rows = {one["SequenceNumber"]: unmarshal(one["NewImage"]) for one in changes}
    history.keep(wiring.stores(), rows.values())
    failed = announce(wiring.stores(), rows)
    return {"batchItemFailures": [] if failed is None else [{"itemIdentifier": failed}]}
