"""`make test-on-aws`: deploy a throwaway copy to your own AWS account, test it, and remove it."""

import argparse
import os
import re
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.core.errors import ChatpurgeError
from chatpurge.local import tools
from tests.e2e.deployed import SETTINGS
from tests.e2e.throwaway import HANDOVER, Throwaway

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def throwaway_name(name):
    """Only this command makes such names, so `--remove` cannot be pointed at a real deployment."""
    if not re.fullmatch(r"e2e-[0-9a-f]{8}", name):
        raise argparse.ArgumentTypeError("a throwaway copy is named like e2e-1a2b3c4d")
    return name


def own_variables():
    region = os.environ.get("AWS_REGION") or boto3.Session().region_name
    if not region:
        raise ChatpurgeError("no AWS Region is set: set AWS_REGION, or choose a profile")
    ours = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "CDK_"))}
    return ours | {"AWS_REGION": region, "AWS_DEFAULT_REGION": region}


def confirm(copy, plan):
    identity = copy.client("sts").get_caller_identity()
    print(f"AWS account {identity['Account']} ({copy.variables['AWS_REGION']}), as {identity['Arn']}")
    print(plan)
    print("Type the account's number to go on: ", end="", flush=True)
    if sys.stdin.readline().strip() != identity["Account"]:
        raise ChatpurgeError("not confirmed, so nothing was changed")


def deploy_and_test(copy, pytest_arguments):
    print(f"\nDeploying {copy.stack_name}.", flush=True)
    copy.up(SETTINGS)
    print("Running the tests.", flush=True)
    command = [sys.executable, "-m", "pytest", "-rfEs", Path(__file__).parent, *pytest_arguments]
    # It kills pytest when interrupted, so that no test makes anything during the removal.
    return subprocess.call(command, env=os.environ | {HANDOVER: copy.to_json()})


def remove(copy):
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    # After a hang-up there is no terminal to print to.
    with suppress(OSError):
        print(f"Removing {copy.stack_name}. Ctrl-C is ignored until that is done.", flush=True)
    try:
        copy.remove()
    except Exception as error:
        again = f'make test-on-aws ARGS="--remove {copy.name}"'
        raise ChatpurgeError(f"{copy.stack_name} was not removed: {error}\nTry again: {again}") from None
    print(f"Removed {copy.stack_name}.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to pytest.", allow_abbrev=False
    )
    parser.add_argument("--remove", metavar="NAME", type=throwaway_name, help="only remove an earlier copy")
    options, pytest_arguments = parser.parse_known_args()
    copy = Throwaway(options.remove or f"e2e-{secrets.token_hex(4)}", own_variables())
    if options.remove:
        confirm(copy, f"This removes the stack {copy.stack_name}, its data and what its tests made.")
        remove(copy)
        return 0

    tools.check_prerequisites()
    confirm(copy, f"This deploys the stack {copy.stack_name}, tests it and removes it. AWS bills the use.")
    for ending in ENDINGS:
        signal.signal(ending, signal.default_int_handler)
    try:
        return deploy_and_test(copy, pytest_arguments)
    finally:
        remove(copy)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (ChatpurgeError, BotoCoreError, ClientError) as error:
        sys.exit(f"Error: {error}")
