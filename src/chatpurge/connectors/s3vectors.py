"""Amazon S3 Vectors. It deletes by key alone, so the app tracks its keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from chatpurge.aws.parallel import chunks
from chatpurge.aws.throttle import Throttle
from chatpurge.connectors.access import Access, as_fault
from chatpurge.connectors.breaker import Fault
from chatpurge.connectors.connections import S3VectorsConnection
from chatpurge.connectors.owners import Owners
from chatpurge.connectors.protocol import Subject, SubjectKind
from chatpurge.core.copies import Attempt

KEYS_A_DELETE = 500
KEYS_A_GET = 100
# An index takes 2,500 writes and deletes of vectors a second, and the live app needs most of them.
_SECONDS_BETWEEN_DELETES = 0.5
# A value of `Attempt.state`: the vector existed, and its delete was sent.
_SENT = "sent"


@dataclass(frozen=True)
class S3Vectors:
    connection: S3VectorsConnection
    access: Access

    kinds = frozenset[SubjectKind]({"copy"})
    keeps = ()

    def erase(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[Attempt | None]:
        sent_before = {one.id for one in subjects if one.state == _SENT}
        sent = set(sent_before)
        answers: dict[str, Attempt] = {}
        # The service refuses a call that names a key twice.
        wanted = list(dict.fromkeys(one.id for one in subjects))
        throttle = Throttle()
        try:
            for part in chunks(wanted, KEYS_A_DELETE):
                throttle.wait({"delete": _SECONDS_BETWEEN_DELETES})
                left = self._stored(part, deadline)
                if left:
                    sent.update(left)
                    self._call("delete_vectors", left, deadline)
                    left = self._stored(left, deadline)
                answers |= {key: Attempt("deleted" if key in sent else "not_found") for key in part}
                answers |= dict.fromkeys(left, Attempt("pending", "StillThere", state=_SENT))
        except Fault as fault:
            # A key that there was no time for has not failed: it must neither back off nor be waived.
            for key in sent - sent_before if fault.code == "OutOfTime" else wanted:
                answers.setdefault(key, Attempt("pending", fault.code, state=_SENT if key in sent else None))
        return [answers.get(one.id) for one in subjects]

    def remaining(self, subjects: Sequence[Subject], deadline: float, owners: Owners) -> list[int | None]:
        # With no key to ask for, a wrong index must still be an error.
        wanted = list(dict.fromkeys(one.id for one in subjects)) or ["-"]
        stored = set(self._stored(wanted, deadline))
        return [int(one.id in stored) for one in subjects]

    def _stored(self, wanted: Sequence[str], deadline: float) -> list[str]:
        """The keys that exist. The call asks for neither data nor metadata, which are content."""
        pages = (self._call("get_vectors", part, deadline) for part in chunks(wanted, KEYS_A_GET))
        return [vector["key"] for page in pages for vector in page["vectors"]]

    def _call(self, operation: str, wanted: Sequence[str], deadline: float) -> Any:
        index = {"vectorBucketName": self.connection.bucket, "indexName": self.connection.index}
        with as_fault("S3Vectors"):
            client = self.access.client(
                "s3vectors", self.connection.region, deadline, self.connection.base_url
            )
            return getattr(client, operation)(**index, keys=list(wanted))
