import json
import re
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from chatpurge.core.errors import InvalidInput
from chatpurge.deployment.settings import Settings
from chatpurge.local import isolated, tools
from tests.stack.conftest import EVERYTHING, KEY

ROOT = Path(__file__).parents[2]
QUICK = {"cooldown_seconds": 5, "second_pass_seconds": 10}
MANY_LONG_NAMES = {
    "connections": {f"{number:064}": {"provider": "openai", "secret": "key"} for number in range(20)},
    "sources": {
        f"app{number}": {
            "preset": "genu",
            "table": f"t-{number}",
            "bucket": f"b-{number}",
            "account": "会" * 42,
        }
        for number in range(8)
    },
}


def test_strings_from_the_command_line_mean_what_json_means():
    typed = {"retention_choices": [7, 30], "default_retention_days": 7, "log_days": 90, "disposable": True}
    strings = {key: json.dumps(value) for key, value in typed.items()}
    assert Settings.from_context(strings) == Settings.from_context(typed) == Settings(**typed)


def test_settings_survive_the_trip_to_the_functions():
    settings = Settings.from_context(EVERYTHING)
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


def test_the_context_that_cdk_keeps_for_itself_is_not_a_setting():
    context = {
        "aws:cdk:enable-path-metadata": True,
        "@aws-cdk/core:flag": True,
        "acknowledged-issue-numbers": [],
    }
    assert Settings.from_context(context) == Settings()


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (
            {"cooldown_second": "60"},
            "cooldown_second: there is no such setting; did you mean cooldown_seconds?",
        ),
        ({"cooldown_seconds": "soon"}, "cooldown_seconds: Input should be a valid integer"),
        ({"cooldown_seconds": "0"}, "cooldown_seconds: Input should be greater than or equal to 1"),
        (
            {"default_retention_days": 30},
            "default_retention_days: 30 is not among retention_choices [14, 28, 60]",
        ),
        ({"retention_choices": "14,28"}, "retention_choices: must be a JSON list"),
        ({"retention_choices": "[14, 28"}, "retention_choices: not valid JSON"),
        ({"retention_choices": [28, 28]}, "retention_choices: names a value twice"),
        ({"log_days": 10}, "log_days: must be one of 1, 3, 5"),
        ({"network": '{"subnet_ids": ["subnet-0a1b2c3d"]}'}, "network.security_group_ids: Field required"),
        ({"network": {"subnet_ids": ["vpc-0a1b2c3d"]}}, "network.subnet_ids.0: String should match"),
        ({"name": "Prod"}, "name: String should match"),
        ({"name": "default"}, "name: the event bus takes this name"),
        ({"offboarding_senders": ["*"]}, "offboarding_senders.0: String should match"),
        ({"offboarding_sources": ["chatpurge"]}, "offboarding_sources: `chatpurge` is the source of our own"),
        ({"kms_key_arn": "alias/mine"}, "kms_key_arn: String should match"),
        ({"kms_key_arn": KEY, "other_kms_key_arns": [KEY]}, "other_kms_key_arns: names kms_key_arn too"),
        ({"connections": {"a": {"provider": "openai"}}}, "connections.a.openai.secret: Field required"),
        (MANY_LONG_NAMES, "connections, sources: their names and accounts take 2,"),
        (QUICK, "upload_seconds: 900 is more than cooldown_seconds plus second_pass_seconds"),
    ],
)
def test_a_wrong_setting_names_itself(context, message):
    with pytest.raises(InvalidInput, match=re.escape(f"wrong setting {message}")):
        Settings.from_context(context)


def test_a_key_pasted_into_a_setting_is_not_printed_back():
    with pytest.raises(InvalidInput, match="api_key") as refusal:
        Settings.from_context({"connections": {"a": {"provider": "openai", "api_key": "sk-very-secret"}}})
    assert "sk-very-secret" not in str(refusal.value)


def test_only_the_emulator_may_confirm_before_an_upload_url_expires():
    assert Settings.from_context(QUICK, emulated=True).cooldown_seconds == 5
    assert Settings.from_context({"cooldown_seconds": 450, "second_pass_seconds": 450}).upload_seconds == 900


@pytest.mark.parametrize(
    "make",
    [
        lambda values: Settings(**values),
        Settings.model_validate,
        lambda values: Settings.model_validate_json(json.dumps(values)),
    ],
)
def test_every_way_of_making_settings_checks_the_upload_window(make):
    with pytest.raises(ValidationError, match="upload_seconds: 900 is more than"):
        make(QUICK)
    assert make(QUICK | {"disposable": True}).cooldown_seconds == 5


def test_the_emulators_settings_reach_its_functions():
    settings = Settings.from_context(QUICK, emulated=True)
    assert Settings.from_bundle(settings.model_dump_json()) == settings


def test_a_wrong_setting_stops_the_clones_app_with_one_line(tmp_path):
    command = json.loads((ROOT / "cdk.json").read_text())["app"]
    variables = {"CDK_CONTEXT_JSON": '{"sweep_minutes": "0"}', "CDK_OUTDIR": str(tmp_path), **tools.QUIET_CDK}
    done = subprocess.run(
        command, shell=True, cwd=ROOT, env=isolated(variables), capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr == "Error: wrong setting sweep_minutes: Input should be greater than or equal to 1\n"
    assert list(tmp_path.iterdir()) == []


def test_the_docs_list_every_setting():
    page = (ROOT / "docs" / "deploying.md").read_text()
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in page] == []


def test_null_removes_an_entry_and_still_counts_as_naming_it():
    kept = {"provider": "lambda", "function": "erase-embeddings"}
    given = {"connections": {"old": None, "kept": kept}, "sources": {"app": None}, "chats_table": None}
    settings = Settings.from_context({key: json.dumps(value) for key, value in given.items()})
    assert (list(settings.connections), settings.sources, settings.chats_table) == (["kept"], {}, None)
    assert settings.given == Settings(**given).given == given
    assert Settings.portable(given) == given
    assert list(Settings.from_bundle(settings.model_dump_json()).connections) == ["kept"]
