"""The variables that point a process at the emulator, and away from any real AWS account."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

ACCOUNT = "000000000000"
REGION = "us-east-1"
LOOPBACK = "127.0.0.1"


def client_variables(endpoint: str, certificate: Path | None) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        **({"AWS_CA_BUNDLE": str(certificate)} if certificate else {}),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def isolated(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns this process's environment for a subprocess, with `variables` in place of all AWS settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "CDK_"))}
    direct = ",".join(filter(None, (kept.get("no_proxy") or kept.get("NO_PROXY"), LOOPBACK)))
    return {**kept, "no_proxy": direct, "NO_PROXY": direct, **variables}


@contextmanager
def applied(variables: Mapping[str, str]) -> Iterator[None]:
    """Gives this process the `isolated` environment until the block ends."""
    before, during = dict(os.environ), isolated(variables)
    os.environ.clear()
    os.environ.update(during)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def emulator_endpoint(environment: Mapping[str, str]) -> str | None:
    """Returns the emulator's endpoint, or None if the CDK CLI is not deploying to a local emulator."""
    endpoint = environment.get("AWS_ENDPOINT_URL", "").rstrip("/")
    # The account is checked too, because a loopback endpoint could be a tunnel to real AWS.
    local = urlsplit(endpoint).hostname in (LOOPBACK, "localhost")
    return endpoint if local and environment.get("CDK_DEFAULT_ACCOUNT") == ACCOUNT else None
