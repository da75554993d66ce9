"""Finding a deployment by its name."""

import json
import os

import boto3
from botocore.exceptions import ClientError, NoRegionError
from pydantic import ValidationError

from chatpurge.aws.clients import Clients, default_session, error_code
from chatpurge.aws.stores import Stores
from chatpurge.core import validate
from chatpurge.core.config import DEFAULT_NAME, FORMAT_VERSION, Config, Policy, parameter_name
from chatpurge.core.errors import ChatpurgeError, Conflict, InvalidInput
from chatpurge.ledger import accounts
from chatpurge.store.account import Account


class NoDeployment(ChatpurgeError):
    """No usable deployment has this name. Apps would take a `NotFound` for a deleted chat."""


class Deployment:
    """A connection to one deployment. It is safe to share between threads."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self.name: str = stores.config.name

    def account(self, account_id: str) -> Account:
        """The first write through the handle creates the account."""
        return Account(self._stores, account_id)

    def create_account(self, account_id: str, retention_days: int | None = None) -> Account:
        """Create an account with its period, before importing chats that the default would refuse."""
        account = self.account(account_id)
        if retention_days is not None:
            validate.period(retention_days, self._stores.config)
        policy = accounts.require_open(accounts.ensure(self._stores, account_id, days=retention_days))
        if retention_days not in (None, policy.days):
            raise Conflict(f"account {account_id!r} exists with {policy.days} days; use set_retention")
        return account


def read_config(clients: Clients, name: str) -> Config:
    try:
        Policy(name=name)
    except ValidationError:
        raise InvalidInput(
            "name must be 2 to 24 lower-case letters, digits or hyphens, a letter first"
        ) from None
    try:
        answer = clients["ssm"].get_parameter(Name=parameter_name(name))
    except NoRegionError:
        raise NoDeployment("no AWS Region is set: set AWS_DEFAULT_REGION, or choose a profile") from None
    except ClientError as error:
        if error_code(error) != "ParameterNotFound":
            raise
        region = clients["ssm"].meta.region_name
        raise NoDeployment(f"there is no deployment named {name!r} in {region} of this AWS account") from None
    stored = json.loads(answer["Parameter"]["Value"])
    # An older library could write where the eraser does not look, and an older eraser refuses newer rows.
    if (version := stored.get("version")) != FORMAT_VERSION:
        remedy = "deploy it again with this release" if version == 1 else "upgrade chatpurge"
        raise NoDeployment(f"deployment {name!r} is not in format version {FORMAT_VERSION}: {remedy}")
    return Config.model_validate(stored)


def connect(name: str | None = None, *, session: boto3.Session | None = None) -> Deployment:
    """Connect to the deployment called `name`, or `CHATPURGE_NAME`, or `chatpurge`."""
    clients = Clients(session or default_session())
    if name is None:
        name = os.environ.get("CHATPURGE_NAME") or DEFAULT_NAME
    return Deployment(Stores(read_config(clients, name), clients))
