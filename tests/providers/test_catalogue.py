from datetime import UTC, datetime, timedelta
from itertools import product
from typing import get_args

import pytest
from pydantic import ValidationError

from chatpurge.catalogue.catalogue import Catalogue, Overrides, TrackedOutcome
from chatpurge.catalogue.catalogue_terms import Kind
from chatpurge.core.kinds import KINDS
from chatpurge.core.phrases import text
from chatpurge.core.receipt import RemainingCopy
from chatpurge.evidence.receipt_phrases import translated

TRACKED = datetime(2026, 12, 1, tzinfo=UTC)
SETTLED = datetime(2026, 12, 20, tzinfo=UTC)
CONTRACT = {"source": "ZDR amendment of 2026-04-01", "checked": "2026-12-01"}
LUNA = "global.openai.gpt-6-luna"


def remaining(provider="bedrock", model=LUNA, outcome="deleted", *, overrides=None, **changes):
    call = {"region": "ap-northeast-1", "kind": "response", "tracked_at": TRACKED, "settled_at": SETTLED}
    catalogue = Catalogue(Overrides.model_validate(overrides or {}))
    facts = catalogue.remaining(provider=provider, model=model, outcome=outcome, **call | changes)
    return list(map(RemainingCopy.of, facts))


def bounds(copies):
    return [(copy.bound, copy.days, copy.lapses_at) for copy in copies]


def after(start, days):
    return start + timedelta(days=days)


@pytest.mark.parametrize("outcome", ["deleted", "seen"])
def test_the_abuse_copy_outlives_a_deleted_or_unstored_response(outcome):
    copies = remaining(outcome=outcome)
    assert bounds(copies) == [("up_to", 30, after(TRACKED, 30))]
    assert (copies[0].holder, copies[0].place) == ("AWS", "Any commercial AWS Region; can be outside Japan")


@pytest.mark.parametrize("outcome", ["pending", "undeletable", "waived"])
def test_a_response_that_was_not_deleted_remains_itself(outcome):
    copies = remaining(outcome=outcome)
    assert bounds(copies) == [("exactly", 30, after(TRACKED, 30)), ("up_to", 30, after(TRACKED, 30))]
    assert copies[0].what.startswith("Stored response")


def test_not_found_does_not_prove_erasure():
    stored, _ = remaining(outcome="not_found")
    assert (stored.bound, stored.lapses_at) == ("up_to", after(TRACKED, 30))
    assert "does not prove" in stored.note
    assert bounds(remaining("openai", None, "not_found", kind="file"))[0] == ("until_deleted", None, None)


@pytest.mark.parametrize(("kind", "days", "start"), [("completion", 30, TRACKED), ("container", 1, SETTLED)])
def test_what_is_ordinarily_not_found_keeps_its_line_and_gets_an_end(kind, days, start):
    copies = remaining("openai", "gpt-5", "not_found", kind=kind)
    assert copies[0].what.endswith("(if it still exists)")
    assert bounds(copies)[0] == ("up_to", days, after(start, days))
    assert all(copy.lapses_at for copy in copies)


@pytest.mark.parametrize("kind", ["completion", "container"])
@pytest.mark.parametrize("outcome", ["pending", "undeletable", "waived"])
def test_one_that_may_well_be_there_gets_no_such_end(kind, outcome):
    assert bounds(remaining("openai", "gpt-5", outcome, kind=kind))[0] == ("unknown", None, None)


def test_a_deployments_own_bound_also_holds_for_what_is_not_found():
    overrides = {"openai": CONTRACT | {"copies": {"stored-completion": {"bound": "until_deleted"}}}}
    copies = remaining("openai", "gpt-5", "not_found", kind="completion", overrides=overrides)
    assert bounds(copies)[0] == ("until_deleted", None, None)


@pytest.mark.parametrize("provider", Catalogue().providers)
def test_every_kind_that_can_be_tracked_is_in_the_catalogue_and_in_japanese(provider):
    terms = Catalogue().providers[provider]
    stored = {kind for entry in terms.copies.values() if entry.stored for kind in entry.kinds}
    assert {name for name, kind in KINDS[provider].items() if kind.deletable} <= stored
    assert set(KINDS[provider]) <= set(get_args(Kind))
    for kind, outcome in product(KINDS[provider], get_args(TrackedOutcome)):
        copies = remaining(provider, next(iter(terms.models)), outcome, kind=kind)
        phrases = [
            text(kind.replace("_", " ")),
            *(one for copy in copies for one in (copy.line.what, *copy.line.notes)),
        ]
        assert [str(one) for one in phrases if translated(one, "ja") == str(one)] == []


def test_what_an_agent_writes_by_itself_counts_from_deletion():
    copies = remaining("anthropic", "claude-opus-5", kind="session")
    assert bounds(copies) == [("up_to", 30, after(SETTLED, 30)), ("up_to", 731, after(SETTLED, 731))]


def test_geminis_log_of_a_call_remains_beside_its_abuse_log():
    copies = remaining("gemini", "gemini-2.5-pro", "seen")
    assert bounds(copies) == [("up_to", 55, after(TRACKED, 55)), ("exactly", 55, after(TRACKED, 55))]


def test_a_clock_that_starts_at_deletion_counts_from_it():
    assert bounds(remaining("openai", None, kind="vector_store")) == [
        ("up_to", 30, after(TRACKED, 30)),
        ("exactly", 30, after(SETTLED, 30)),
    ]


@pytest.mark.parametrize(
    ("outcome", "settled_at"),
    [("deleted", None), ("pending", None), ("waived", SETTLED), ("undeletable", SETTLED)],
)
def test_a_clock_that_starts_at_deletion_gives_no_date_without_one(outcome, settled_at):
    copies = remaining("openai", None, outcome, kind="vector_store", settled_at=settled_at)
    assert bounds(copies)[-1] == ("exactly", 30, None)


def test_disagreeing_bounds_give_no_date():
    copies = remaining(model="us.anthropic.claude-fable-5-1")
    assert bounds(copies) == [("at_least", 30, None)]
    assert "up to 30 days (AWS); at least 30 days (Anthropic)" in copies[0].note


def test_two_years_never_end_early_over_a_leap_day():
    latest = max(copy.lapses_at for copy in remaining("anthropic", "claude-opus-5", "seen"))
    assert latest >= TRACKED.replace(year=2028)


def test_only_exactly_and_up_to_ever_give_a_date_and_none_is_past_longest_days():
    catalogue = Catalogue()
    call = {"region": None, "tracked_at": TRACKED, "settled_at": TRACKED}
    dated = set()
    for provider, terms in catalogue.providers.items():
        limit = after(TRACKED, catalogue.longest_days([provider]))
        for model, kind, outcome in product(terms.models, get_args(Kind), get_args(TrackedOutcome)):
            for copy in catalogue.remaining(
                provider=provider, model=model, kind=kind, outcome=outcome, **call
            ):
                if copy.lapses_at:
                    dated.add(copy.bound)
                    assert copy.lapses_at <= limit
    assert dated == {"exactly", "up_to"}


def test_longest_days_covers_only_the_named_providers():
    longest = Catalogue().longest_days
    assert (longest(["bedrock"]), longest(["gemini", "vertex", "lambda"]), longest([])) == (30, 90, 0)


@pytest.mark.parametrize("provider", ["bedrock", "openai", "anthropic", "gemini", "vertex", "mistral"])
@pytest.mark.parametrize("model", ["brand-new-1", None])
def test_an_unknown_model_or_provider_is_unknown(provider, model):
    assert bounds(remaining(provider, model))[-1] == ("unknown", None, None)


def test_an_undeleted_kind_that_is_not_listed_is_unknown():
    copies = remaining(model="openai.gpt-oss-20b", outcome="undeletable", kind="file")
    assert [(copy.what, copy.bound) for copy in copies] == [("Stored file", "unknown")]


@pytest.mark.parametrize(
    "model",
    [
        *(f"{prefix}anthropic.claude-opus-5" for prefix in ("", "global.", "us.", "jp.", "apac.", "eu.")),
        "claude-opus-5",
        "openai.gpt-oss-120b-1:0",
        "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-opus-5-v1:0:200k",
        "arn:aws:bedrock:ap-northeast-1:111122223333:inference-profile/jp.anthropic.claude-opus-5",
    ],
)
def test_a_listed_model_is_found_under_its_profiles_arns_and_versions(model):
    assert remaining(model=model) == []


@pytest.mark.parametrize(
    "model",
    [
        "anthropic.claude-opus-50",
        "anthropic.claude-opus-5-1",
        "anthropic.claude-opus-5-1:0",
        "anthropic.claude-opus-5-preview",
        "openai.gpt-oss-20b-tuned",
        "acme.claude-opus-5",
        "xx.anthropic.claude-opus-5",
        "us.us.anthropic.claude-opus-5",
        "global.",
        "arn:aws:bedrock:us-east-1:111122223333:custom-model/anthropic.claude-opus-5",
        "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/a1b2c3",
    ],
)
def test_a_look_alike_name_is_unknown(model):
    assert bounds(remaining(model=model)) == [("unknown", None, None)]


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai", "gpt-4o-2024-08-06"),
        ("anthropic", "claude-haiku-4-5-20251001"),
        ("gemini", "models/gemini-2.5-flash"),
        ("vertex", "projects/p/locations/us/publishers/google/models/gemini-2.5-pro"),
    ],
)
def test_other_providers_snapshots_and_paths_are_found(provider, model):
    assert {copy.bound for copy in remaining(provider, model, "seen")} in ({"up_to"}, {"exactly", "up_to"})


@pytest.mark.parametrize(
    ("model", "place"),
    [
        ("openai.gpt-6-sol", "ap-northeast-1 (Japan)"),
        ("jp.openai.gpt-6-sol", "An AWS Region in Japan"),
        ("apac.openai.gpt-6-sol", "An AWS Region in Asia Pacific; can be outside Japan"),
        ("arn:aws:bedrock:eu-west-1::foundation-model/openai.gpt-6-sol", "eu-west-1 (Ireland)"),
        (
            "arn:aws:bedrock:::foundation-model/openai.gpt-6-sol",
            "Any commercial AWS Region; can be outside Japan",
        ),
    ],
)
def test_the_place_follows_the_profile(model, place):
    assert [copy.place for copy in remaining(model=model)] == [place]


@pytest.mark.parametrize("model", [None, "gpt-6.1-sol", "xx.openai.gpt-6-sol", "arn:aws:bedrock:a:1:other/x"])
def test_an_id_that_may_hide_a_profile_promises_no_region(model):
    assert all("can be outside Japan" in copy.place for copy in remaining(model=model))


def test_a_contract_removes_a_copy_for_its_deployment_alone():
    overrides = {"bedrock": CONTRACT | {"remove": ["flagged-traffic"]}}
    assert remaining(overrides=overrides) == []
    assert bounds(remaining(model="acme.new-1", overrides=overrides)) == [("unknown", None, None)]
    assert len(remaining()) == 1


def test_an_override_changes_a_term_and_adds_a_model_with_its_copy():
    model = "amazon.nova-pro"
    log = {"what": "Log", "why": "Support", "bound": "up_to", "days": 400, "models": [model]}
    copies = {"log": log, "flagged-traffic": {"bound": "until_deleted"}}
    overrides = {"bedrock": CONTRACT | {"models": {model: {}}, "copies": copies}}
    assert bounds(remaining(overrides=overrides)) == [("until_deleted", None, None)]
    assert bounds(remaining(model=f"us.{model}-v1:0", overrides=overrides)) == [
        ("up_to", 400, after(TRACKED, 400))
    ]
    parsed = Overrides.model_validate(overrides)
    assert Overrides.model_validate_json(parsed.model_dump_json()) == parsed
    assert Catalogue(parsed).longest_days(["bedrock"]) == 400


def test_overrides_are_empty_by_default():
    assert Overrides().model_dump_json() == "{}"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"bedrock": CONTRACT | {"models": {"gpt-6-luna": {}}}}, "write gpt-6-luna as openai.gpt-6-luna"),
        ({"bedrock": CONTRACT | {"models": {"us.amazon.nova-pro": {}}}}, "as amazon.nova-pro"),
        ({"azure": CONTRACT}, "'bedrock', 'openai'"),
        ({"openai": {"remove": ["abuse-log"]}}, "openai.source"),
        ({"openai": CONTRACT | {"remove": ["abuse"]}}, "no copy is called abuse; use stored-response"),
        ({"openai": CONTRACT | {"zdr": True}}, "openai.zdr"),
        ({"openai": CONTRACT | {"copies": {"abuselog": {"days": 3}}}}, "openai.copies.abuselog.what"),
        ({"openai": CONTRACT | {"copies": {"file": {"bound": "up_to"}}}}, "up_to needs days"),
        ({"openai": CONTRACT | {"copies": {"file": {"days": 3}}}}, "until_deleted takes no days"),
        ({"openai": CONTRACT | {"copies": {"abuse-log": {"days": 0}}}}, "greater than 0"),
        ({"openai": CONTRACT | {"copies": {"abuse-log": {"models": ["gpt5"]}}}}, "names gpt5"),
        ({"openai": CONTRACT | {"remove": ["file"], "copies": {"file": {}}}}, "both removed and changed"),
    ],
)
def test_a_mistake_in_an_override_is_named(overrides, message):
    with pytest.raises(ValidationError, match=message):
        Overrides.model_validate(overrides)
