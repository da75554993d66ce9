"""Calls to one AgentCore memory, spaced out to stay within the service's quotas."""

from collections.abc import Hashable, Iterator
from typing import Any

from botocore import xform_name

from chatpurge.aws.throttle import Throttle
from chatpurge.connectors.access import Access, as_fault
from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.connections import AgentCoreMemoryConnection
from chatpurge.core import clock

# Half of each default quota, which is for the whole AWS account: the app and the other lanes share it.
_CALLS_A_SECOND = {"ListEvents": 100, "ListMemoryRecords": 15}
_OTHER_CALLS_A_SECOND = 10
# Just under the quotas for one session, which nobody else uses once its chat is hidden.
_CALLS_A_SECOND_IN_A_SESSION = {"DeleteEvent": 4.8, "ListEvents": 19}
# No call starts with less time than this, so that running out is not mistaken for a timeout.
_LAST_SECONDS = 1.0

NOT_FOUND = "AgentCore:ResourceNotFoundException"
THROTTLED = "AgentCore:ThrottledException"


class MemoryCalls:
    def __init__(self, connection: AgentCoreMemoryConnection, access: Access) -> None:
        self._connection = connection
        self._access = access
        self._throttle = Throttle()

    def call(self, operation: str, deadline: float, **arguments: Any) -> Any:
        self._wait_turn(operation, arguments, deadline)
        service = "bedrock-agentcore-control" if operation == "GetMemory" else "bedrock-agentcore"
        with as_fault("AgentCore"):
            client = self._access.client(
                service, self._connection.region, deadline, self._connection.base_url
            )
            return getattr(client, xform_name(operation))(memoryId=self._connection.memory, **arguments)

    def listed(self, operation: str, items: str, deadline: float, **arguments: Any) -> Iterator[list[Any]]:
        """Yield the pages of a listing.

        Call `GetMemory` first: a missing memory gets the same answer as an unknown actor.
        """
        following: dict[str, str] = {}
        while True:
            try:
                page = self.call(operation, deadline, maxResults=100, **arguments, **following)
            except Fault as fault:
                if fault.code == NOT_FOUND and not following:
                    return
                raise
            if items not in page:
                raise Fault("AgentCore:BadAnswer")
            yield page[items]
            if not page.get("nextToken"):
                return
            following = {"nextToken": page["nextToken"]}

    def _wait_turn(self, operation: str, arguments: dict[str, Any], deadline: float) -> None:
        costs: dict[Hashable, float] = {operation: 1 / _CALLS_A_SECOND.get(operation, _OTHER_CALLS_A_SECOND)}
        if operation in _CALLS_A_SECOND_IN_A_SESSION:
            session = (operation, arguments["actorId"], arguments["sessionId"])
            costs[session] = 1 / _CALLS_A_SECOND_IN_A_SESSION[operation]
        if not self._throttle.wait(costs, at_most=clock.seconds_until(deadline) - _LAST_SECONDS):
            raise Fault("OutOfTime")
