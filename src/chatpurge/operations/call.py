"""What an operation needs beside its arguments: the deployment, and who is asking."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.core.errors import NotFound
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts
from chatpurge.purge.monitoring.connection_trial import Question, Trial

logger = Logger(child=True)

# API Gateway gives up after 30 s. Longer work stops here, and goes on by cursor or in the background.
WORK_SECONDS = 8
# A person is waiting for a page of a list.
PAGE_SECONDS = 2

# An admin is a customer's, and is bound to one account. The others are the deployment's managed policies.
Role = Literal["operator", "auditor", "support", "legal", "export", "app", "admin"]


@dataclass(frozen=True)
class Service:
    pipeline: Pipeline
    start_lanes: Callable[[], object]
    start_sweep: Callable[[], object]
    start_look: Callable[[], object] = lambda: None
    # Only the eraser can reach the connections.
    ask_eraser: Callable[[Question], Trial] | None = None


@dataclass(frozen=True)
class Principal:
    role: Role
    # For the audit trail. Of a call of the API, the ARN that IAM authenticated.
    identity: str
    # If set, the only account that it may ask about.
    account: str | None = None
    # For a caller that is only known to be at least the app. It is slow, and so asked only if it matters.
    may_list_holds: Callable[[], bool] | None = None
    # It came through the pages, and not with credentials of its own.
    is_session: bool = False

    @property
    def sees_holds(self) -> bool:
        """Whoever is under a hold must not learn it from the chat app or from their admin."""
        return self.role not in ("app", "admin") or (
            self.may_list_holds is not None and self.may_list_holds()
        )


@dataclass(frozen=True)
class Call:
    service: Service
    principal: Principal

    @property
    def pipeline(self) -> Pipeline:
        return self.service.pipeline

    @property
    def stores(self) -> Stores:
        return self.service.pipeline.stores

    def actor(self, on_behalf_of: str | None = None) -> str:
        caller = self.principal.identity
        return caller if on_behalf_of is None else f"{caller} for {on_behalf_of}"

    def known_account(self, account: str) -> None:
        """A mistyped id must not earn a receipt that says all is erased."""
        if not accounts.exists(accounts.read(self.stores, account)):
            from_rows = any(one.account is None for one in self.pipeline.settings.sources.values())
            hint = "; those of an attached app are known once a sweep has met them" * from_rows
            raise NotFound(f"there is no account {account!r}{hint}")

    def nudge(self) -> None:
        """Start the work now. If that fails, the schedule starts it within a minute."""
        try:
            self.service.start_lanes()
        except Exception as error:
            logger.warning("Dispatch is left to the schedule", extra={"error": error_code(error)})
