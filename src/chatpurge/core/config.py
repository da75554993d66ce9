"""What a deployment tells its functions and, through SSM, the chat app and the CLI."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from chatpurge.core.keys import FIRST_LANES, MOST_LANES

DEFAULT_NAME = "chatpurge"
# The format of the built-in store's rows. The library connects only to a deployment of the same version.
FORMAT_VERSION = 2
# Stored where a library of format version 1 expects a number. Its error then quotes this text.
STOPS_OLD_LIBRARIES = "format 2: upgrade chatpurge"

Days = Annotated[int, Field(ge=1, le=3650)]


def parameter_name(deployment: str) -> str:
    return f"/chatpurge/{deployment}/config"


class Policy(BaseModel):
    """The settings that both the library and the pipeline obey."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(DEFAULT_NAME, pattern=r"^[a-z][a-z0-9-]{0,22}[a-z0-9]$")
    retention_choices: tuple[Days, ...] = Field((14, 28, 60), min_length=1, max_length=20)
    default_retention_days: Days = 28
    # Whether an account may switch to counting from last activity. One that has switched keeps its rule.
    allow_last_activity: bool = False
    cooldown_seconds: int = Field(900, ge=1, le=7 * 86400)
    second_pass_seconds: int = Field(3600, ge=1, le=7 * 86400)
    grace_seconds: int = Field(72 * 3600, ge=0, le=90 * 86400)
    # STS issues nothing shorter than 15 minutes, and nothing longer than an hour to a role.
    upload_seconds: int = Field(900, ge=900, le=3600)
    overdue_seconds: int = Field(3600, ge=1, le=30 * 86400)
    audit_days: Days = 28
    receipt_days: Days = 400
    backup_days: int = Field(7, ge=0, le=35)
    purge_write_units: int = Field(2000, ge=50)
    lanes: int = Field(FIRST_LANES, ge=1, le=MOST_LANES)

    @property
    def sweep_workers(self) -> int:
        """How many workers share a sweep. Hiding is little work, and each worker needs write capacity."""
        return max(1, min(self.lanes // 8, self.purge_write_units // 1000))


class Config(Policy):
    """A policy with the names of the deployed resources. Unknown fields are ignored."""

    version: int = FORMAT_VERSION
    region: str
    chats_table: str
    ledger_table: str
    audit_table: str
    bucket: str
    bus: str = ""
    api_url: str = ""
    scratch_role_arn: str = ""
    # Both are empty without the setting `web`.
    web_url: str = ""
    sessions_table: str = ""
    # The id of the KMS key that signs.
    signing_key: str = ""
    # Connection name to provider name.
    providers: dict[str, str] = {}
    # The `openai` connections that point elsewhere, each with the provider there if it is known.
    # None if an earlier release deployed the stack, or if the list did not fit into the SSM parameter.
    compatible: dict[str, str | None] | None = None
    # The Region of each `bedrock` connection. None for the same reasons as `compatible`.
    regions: dict[str, str] | None = None
    # The account of each attached app, or None if each of the app's rows names its own account.
    sources: dict[str, str | None] = {}
    # The attached apps whose mapping names a chat's last activity. Any other rules out counting from it.
    sources_with_activity: tuple[str, ...] = ()
    # True if an outside store needs users' ids. An open purge then keeps the id, and not only its digest.
    keeps_user_ids: bool = False
