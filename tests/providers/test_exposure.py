import json

import pytest
import typer
from typer.testing import CliRunner

from chatpurge.cli.exposure import exposure
from chatpurge.cli.options import out
from chatpurge.core.errors import InvalidInput

LUNA = ("--provider", "bedrock", "--model", "global.openai.gpt-6-luna", "--region", "ap-northeast-1")


def run(*arguments):
    app = typer.Typer()
    app.command()(exposure)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def report(*arguments):
    return json.loads(run(*arguments, "--json"))


def durations(copies):
    return {copy["id"]: copy["duration"] for copy in copies}


def test_luna_from_tokyo_has_two_copies_that_can_be_outside_japan():
    found = report(*LUNA)
    assert durations(found["copies"]) == {
        "stored-response": "30 days from the call",
        "flagged-traffic": "up to 30 days from the call",
    }
    assert [copy["deletable"] for copy in found["copies"]] == [True, False]
    assert all("can be outside Japan" in copy["place"] for copy in found["copies"])
    assert found["mode_none_possible"] is False


def test_the_abuse_copy_remains_with_no_store():
    assert durations(report(*LUNA, "--no-store")["copies"]) == {
        "flagged-traffic": "up to 30 days from the call"
    }


FABLE = "up to 30 days (AWS); at least 30 days (Anthropic)"


@pytest.mark.parametrize(
    ("provider", "model", "copy", "duration", "phrases"),
    [
        (
            "bedrock",
            "openai.gpt-oss-20b",
            "stored-response",
            "30 days from the call",
            ["input included", "recite"],
        ),
        *(
            ("bedrock", f"openai.gpt-6-{name}", "flagged-traffic", "up to 30 days from the call", phrases)
            for name in ("astra", "sol", "luna")
            for phrases in [["None stated", "whatever store is", "ZDR", "AWS account team"]]
        ),
        ("bedrock", "anthropic.claude-fable-5", "all-traffic", FABLE, ["AWS staff may review", "aws_review"]),
        ("bedrock", "anthropic.claude-fable-5-1", "all-traffic", FABLE, ["all traffic"]),
        ("openai", "gpt-6-luna", "abuse-log", "up to 30 days from the call", ["Longer where the law"]),
        ("openai", "gpt-6-luna", "abuse-log-after-deletion", "up to 30 days from deletion", ["deleted file"]),
        ("openai", "gpt-6-luna", "stored-response", "at least 30 days from the call", []),
        ("openai", "gpt-6-luna", "conversation", "until deleted", []),
        (
            "openai",
            "gpt-6-luna",
            "file",
            "until deleted",
            ["purpose=batch", "outside zero", "1 hour to 30 days"],
        ),
        ("gemini", "gemini-3.5-flash", "abuse-log", "55 days from the call", ["prompts and output"]),
        (
            "vertex",
            "gemini-3.5-flash",
            "flagged-traffic",
            "up to 90 days from the call",
            ["Google Cloud terms"],
        ),
        ("anthropic", "claude-opus-5", "flagged-traffic", "up to 2 years from the call", ["usage policy"]),
    ],
)
def test_each_published_term_is_reported_and_credited(provider, model, copy, duration, phrases):
    for arguments in (("--model", model), ()):
        (found,) = (row for row in report("--provider", provider, *arguments)["copies"] if row["id"] == copy)
        assert found["duration"] == duration
        assert [phrase for phrase in [*phrases, "GMO Connect", "https://"] if phrase not in str(found)] == []


def test_all_three_disagreements_are_told_for_claude_fable():
    place, store, bound = report("--provider", "bedrock", "--model", "claude-fable-5")["disagreements"]
    assert ("FAQ" in place, "store=false" in store, FABLE in bound) == (True, True, True)


def test_an_unknown_model_is_unknown_even_with_no_store():
    found = report("--provider", "bedrock", "--model", "openai.gpt-6-lunar", "--no-store")
    assert durations(found["copies"]) == {"unknown-model": "unknown"}
    assert (found["model_known"], found["mode_none_possible"]) == (False, None)


@pytest.mark.parametrize("width", [80, 120])
def test_the_table_fits_the_terminal_and_cuts_nothing(monkeypatch, width):
    monkeypatch.setattr(out, "_width", width)
    text = run(*LUNA)
    assert max(map(len, text.splitlines())) <= width
    assert "…" not in text
    for phrase in (
        "outside Japan",
        "mode none is not possible",
        "Human review None stated",
        "pages disagree",
    ):
        assert phrase in " ".join(text.split())


def test_markdown_has_the_table_and_keeps_a_model_name_as_text():
    text = run("--provider", "bedrock", "--model", "<b>|[x](y)", "--format", "markdown")
    assert text.startswith(r"# Amazon Bedrock, \<b\>\|\[x\](y)" + "\n")
    assert "| 1 | Stored response, input included | AWS | 30 days from the call | yes |" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--provider", "azure"), "unknown. The catalogue covers bedrock, openai"),
        (("--provider", "openai", "--live"), "needs --provider bedrock"),
        (("--provider", "bedrock", "--region", "Tokyo"), "such as ap-northeast-1"),
        (("--provider", "bedrock", "--model", ""), "--model takes an id"),
        (("--provider", "bedrock", "--json", "--format", "markdown"), "Choose one"),
    ],
)
def test_wrong_usage_is_named(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        run(*arguments)


@pytest.mark.parametrize(("backup_days", "backup"), [(3, {"backup": "up to 3 days from erasure"}), (0, {})])
def test_an_account_adds_our_own_copies_and_the_deployments_terms(make_world, backup_days, backup):
    contract = {"source": "ZDR approval 17", "checked": "2026-12-01", "remove": ["flagged-traffic"]}
    world = make_world(backup_days=backup_days, cooldown_seconds=120, catalogue={"bedrock": contract})
    world.account().set_retention(14, actor="admin")

    found = json.loads(world.cli("exposure", *LUNA, "--account", "acme", "--json").out)

    assert list(durations(found["copies"])) == ["stored-response"]
    assert any("ZDR approval 17" in note for note in found["notes"])
    assert durations(found["own_copies"]) == backup | {
        "chat": "14 days from the chat's creation, then hidden",
        "folder-file": "until deleted",
        "audit": "at least 28 days from the event",
    }
    assert "cooldown of 2 minutes" in found["own_copies"][0]["note"]
