"""The one retry loop, as the client of chatpurge's own API uses it. `test_deleting.py` has the providers'."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import EndpointConnectionError

from chatpurge.aws.api import Api

DOWN = EndpointConnectionError(endpoint_url="http://127.0.0.1")


@pytest.mark.parametrize(
    ("script", "repeatable", "last", "unused"),
    [
        ([503, DOWN, 429, 200, 500], True, 200, 1),
        ([404, 200], True, 404, 1),
        ([503] * 6, True, 503, 1),
        ([DOWN] * 6, True, DOWN, 1),
        ([503, 200], False, 503, 1),
    ],
)
def test_only_a_repeatable_call_is_sent_again_and_at_most_five_times(world, script, repeatable, last, unused):
    script = list(script)

    def send(_):
        if (one := script.pop(0)) is DOWN:
            raise one
        return SimpleNamespace(status_code=one)

    api = Api(world.stores.clients, "http://127.0.0.1", "us-east-1")
    api._http = SimpleNamespace(send=send)
    try:
        outcome = api.send("GET", "/v1/status", None, repeatable=repeatable).status_code
    except EndpointConnectionError as error:
        outcome = error
    assert (outcome, len(script)) == (last, unused)
