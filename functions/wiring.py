"""What the handlers share. Each part is made on first use, and kept while the function stays warm."""

import json
import os
from functools import cache
from pathlib import Path

import boto3
from aws_lambda_powertools import Logger

from chatpurge.aws.clients import Clients
from chatpurge.aws.stores import Stores
from chatpurge.deployment.context import Pipeline
from chatpurge.deployment.settings import BUNDLED_AS, Settings
from chatpurge.ledger.pace import Pacer
from chatpurge.purge.erasing import lanes

# The library's loggers are children of this one.
logger = Logger()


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
