"""The `connections` setting: named ways to reach a place that holds copies of chats."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from chatpurge.connectors.hosts import provider_at
from chatpurge.connectors.id_patterns import ChatPattern, UserPattern
from chatpurge.connectors.postgres import tables as postgres
from chatpurge.core.kinds import NEEDS_USER_IDS

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _check_base_url(url: str) -> str:
    parts = urlsplit(url)
    if not parts.hostname or parts.port == 0 or "@" in parts.netloc or "?" in url or "#" in url:
        raise ValueError("a base_url has a host, and no user name, query or fragment")
    if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in LOOPBACK):
        raise ValueError("a base_url is https, or http on loopback only: requests carry credentials")
    return url.rstrip("/")


BaseUrl = Annotated[str, Field(pattern=r"^[!-~]+$"), AfterValidator(_check_base_url)]
AwsRegion = Annotated[str, Field(pattern=r"^[a-z]{2,8}(-[a-z]+)+-\d+$")]
# These end up in IAM policies and headers, so their alphabets hold no wildcard and no line break.
# Only a secret that RDS manages has an exclamation mark in its name.
_SECRET_NAME = r"(rds!)?[A-Za-z0-9/_+=.@-]{1,512}"
# Only the complete ARN: a grant on one without its last six characters matches no secret.
_SECRET_ARN = rf"arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:[0-9]{{12}}:secret:{_SECRET_NAME}-[A-Za-z0-9]{{6}}"
SecretName = Annotated[str, Field(pattern=f"^({_SECRET_NAME}|{_SECRET_ARN})$")]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]
BackupDays = Annotated[int, Field(ge=0, le=3650)]


class _Settings(BaseModel):
    # Someone will paste the key itself into a setting: do not print it back.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class _Regionless(_Settings):
    @property
    def region(self) -> None:
        return None


class KeyedConnection(_Regionless):
    """A provider that takes an API key. The eraser needs `GetSecretValue` on this secret."""

    secret: SecretName
    base_url: BaseUrl


class OpenAIConnection(KeyedConnection):
    provider: Literal["openai"] = "openai"
    base_url: BaseUrl = "https://api.openai.com/v1"
    organization: Token | None = None
    project: Token | None = None


class AnthropicConnection(KeyedConnection):
    provider: Literal["anthropic"] = "anthropic"
    base_url: BaseUrl = "https://api.anthropic.com"
    version: Token = "2026-10-21"
    workspace: Token | None = None


class GeminiConnection(KeyedConnection):
    provider: Literal["gemini"] = "gemini"
    base_url: BaseUrl = "https://generativelanguage.googleapis.com"
    version: Token = "v1"


class BedrockConnection(_Settings):
    """Bedrock's Responses API in the Region that the app calls, signed with the eraser's own role."""

    provider: Literal["bedrock"] = "bedrock"
    region: AwsRegion
    endpoint: Literal["runtime", "mantle"] = "runtime"
    project: Token = "default"
    base_url: BaseUrl | None = None

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if self.endpoint == "runtime" and self.project != "default":
            raise ValueError('the runtime endpoint has only the default project; set "endpoint": "mantle"')
        host = urlsplit(self.url).hostname or ""
        if host.startswith(("bedrock-runtime", "bedrock-mantle")) and not (
            host.startswith(f"bedrock-{self.endpoint}") and f".{self.region}." in host
        ):
            raise ValueError(f"base_url is not the {self.endpoint} endpoint of {self.region}")
        return self

    @property
    def url(self) -> str:
        domain = "amazonaws.com" if self.endpoint == "runtime" else "api.aws"
        return self.base_url or f"https://bedrock-{self.endpoint}.{self.region}.{domain}/openai/v1"

    @property
    def signing_name(self) -> str:
        return "bedrock" if self.endpoint == "runtime" else "bedrock-mantle"

    @property
    def actions(self) -> tuple[str, ...]:
        """What the eraser needs. There is no `Get`: that would let it read a model's output."""
        if self.endpoint == "runtime":
            # It refuses background responses, so there is nothing to cancel.
            return ("bedrock:DeleteInvoke",)
        return ("bedrock-mantle:DeleteInference", "bedrock-mantle:CancelInference")

    def resource(self, *, partition: str, account: str) -> str:
        return f"arn:{partition}:{self.signing_name}:{self.region}:{account}:project/{self.project}"


class VertexConnection(_Settings):
    """Vertex AI. Its copies are reported and not deleted, which would take Google credentials."""

    provider: Literal["vertex"] = "vertex"
    region: Token | None = None


class SearchedStore(_Settings):
    """A store in which a purge's data is looked up by its ids, so that nothing is tracked for it."""

    mode: Literal["observe", "enforce"] = "enforce"
    # All that the store holds is this account's.
    account: Annotated[str, Field(min_length=1, max_length=128)] | None = None

    def _require_account(self, is_named: bool, how: str) -> None:
        if not is_named and self.account is None:
            raise ValueError(
                f"two accounts may use one id, so {how}, or set `account` if the store has only one"
            )


_FieldName = Annotated[str, Field(pattern=r"^[A-Za-z0-9@][\w@-]*(\.[\w@-]+)*$", max_length=255)]
_DOMAIN_HOST = re.compile(
    r"https://(?:search|vpc)-([a-z0-9-]+)-[a-z0-9]+\.(?:aos\.)?([a-z0-9-]+)\.(?:es\.amazonaws\.com|on\.aws)"
)


class OpenSearchConnection(SearchedStore):
    """Without a `secret`, requests are signed with the eraser's own role."""

    provider: Literal["opensearch"] = "opensearch"
    base_url: BaseUrl
    # An index, an alias, or a prefix and `*`. It goes into a path and into an IAM policy.
    index: str = Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,254}\*?$")
    account_field: _FieldName | None = None
    chat_field: _FieldName
    file_field: _FieldName | None = None
    folder_field: _FieldName | None = None
    user_field: _FieldName | None = None
    created_field: _FieldName | None = None
    secret: SecretName | None = None
    # For Amazon OpenSearch Service. Both are read from `base_url` if that is the domain's own endpoint.
    domain: Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{2,27}$")] | None = None
    region: AwsRegion | None = None
    snapshot_days: Annotated[int, Field(ge=1, le=3650)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_domain_of_host(cls, given: object) -> object:
        if isinstance(given, dict) and (host := _DOMAIN_HOST.match(str(given.get("base_url")))):
            return given | {
                "domain": given.get("domain") or host[1],
                "region": given.get("region") or host[2],
            }
        return given

    @model_validator(mode="after")
    def _tells_owners_apart(self) -> Self:
        self._require_account(self.account_field is not None, "set `account_field`")
        fields = [getattr(self, name) for name in type(self).model_fields if name.endswith("_field")]
        if len(set(filter(None, fields))) < len(list(filter(None, fields))):
            raise ValueError("two of the `_field` settings name the same field")
        if bool(self.user_field) != bool(self.created_field):
            raise ValueError("`user_field` and `created_field` go together: a purged user's later data stays")
        if self.file_field and not self.folder_field:
            raise ValueError(
                "`file_field` needs `folder_field`: a folder's file outlives the chat it came from"
            )
        if re.search(r"\.aoss(-fips)?\.", self.base_url):
            raise ValueError("OpenSearch Serverless has no delete by query; use a `lambda` connection for it")
        return self

    @property
    def signing_name(self) -> str:
        return "es"

    @property
    def is_amazons(self) -> bool:
        """Whether it is a domain of Amazon OpenSearch Service. No other cluster takes a signed request."""
        host = urlsplit(self.base_url).hostname or ""
        is_amazon_host = host.endswith((".amazonaws.com", ".amazonaws.com.cn", ".on.aws"))
        return bool(self.domain) or self.secret is None or is_amazon_host

    def resources(self, *, partition: str, region: str, account: str) -> dict[str, list[str]]:
        """The resources for each IAM action.

        `_search` is used only to read the ids of a document's other owners, but IAM cannot limit it to those
        fields.
        """
        domain = f"arn:{partition}:es:{self.region or region}:{account}:domain/{self.domain}"
        index = f"{domain}/{self.index}"
        posts = [f"{index}/{action}" for action in ("_count", "_delete_by_query", "_refresh", "_search")]
        cold = f"{domain}/_cold/indices/_search"
        return {"es:ESHttpGet": [f"{index}/_mapping"], "es:ESHttpPost": [*posts, cold]}


class AgentCoreMemoryConnection(SearchedStore):
    provider: Literal["agentcore_memory"] = "agentcore_memory"
    memory: str = Field(pattern=r"^[a-zA-Z][a-zA-Z0-9_-]{0,99}-[a-zA-Z0-9]{10}$")
    actor: UserPattern = "{account}/{user}"
    session: ChatPattern = "{chat}"
    region: AwsRegion | None = None
    # For an emulator. It replaces the endpoints of both the data plane and the control plane.
    base_url: BaseUrl | None = None

    @model_validator(mode="after")
    def _names_owners(self) -> Self:
        self._require_account("{account}" in self.actor, "put {account} into `actor`")
        for name, signs in (("actor", "_-/:"), ("session", "_-")):
            text = re.sub(r"\{\w+\}", "0", getattr(self, name))
            if not re.fullmatch(f"[a-zA-Z0-9][a-zA-Z0-9{re.escape(signs)}]*", text):
                raise ValueError(f"AgentCore allows only letters, digits and {signs} in `{name}`")
        return self

    @property
    def actions(self) -> list[str]:
        reads = ("GetMemory", "ListActors", "ListSessions", "ListEvents", "ListMemoryRecords")
        return [f"bedrock-agentcore:{name}" for name in (*reads, "DeleteEvent", "BatchDeleteMemoryRecords")]

    def resource(self, *, partition: str, region: str, account: str) -> str:
        return f"arn:{partition}:bedrock-agentcore:{self.region or region}:{account}:memory/{self.memory}"


class LangfuseConnection(SearchedStore, KeyedConnection):
    """Its secret holds the public key, a colon and the secret key."""

    provider: Literal["langfuse"] = "langfuse"
    # The project's id. The keys in the secret must belong to this project.
    project: Token
    session: ChatPattern = "{chat}"
    user: UserPattern | None = None
    account_tag: Annotated[str, Field(pattern=r"^[^{}]+\{account\}$")] | None = None
    # How far back the project's plan lets anybody read. The default is that of the smallest plan.
    visible_days: Annotated[int, Field(ge=0, le=3650)] | Literal["all"] = 30

    @model_validator(mode="after")
    def _names_owners(self) -> Self:
        in_ids = ["{account}" in one for one in (self.session, self.user) if one]
        if self.account_tag and any(in_ids):
            raise ValueError("name the account either in `account_tag` or in the ids, not in both")
        how = "set `account_tag`, or put {account} into `session` and `user`"
        self._require_account(bool(self.account_tag) or all(in_ids), how)
        return self


def _read_certificates(given: str) -> str:
    """A path is replaced by the file's text, since the functions are deployed without the file."""
    try:
        text = given if "-----BEGIN" in given else Path(given).read_text(encoding="ascii")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (OSError, ValueError, TypeError):
        raise ValueError("`ca` is certificates in PEM, or the path of a file that holds them") from None
    if "PRIVATE KEY" in text:
        raise ValueError("`ca` holds a private key; give only the certificates")
    return text


def _check_time_zone(name: str) -> str:
    # PostgreSQL would also take `UTC+9`, and read it as nine hours west.
    if name not in available_timezones():
        raise ValueError("a `time_zone` is a name such as UTC or Asia/Tokyo")
    return name


class PostgresConnection(SearchedStore, _Regionless):
    """Its secret holds a connection URL as plain text, or is one that RDS manages."""

    provider: Literal["postgres"] = "postgres"
    secret: SecretName
    tables: Annotated[
        tuple[postgres.Entry, ...],
        Field(min_length=1, max_length=50),
        AfterValidator(postgres.check_together),
    ]
    backup_days: BackupDays | None = None
    # These override what the secret says. A secret that RDS manages has none of them.
    host: Annotated[str, Field(pattern=r"^([A-Za-z0-9_.-]{1,253}|[0-9A-Fa-f]*:[0-9A-Fa-f:]+)$")] | None = None
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    database: postgres.Name | None = None
    # By default `verify`, and `off` for a host on loopback that has no `ca`.
    tls: Literal["verify", "unverified", "off"] | None = None
    ca: Annotated[str, AfterValidator(_read_certificates)] | None = None
    # The time zone of `created` columns of type `timestamp`. It is needed only if the server's zone is not
    # UTC.
    time_zone: Annotated[str, AfterValidator(_check_time_zone)] | None = None
    # Tables whose rows a delete may change, through ON DELETE SET NULL or a trigger.
    may_change: tuple[postgres.TableName, ...] = ()

    @model_validator(mode="after")
    def _names_owners_and_place(self) -> Self:
        for one in self.listings:
            how = f"name the `account` column of table {one.table}, or put {{account}} into its patterns"
            self._require_account(one.names_account, how)
        if "rds!" in self.secret and not (self.host and self.database):
            raise ValueError("a secret that RDS manages holds only a login, so set `host` and `database`")
        if self.ca and self.tls not in (None, "verify"):
            raise ValueError(f"`ca` has no effect while `tls` is {self.tls}")
        return self

    @property
    def listings(self) -> list[postgres.Listing]:
        return postgres.listings_of(self.tables)

    @property
    def users(self) -> bool:
        return any("user" in one.ids for one in self.listings)


class LambdaConnection(_Regionless):
    """A function of the user's that erases their own store. It is told of every purge."""

    provider: Literal["lambda"] = "lambda"
    # A name or a full ARN, either with an optional alias or version.
    function: str = Field(
        pattern=r"^(arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:)?[\w-]{1,64}(:[\w$-]{1,128})?$"
    )
    # Whether the function is also told of users' purges. It is off by default, because a function that does
    # not expect this kind might misread it.
    users: bool = False
    backup_days: BackupDays | None = None

    def resource(self, *, partition: str, region: str, account: str) -> str:
        """The function's ARN, given where the deployment is."""
        if self.function.startswith("arn:"):
            return self.function
        return f"arn:{partition}:lambda:{region}:{account}:function:{self.function}"


_VectorsName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")]


class S3VectorsConnection(_Settings):
    """An index of Amazon S3 Vectors in the deployment's AWS account, and by default in its Region."""

    provider: Literal["s3vectors"] = "s3vectors"
    bucket: _VectorsName
    index: _VectorsName
    region: AwsRegion | None = None
    # For an emulator. It replaces the service's endpoint.
    base_url: BaseUrl | None = None

    def resource(self, *, partition: str, region: str, account: str) -> str:
        place = f"{self.region or region}:{account}"
        return f"arn:{partition}:s3vectors:{place}:bucket/{self.bucket}/index/{self.index}"


Connection = Annotated[
    OpenAIConnection
    | BedrockConnection
    | AnthropicConnection
    | GeminiConnection
    | OpenSearchConnection
    | AgentCoreMemoryConnection
    | LangfuseConnection
    | PostgresConnection
    | VertexConnection
    | S3VectorsConnection
    | LambdaConnection,
    Field(discriminator="provider"),
]
ConnectionName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Connections = dict[ConnectionName, Connection]

# Reads the whole setting with `validate_json` or `validate_python`, and writes it with `dump_json`.
CONNECTIONS: TypeAdapter[Connections] = TypeAdapter(Connections, config=ConfigDict(hide_input_in_errors=True))


def served_elsewhere(connections: Connections) -> dict[str, str | None]:
    """The `openai` connections whose `base_url` is not OpenAI's, each with the provider there, if known."""
    served = {
        name: provider_at(urlsplit(connection.base_url).hostname or "")
        for name, connection in connections.items()
        if isinstance(connection, OpenAIConnection)
    }
    return {name: provider for name, provider in served.items() if provider != "openai"}


def need_user_ids(connections: Connections) -> bool:
    return any(
        one.users
        if isinstance(one, LambdaConnection | PostgresConnection)
        else one.provider in NEEDS_USER_IDS
        for one in connections.values()
    )
