"""Whether a deploy may go on, and if not, what to tell whoever deploys."""

import json
import time
from collections.abc import Callable, Collection, Mapping
from textwrap import shorten
from typing import Any, NamedTuple

import urllib3

from chatpurge.aws.clients import Clients, error_code
from chatpurge.core.errors import InvalidInput
from chatpurge.deployment.deploy_check import concurrency, deployed, rules
from chatpurge.deployment.settings import BUNDLED_AS, Settings

# This same deploy may have granted the check its permissions a moment ago, and IAM needs seconds to apply
# them.
_WAITS_FOR_IAM = (2, 4, 8, 16, 16)


class Verdict(NamedTuple):
    objection: str | None = None
    concurrency: str = "Not checked."


def judge(
    clients: Clients,
    http: urllib3.PoolManager,
    event: Mapping[str, Any],
    read_settings: Callable[[str | None], Settings],
) -> Verdict:
    """`event` is CloudFormation's. `read_settings` gives this deploy's settings, given the tokens' values."""
    if event["RequestType"] == "Delete":
        return Verdict()
    waits = iter(_WAITS_FOR_IAM)
    while True:
        try:
            return _judge(clients, http, event, read_settings)
        except InvalidInput as error:
            return Verdict(str(error))
        except Exception as error:
            code = error_code(error)
            if not code.startswith("AccessDenied") or (seconds := next(waits, None)) is None:
                return Verdict(f"Could not read the deployment's settings, so nothing was changed: {code}")
            time.sleep(seconds)


def _judge(
    clients: Clients,
    http: urllib3.PoolManager,
    event: Mapping[str, Any],
    read_settings: Callable[[str | None], Settings],
) -> Verdict:
    # A rollback is always allowed, because a stack whose rollback fails cannot be deployed to at all. This is
    # checked first, because a rollback may send the properties of an earlier release, or token values that do
    # not fit this code's settings.
    if deployed.is_rolling_back(clients, event["StackId"]):
        return Verdict()
    asked = event["ResourceProperties"]
    settings = read_settings(asked.get("Blanks"))
    if eraser := deployed.function_name(clients, event["StackId"], asked["Eraser"]):
        if eraser != settings.function_name("erase"):
            return Verdict(
                f"This deploy has the name {settings.name}, but the deployment's eraser is {eraser}. "
                "A name cannot be changed: set `name` as it was."
            )
        if found := objection(deployed.settings_of(clients, http, eraser), settings, asked.get("Named", ())):
            return Verdict(found)
    return Verdict(concurrency=concurrency.report(clients, settings))


def objection(before: Mapping[str, Any], settings: Settings, named: Collection[str]) -> str | None:
    """Returns why the deploy must stop, or None. `before` has the deployed settings.

    The message names the settings first, because CloudFormation truncates a long one.
    """
    sentences = []
    keys = (before.get("kms_key_arn"), *before.get("other_kms_key_arns", ()))
    if lost := [key for key in keys if key and key not in settings.kms_key_arns]:
        sentences += [
            f"Stored files may be encrypted with {_listed(lost)}, and would become unreadable.",
            "Keep kms_key_arn as it was or, to change it, list earlier keys in other_kms_key_arns.",
        ]
    if found := rules.left_out(before, settings.model_dump(mode="json"), named):
        sentences += [
            f"This deploy leaves out {_listed([one.place for one in found])}, so nothing was changed.",
            "To keep a setting, name it with its deployed value. To change it on purpose, name the new "
            "value. To remove a connection, a source or an optional value, name it as null.",
            *map(_consequence, found),
            f"All deployed values are in {BUNDLED_AS}, in the code of {settings.function_name('erase')}.",
        ]
    return " ".join(sentences) or None


def _listed(names: list[str]) -> str:
    return shorten(", ".join(names), 450, placeholder=" and more")


def _consequence(one: rules.LeftOut) -> str:
    # Someone may have pasted an API key in place of a secret's name, so neither it nor its entry is printed.
    if one.place.count(".") == 1 or one.place.endswith(".secret"):
        return f"{one.place} would be removed."
    return f"{one.place} is {json.dumps(one.deployed)} and would become {json.dumps(one.default)}."
