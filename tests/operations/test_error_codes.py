"""The API and the CLI each name an input in their own way."""

import pickle

from chatpurge.core.errors import MESSAGES, InvalidInput
from chatpurge.evidence.translation import catalogue
from tests.operations.sample import chats


def test_the_api_names_a_field_and_gives_the_code_with_its_parameters(world):
    assert world.api("PUT", "/v1/retention", 400, account_id="acme", retention_days=7) == {
        "error": "InvalidInput",
        "message": "retention_days must be one of 14, 28, 60, not 7",
        "code": "not_a_period",
        "field": "retention_days",
        "params": {"choices": "14, 28, 60", "given": 7},
    }
    answer = world.api("POST", "/v1/holds", 400, account_id="acme", user_id="u" * 129, ticket="T")
    assert (answer["code"], answer["field"], answer["params"]["size"]) == ("wrong_length", "user_id", 129)


def test_the_cli_names_flags_where_the_api_names_fields(world):
    chats(world, "a")
    both = world.cli("show", "acme", "--user", "u1", "--chat", "a")
    assert (both.code, both.err) == (2, "Error: give at most one of --user, --chat\n")
    long = world.cli("hold", "place", "acme", "--user", "u" * 129, "--ticket", "T")
    assert (long.code, long.err) == (2, "Error: --user must be 1 to 128 bytes in UTF-8, not 129\n")
    assert "; --as-given places" in world.cli("hold", "place", "acne", "--ticket", "T").err
    assert (
        "; as_given places" in world.api("POST", "/v1/holds", 404, account_id="acne", ticket="T")["message"]
    )


def test_an_error_keeps_its_code_when_it_crosses_processes():
    error = pickle.loads(pickle.dumps(InvalidInput.coded("wrong_year", "since", year=12)))
    assert (error.code, error.field) == ("wrong_year", "since")
    assert str(error) == "since must be in a year from 1000 to 9000, not 12"


def test_every_code_has_its_japanese_and_names_no_flag():
    assert set(catalogue("errors", "ja")) == set(MESSAGES.values())
    assert [code for code, text in MESSAGES.items() if "--" in text] == []
