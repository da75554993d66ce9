"""`chatpurge exposure`: who holds a prompt, and for how long.

Without --account and --live it needs no AWS, so the modules that call AWS are imported only where used.
"""

import re
from enum import StrEnum
from typing import Annotated, Any

import typer

from chatpurge.catalogue.catalogue import Catalogue
from chatpurge.catalogue.exposure import Report, describe
from chatpurge.cli.exposure_text import markdown, print_table
from chatpurge.cli.options import Json, Name, out, print_json
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import InvalidInput

_AWS_REGION = re.compile(r"[a-z]{2,8}(-[a-z]+)+-\d+")


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    json = "json"


def _session() -> Any:
    import botocore.session

    return botocore.session.get_session()


def _from_deployment(name: str, **question: Any) -> Report:
    from chatpurge.cli.client import Client
    from chatpurge.operations.exposure import get_exposure

    return Client(name).run(get_exposure, **question)


def exposure(
    provider: Annotated[str, typer.Option(help="bedrock, openai, anthropic, gemini or vertex.")],
    model: Annotated[
        str | None, typer.Option(help="The model, inference profile or ARN that you call.")
    ] = None,
    region: Annotated[str | None, typer.Option(help="The Region that you call.")] = None,
    no_store: Annotated[bool, typer.Option("--no-store", help="Calls are sent with store=false.")] = False,
    account: Annotated[
        str | None,
        typer.Option(help="Add this account's own copies and stores, and apply the deployment's catalogue."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Read Bedrock's settings in your AWS account.")
    ] = False,
    output: Annotated[Format, typer.Option("--format", help="How to print the report.")] = Format.table,
    name: Name = DEFAULT_NAME,
    as_json: Json = False,
) -> None:
    """Say who holds a prompt, why, for how long and where. Needs no deployment, and changes nothing."""
    provider = provider.strip().lower()
    if as_json and output is Format.markdown:
        raise InvalidInput("Choose one of --json and --format markdown.")
    if live and provider != "bedrock":
        raise InvalidInput("--live reads an AWS account, so it needs --provider bedrock.")
    if live and not (region := region or _session().get_config_variable("region")):
        raise InvalidInput("--live needs --region: Bedrock's settings are per Region.")
    for flag, value in (("--model", model), ("--region", region)):
        if value is not None and not re.fullmatch(r"[!-~]{1,2048}", value):
            raise InvalidInput(f"{flag} takes an id as the provider writes it: ASCII, with no spaces.")
    if provider == "bedrock" and region and not _AWS_REGION.fullmatch(region):
        raise InvalidInput("--region takes an AWS Region's code, such as ap-northeast-1.")

    question: dict[str, Any] = {"provider": provider, "model": model, "region": region, "store": not no_store}
    if account is None:
        report = describe(Catalogue(), **question)
        report.notes.append("These are the published terms. --account applies your deployment's own.")
    else:
        report = _from_deployment(name, account_id=account, **question)
    if live and region:
        from chatpurge.catalogue.bedrock_account import read_account

        report.live = read_account(_session(), region=region, model=model)

    if as_json or output is Format.json:
        print_json(report)
    elif output is Format.markdown:
        print(markdown(report), end="")
    else:
        print_table(report, out)
