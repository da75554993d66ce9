"""Render the pages. This function may call one route of the API, and has no access to any store."""

import os
from functools import cache
from typing import Any

import boto3

from chatpurge.aws.api import Api
from chatpurge.aws.clients import Clients
from chatpurge.web import app
from chatpurge.web.visit import Site
from functions import wiring


@cache
def _site() -> Site:
    session = boto3.Session()
    # This timeout is shorter than the function's, so that the visitor gets an error page if the API is slow.
    api = Api(Clients(session), os.environ["CHATPURGE_API_URL"], session.region_name, seconds=26)
    return Site(wiring.settings(), api)


@wiring.with_deadline(wiring.HTTP_SECONDS)
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return app.serve(_site(), event)
