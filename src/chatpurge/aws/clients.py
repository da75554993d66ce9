"""AWS clients, each made on first use."""

import os
import threading
import traceback
from typing import TYPE_CHECKING, Any, Literal, overload

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import ClientError, NoCredentialsError

from chatpurge.aws import resending, wire

if TYPE_CHECKING:
    from types_boto3_cloudformation import CloudFormationClient
    from types_boto3_cloudwatch import CloudWatchClient
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_events import EventBridgeClient
    from types_boto3_iam import IAMClient
    from types_boto3_kms import KMSClient
    from types_boto3_lambda import LambdaClient
    from types_boto3_s3 import S3Client
    from types_boto3_sqs import SQSClient
    from types_boto3_ssm import SSMClient
    from types_boto3_stepfunctions import SFNClient
    from types_boto3_sts import STSClient

_CONFIG = Config(
    retries={"mode": "standard", "max_attempts": 4},
    connect_timeout=5,
    read_timeout=20,
    max_pool_connections=128,
)
# This package builds every request to DynamoDB and S3, and AWS validates them, so botocore need not.
_DYNAMODB = _CONFIG.merge(Config(parameter_validation=False))
# Without the addressing style, presigned URLs would name S3's global host and not the Region's.
_S3 = _DYNAMODB.merge(Config(signature_version="s3v4", s3={"addressing_style": "virtual"}))


def default_session() -> boto3.Session:
    # The CDK CLI honours AWS_REGION and boto3 does not. One shell must deploy to and act on the same Region.
    return boto3.Session(region_name=os.environ.get("AWS_REGION") or None)


class Clients:
    def __init__(self, session: boto3.Session, region: str | None = None) -> None:
        self.session = session
        self._region = region
        self._made: dict[str, Any] = {}
        # Clients are thread-safe, but making one from a session is not.
        self._lock = threading.Lock()

    @overload
    def __getitem__(self, service: Literal["cloudformation"]) -> "CloudFormationClient": ...
    @overload
    def __getitem__(self, service: Literal["cloudwatch"]) -> "CloudWatchClient": ...
    @overload
    def __getitem__(self, service: Literal["dynamodb"]) -> "DynamoDBClient": ...
    @overload
    def __getitem__(self, service: Literal["events"]) -> "EventBridgeClient": ...
    @overload
    def __getitem__(self, service: Literal["iam"]) -> "IAMClient": ...
    @overload
    def __getitem__(self, service: Literal["kms"]) -> "KMSClient": ...
    @overload
    def __getitem__(self, service: Literal["lambda"]) -> "LambdaClient": ...
    @overload
    def __getitem__(self, service: Literal["s3"]) -> "S3Client": ...
    @overload
    def __getitem__(self, service: Literal["sqs"]) -> "SQSClient": ...
    @overload
    def __getitem__(self, service: Literal["ssm"]) -> "SSMClient": ...
    @overload
    def __getitem__(self, service: Literal["stepfunctions"]) -> "SFNClient": ...
    @overload
    def __getitem__(self, service: Literal["sts"]) -> "STSClient": ...
    def __getitem__(self, service: Any) -> Any:
        with self._lock:
            if service not in self._made:
                config = {"dynamodb": _DYNAMODB, "s3": _S3}.get(service, _CONFIG)
                self._made[service] = self.session.client(service, region_name=self._region, config=config)
                if service == "dynamodb":
                    wire.shorten(self._made[service])
                    resending.control(self._made[service])
            return self._made[service]


def sign(request: AWSRequest, credentials: Credentials | None, service: str, region: str) -> None:
    if credentials is None:
        raise NoCredentialsError
    # Frozen, so that a refresh cannot pair one key with another's secret.
    SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(request)


def error_code(error: BaseException) -> str:
    """An error's code or class name. Only this may be logged, since its message can quote content."""
    if isinstance(error, ClientError):
        return str(error.response.get("Error", {}).get("Code", "ClientError"))
    return type(error).__name__


def where_raised(error: BaseException) -> dict[str, object]:
    """Fields for a log line: the code and the call stack, without the message."""
    frames = traceback.extract_tb(error.__traceback__)
    return {"error": error_code(error), "stack": [f"{frame.filename}:{frame.lineno}" for frame in frames]}
