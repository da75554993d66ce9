"""One topic, asked of one table, bucket or Region."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.aws.clients import error_code
from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.core.paging import Page, pages
from chatpurge.ledger.findings import Finding, Topic

# Gives the client of a service in a Region.
Connect = Callable[[str, str], Any]
# The fields of a finding that say for how long it keeps what.
Lasting = dict[str, Any]

UNTIL_DELETED: Lasting = {"bound": "until_deleted"}
UNKNOWN: Lasting = {"bound": "unknown"}
MINUTE = 60 * clock.SECOND
_REFUSALS = ("AccessDenied", "NotFound", "NoSuch")


def for_days(days: float) -> Lasting:
    return {"bound": "up_to", "days": days}


class OutOfTime(Exception):
    pass


class UnexpectedAnswer(Exception):
    pass


@dataclass
class Question:
    topic: Topic
    store: str
    # The table's or the bucket's. Empty for a Region.
    name: str
    region: str
    connect: Connect
    deadline: Deadline
    # By resource, what earlier looks found and none has found gone.
    known: dict[str, Finding]
    found: list[Finding] = field(default_factory=list)
    # With it, `found` may lack something.
    error: str | None = None
    text: str | None = None

    def ask(self, service: str, operation: str, *, none_if: Collection[str] = (), **arguments: Any) -> Any:
        """`none_if` has the codes by which the service says that nothing is set up."""
        if self.deadline.passed:
            raise OutOfTime
        try:
            return getattr(self.connect(service, self.region), operation)(**arguments)
        except ClientError as error:
            if error_code(error) in none_if:
                return {}
            raise

    def listed(
        self,
        service: str,
        operation: str,
        key: str,
        tokens: tuple[str, str] = ("NextToken", "NextToken"),
        **arguments: Any,
    ) -> Iterator[Any]:
        """Not by a paginator: `list_exports` has none, and each page must mind the deadline."""

        def read(token: str | None) -> Page[Any]:
            answer = self.ask(service, operation, **arguments, **({tokens[0]: token} if token else {}))
            return Page(answer.get(key, ()), answer.get(tokens[1]) or None)

        return (item for page in pages(read) for item in page.items)

    def add(self, resource: str, what: str, lasting: Lasting, **more: Any) -> None:
        named = {"topic": self.topic, "store": self.store, "resource": resource, "what": what}
        self.found.append(Finding(**{"place": self.region} | named | more | lasting))

    def add_after_reading(self, resource: str, what: str, read: Callable[[], Lasting], **more: Any) -> None:
        """For a copy whose end takes another call.

        A receipt never takes back that it knows no end. So that is said only of a new copy, and only if
        the call will fail next time too.
        """
        try:
            lasting = read()
        except (ClientError, BotoCoreError) as error:
            self.error = code = error_code(error)
            if resource in self.known or not any(word in code for word in _REFUSALS):
                return
            lasting = UNKNOWN
        self.add(resource, what, lasting, **more)
