"""A question to AWS about one topic, such as backups, for one table, bucket or Region."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.aws.clients import error_code
from chatpurge.core import clock
from chatpurge.core.clock import Deadline
from chatpurge.core.paging import Page, pages
from chatpurge.core.phrases import Phrase
from chatpurge.ledger.findings import Finding, Topic

# Gives the client of a service in a Region.
Connect = Callable[[str, str], Any]
# The fields of a `Finding` that say how long the copy lasts and which period's data it holds.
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
    # The name of the table or the bucket. It is empty for a question about a Region.
    name: str
    region: str
    connect: Connect
    deadline: Deadline
    # The findings of earlier looks that are still open, by resource.
    known: dict[str, Finding]
    found: list[Finding] = field(default_factory=list)
    # If this is set, `found` may be incomplete.
    error: str | None = None
    text: str | None = None

    def ask(self, service: str, operation: str, *, none_if: Collection[str] = (), **arguments: Any) -> Any:
        """Calls AWS. An error code in `none_if` means that the feature is not set up, and gives `{}`."""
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
        """Yields the items of every page. `tokens` names the page token in the request and in the answer.

        It uses no botocore paginator, because `list_exports` has none and `ask` must check the deadline.
        """

        def read(token: str | None) -> Page[Any]:
            answer = self.ask(service, operation, **arguments, **({tokens[0]: token} if token else {}))
            return Page(answer.get(key, ()), answer.get(tokens[1]) or None)

        return (item for page in pages(read) for item in page.items)

    def add(self, resource: str, what: Phrase, lasting: Lasting, **more: Any) -> None:
        named = {"topic": self.topic, "store": self.store, "resource": resource, "what": what}
        self.found.append(Finding(**{"place": self.region} | named | more | lasting))

    def add_after_reading(
        self, resource: str, what: Phrase, read: Callable[[], Lasting], **more: Any
    ) -> None:
        """Adds a copy whose retention must be read with a further call, `read`.

        Once a receipt has listed a copy with an unknown end, it always does. So if `read` fails, the copy is
        added as unknown only if it is new and the error is permanent, such as AccessDenied. Otherwise the
        next look tries again.
        """
        try:
            lasting = read()
        except (ClientError, BotoCoreError) as error:
            self.error = code = error_code(error)
            if resource in self.known or not any(word in code for word in _REFUSALS):
                return
            lasting = UNKNOWN
        self.add(resource, what, lasting, **more)
