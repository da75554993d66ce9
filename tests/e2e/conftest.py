"""One real deployment, IAM enforced, on which each file plays its story in turn.

A story uses accounts of its own, and leaves no hold, pause or unfinished purge behind. With
`make test-on-aws`, the deployment is the throwaway copy that it has handed over.
"""

import os
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest

from chatpurge.local import temporary_stack
from tests.e2e.deployed import SETTINGS, Deployed
from tests.e2e.throwaway import HANDOVER, Throwaway

# The story that `make test` plays. The rest are slow.
QUICK = "test_life_cycle"
# The files that change the settings go last, in this order, so that none has to change them back.
# CONNECTED stands for every other file that has a `set_up_outside`.
CONNECTED = "connected"
LAST = [
    *("test_recovery", CONNECTED, "test_attached", "test_every_copy"),
    *("test_typescript_backend", "test_redeploying"),
]

# By the start of a file's name.
EMULATOR_ONLY = {
    "test_providers": "its provider mock is on loopback, which a function on AWS cannot reach",
    "test_attached": "it makes another app's tables and buckets, under names that are not this run's own",
    "test_web": "a throwaway copy is deployed without the pages",
    "test_examples": "its provider mock is on loopback, and it deploys a second stack",
    "test_every_copy": "its stores and provider mocks are on loopback",
    "test_typescript": "its database and its provider mock are on loopback",
    "test_demo": "the demo always runs on an emulator",
    "test_redeploying": "its KMS keys do not exist",
    "test_on_aws": "it tests this very command",
}


@pytest.fixture(scope="package")
def deployed():
    if HANDOVER in os.environ:
        yield Deployed(Throwaway.from_json(os.environ[HANDOVER]))
        return
    with temporary_stack(SETTINGS) as stack:
        yield Deployed(stack)


@pytest.fixture(scope="package")
def _connected(request, deployed):
    """Sets up what every file needs outside the stack, and redeploys once with all their settings."""
    playing = [item for item in request.session.items if not item.get_closest_marker("skip")]
    modules = dict.fromkeys(item.module for item in playing if "outside" in item.fixturenames)
    with ExitStack() as exits:
        made = {module: exits.enter_context(module.set_up_outside(deployed)) for module in modules}
        settings = defaultdict(dict)
        for one in made.values():
            for setting, entries in one.settings.items():
                assert not settings[setting].keys() & entries.keys(), f"two files' {setting} share a name"
                settings[setting] |= entries
        deployed.redeploy(**settings)
        yield made


@pytest.fixture(scope="module")
def outside(request, _connected):
    """What the file's context manager `set_up_outside(deployed)` yielded, once it is deployed.

    That has `settings`, such as `{"connections": {...}}` or `{"sources": {...}}`, and whatever else the
    story needs.
    """
    return _connected[request.module]


@pytest.fixture(scope="module", autouse=True)
def _as_the_app(deployed):
    """The library runs with no more than the app policy, unless a test asks for another role."""
    with deployed.acting_as("app"):
        yield


def _turn(item):
    name = CONNECTED if item.path.stem not in LAST and "outside" in item.fixturenames else item.path.stem
    return LAST.index(name) if name in LAST else -1, item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    ours = sorted((item for item in items if item.path.is_relative_to(Path(__file__).parent)), key=_turn)
    # They take longest, so they start first.
    items[:] = dict.fromkeys([*ours, *items])
    for item in ours:
        item.add_marker(pytest.mark.e2e)
        if item.path.stem != QUICK:
            item.add_marker(pytest.mark.slow)
        for start, reason in EMULATOR_ONLY.items():
            if HANDOVER in os.environ and item.path.name.startswith(start):
                item.add_marker(pytest.mark.skip(reason=reason))
