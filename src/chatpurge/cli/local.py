"""`chatpurge local` and `chatpurge cdk`: deploying, to the emulator or to AWS."""

import os
import shlex
from typing import Annotated

import typer

from chatpurge.cli.options import Json, Name, err, out, print_json
from chatpurge.core.config import DEFAULT_NAME
from chatpurge.core.errors import InvalidInput
from chatpurge.local import LocalStack, isolated, tools

local_app = typer.Typer(help="Run the real stack on a local emulator.", no_args_is_help=True)

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, as JSON if it is a list or an object."),
]


@local_app.command()
def up(assignments: Assignments = None, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Start the emulator and deploy to it. To redeploy, run it again with all settings; data is kept."""
    stack = LocalStack(name)
    stack.up(dict(map(_split, assignments or [])), progress=err.print)
    if as_json:
        print_json({"name": name, "environment": stack.variables, "outputs": stack.outputs})
        return
    option = "" if name == DEFAULT_NAME else f" --name {name}"
    out.print(f"{name} is up at {stack.variables['AWS_ENDPOINT_URL']}. To point this shell at it:")
    out.print(f'  eval "$(chatpurge local env{option})"')
    if "WebUrl" in stack.outputs:
        out.print("Then `chatpurge console` prints a link to its pages.")


@local_app.command()
def env(name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Print the shell exports that point the library, the CLI and AWS tools at the emulator."""
    variables = (LocalStack.find(name) or LocalStack(name)).variables
    if as_json:
        print_json(variables)
        return
    # Unset variables such as AWS_PROFILE or a per-service endpoint, which would still point at a real AWS
    # account.
    for leftover in sorted(os.environ.keys() - isolated(variables).keys()):
        print(f"unset {shlex.quote(leftover)}")
    for variable, value in variables.items():
        print(f"export {variable}={shlex.quote(value)}")


@local_app.command()
def down(name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """Stop the emulator. Its data goes with it."""
    stopped = LocalStack(name).down(progress=err.print)
    if as_json:
        print_json({"name": name, "stopped": stopped})
    else:
        out.print(f"Stopped {name}." if stopped else f"{name} was not running.")


def cdk(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Option(envvar="CHATPURGE_NAME", help="The deployment's name, over cdk.json's.")
    ] = None,
) -> None:
    """Run the CDK CLI (bootstrap, diff, deploy, destroy...) with the settings in ./cdk.json."""
    tools.check_prerequisites()
    named = [f"--context=name={name}"] if name else []
    command = [*tools.cdk_command(), f"--app={tools.app_command()}", *named, *context.args]
    os.execve(command[0], command, {**tools.QUIET_CDK, **os.environ})


def _split(assignment: str) -> tuple[str, str]:
    key, equals, value = assignment.partition("=")
    if not (key and equals):
        raise InvalidInput("--set takes KEY=VALUE")
    return key, value
