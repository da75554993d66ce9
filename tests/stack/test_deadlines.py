"""Every handler starts one deadline, which ends before Lambda or API Gateway gives up."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from chatpurge.core import clock
from functions import wiring

VERBS = sorted({path.stem for path in Path(wiring.__file__).parent.glob("*.py")} - {"__init__", "wiring"})


class Started(Exception):
    pass


def lambda_context(seconds):
    return SimpleNamespace(get_remaining_time_in_millis=lambda: seconds * 1000)


@pytest.mark.parametrize("verb", VERBS)
def test_a_handler_begins_by_starting_its_deadline(verb):
    handler = import_module(f"functions.{verb}").handler
    with mock.patch.object(clock, "invocation", side_effect=Started) as invocation, pytest.raises(Started):
        handler({}, lambda_context(900))
    invocation.assert_called_once_with(
        {"serve": 20, "render": 20, "register": 20, "check_store": 180}.get(verb, 720)
    )


def test_work_in_a_handler_cannot_outlast_the_invocation_and_later_work_can():
    @wiring.with_deadline(20)
    def handler(event, context):
        return wiring.deadline(), clock.Deadline(3600)

    whole, part = handler({}, lambda_context(10))
    assert whole.at == part.at
    assert whole.left <= 8
    assert clock.Deadline(3600).at > whole.at
