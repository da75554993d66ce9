"""What an operation needs beside its arguments: the deployment, and who is asking."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from aws_lambda_powertools import Logger

from chatpurge.aws.clients import error_code
from chatpurge.aws.stores import Stores
from chatpurge.core.clock import Deadline
from chatpurge.core.errors import ChatpurgeError, NotFound
from chatpurge.deployment.context import Pipeline
from chatpurge.ledger import accounts
from chatpurge.purge.monitoring.connection_trial import Question, Trial
from chatpurge.purge.triggers import sweep

logger = Logger(child=True)

# API Gateway gives up after 30 s, so a call starts no more work after this long.
CALL_SECONDS = 22
# The limit for one piece of work in a call. The rest continues with a cursor or in the background.
WORK_SECONDS = 8
# The limit for one page of a list. It is short, because a person is waiting.
PAGE_SECONDS = 2

# "admin" is a customer's administrator, who is restricted to one account. Each other role is one of the
# deployment's managed IAM policies.
Role = Literal["operator", "auditor", "support", "legal", "export", "app", "admin"]


class TryAgain(ChatpurgeError):
    """Too many calls met on one row, or DynamoDB throttled this one. It is safe to repeat."""


@dataclass(frozen=True)
class Service:
    pipeline: Pipeline
    start_lanes: Callable[[], object]
    start_sweep: Callable[[], object]
    start_look: Callable[[], object] = lambda: None
    # Only the eraser can reach the connections.
    ask_eraser: Callable[[Question], Trial] | None = None
    # The queue of the offboarding events that were not acted on.
    dead_letters_url: str | None = None


@dataclass(frozen=True)
class Principal:
    role: Role
    # Whom the audit trail names. For an API call, this is the ARN that IAM authenticated.
    identity: str
    # If set, the only account that it may ask about.
    account: str | None = None
    # Asks IAM whether the caller is staff, on routes that the app shares with staff. That is slow, so it is
    # called only when the answer would reveal a hold.
    may_list_holds: Callable[[], bool] | None = None
    # True if the call came from a signed-in page, and not with the caller's own AWS credentials.
    is_session: bool = False

    @property
    def sees_holds(self) -> bool:
        """A person under a legal hold must not learn of it from the chat app or from their admin."""
        return self.role not in ("app", "admin") or (
            self.may_list_holds is not None and self.may_list_holds()
        )


@dataclass(frozen=True)
class Call:
    service: Service
    principal: Principal
    deadline: Deadline = field(default_factory=lambda: Deadline(CALL_SECONDS))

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
        """Refuse an unknown account, so that a mistyped id cannot get a receipt that says "erased"."""
        if not accounts.exists(accounts.read(self.stores, account)):
            from_rows = any(one.account is None for one in self.pipeline.settings.sources.values())
            raise NotFound.coded(
                "no_account_yet" if from_rows else "no_account", "account_id", account=account
            )

    def sweep_now(self) -> None:
        """Ask for a sweep of every source. If it cannot be started now, the schedule starts it."""
        try:
            sweep.request(self.pipeline)
            self.service.start_sweep()
        except Exception as error:
            logger.warning("The sweep is left to the schedule", extra={"error": error_code(error)})

    def nudge(self) -> None:
        """Start the work now. If that fails, the schedule starts it within a minute."""
        try:
            self.service.start_lanes()
        except Exception as error:
            logger.warning("Dispatch is left to the schedule", extra={"error": error_code(error)})
