"""What the handlers share. Clients and settings are made on first use, and reused by later invocations."""

import json
import math
import os
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

import boto3
from aws_lambda_powertools import Logger

from chatpurge.aws.clients import Clients
from chatpurge.aws.stores import Stores
from chatpurge.core import clock
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import BUNDLED_AS, Settings
from chatpurge.ledger.pace import Pacer
from chatpurge.purge.erasing import lanes

# The library's loggers are children of this one, so it must exist even though no handler uses it.
logger = Logger()

# API Gateway gives up after 30 seconds. That includes a cold start, which Lambda's timeout does not count.
HTTP_SECONDS = 20
# The remaining time lets the current step finish and the handler save its progress.
_USABLE_SHARE_OF_TIME = 0.8

Result = TypeVar("Result")
Handler = Callable[[Any, Any], Result]


def with_deadline(at_most: float = math.inf) -> Callable[[Handler[Result]], Handler[Result]]:
    """Decorates a handler, so that every `Deadline` made while it runs ends before Lambda's timeout.

    A handler that is called directly, with None as its context, is limited only by `at_most` seconds.
    """

    def decorate(handler: Handler[Result]) -> Handler[Result]:
        @wraps(handler)
        def invoke(event: Any, context: Any) -> Result:
            left = math.inf if context is None else context.get_remaining_time_in_millis() / 1000
            with clock.invocation(min(at_most, left * _USABLE_SHARE_OF_TIME)):
                return handler(event, context)

        return invoke

    return decorate


def deadline() -> clock.Deadline:
    """The deadline that `with_deadline` started for the current invocation."""
    return clock.Deadline(math.inf)


def bundled_settings(blanks: str | None) -> Settings:
    return Settings.from_bundle((Path(__file__).parent.parent / BUNDLED_AS).read_bytes(), blanks)


@cache
def stores() -> Stores:
    return Stores(settings().config(json.loads(os.environ["CHATPURGE_CONFIG"])), Clients(boto3.Session()))


@cache
def settings() -> Settings:
    return bundled_settings(os.environ.get("CHATPURGE_BLANKS"))


@cache
def pipeline() -> Pipeline:
    return Pipeline(stores(), settings())


@cache
def paced_pipeline(*, urgent: bool) -> Pipeline:
    unpaced = stores()
    return Pipeline(Stores(unpaced.config, unpaced.clients, pace=Pacer(unpaced, urgent=urgent)), settings())


def start_lanes(*, scheduled: bool = False) -> int:
    return lanes.dispatch(stores(), os.environ["CHATPURGE_WORKFLOW_ARN"], scheduled=scheduled)
