import subprocess
import sys

import pytest

import chatpurge

RUN = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from chatpurge.cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("arguments", "said"), [("--help", "Run and repair"), ("exposure --provider openai", "OpenAI")]
)
def test_a_command_that_needs_no_aws_loads_neither_boto3_nor_the_operations(arguments, said):
    done = subprocess.run(
        [sys.executable, "-c", RUN, *arguments.split()], capture_output=True, text=True, check=True
    )
    assert said in done.stdout
    assert {"boto3", "chatpurge.operations"} & set(done.stderr.split()) == set()


def test_every_public_name_can_be_imported():
    assert [
        getattr(chatpurge, name).__name__.rpartition(".")[2] for name in chatpurge.__all__
    ] == chatpurge.__all__
