"""Reads the settings that are deployed now from the eraser function.

Every release has put all its settings into the functions' code, and the values of tokens into their
environment. That record is complete, and a rollback restores it, so the check keeps no record of its own.
"""

import json
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit
from zipfile import ZipFile

import urllib3

from chatpurge.aws.clients import Clients
from chatpurge.deployment.settings import BUNDLED_AS, fill_blanks


class DownloadFailed(Exception):
    """The function's code could not be downloaded from the URL that Lambda gave."""


def is_rolling_back(clients: Clients, stack_id: str) -> bool:
    (stack,) = clients["cloudformation"].describe_stacks(StackName=stack_id)["Stacks"]
    return "ROLLBACK" in stack["StackStatus"]


def function_name(clients: Clients, stack_id: str, logical_id: str) -> str | None:
    """None if the stack does not have the function yet."""
    pages = clients["cloudformation"].get_paginator("list_stack_resources").paginate(StackName=stack_id)
    for resource in pages.search("StackResourceSummaries[]"):
        if resource["LogicalResourceId"] == logical_id and resource["ResourceStatus"] != "CREATE_FAILED":
            return resource.get("PhysicalResourceId") or None
    return None


def settings_of(clients: Clients, http: urllib3.PoolManager, function: str) -> dict[str, Any]:
    """Returns the settings unvalidated, since this release may reject what an earlier one deployed."""
    found = clients["lambda"].get_function(FunctionName=function)
    # The emulator's link says `http` even when the emulator speaks only TLS.
    scheme = urlsplit(clients["lambda"].meta.endpoint_url).scheme
    code = http.request("GET", urlsplit(found["Code"]["Location"])._replace(scheme=scheme).geturl())
    if code.status != 200:
        raise DownloadFailed
    with ZipFile(BytesIO(code.data)) as archive:
        bundled = archive.read(BUNDLED_AS)
    variables = found["Configuration"].get("Environment", {}).get("Variables", {})
    return dict(json.loads(fill_blanks(bundled, variables.get("CHATPURGE_BLANKS"))))
