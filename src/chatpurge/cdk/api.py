"""The HTTP API. IAM authorises every request, by its real method and path."""

import json
from typing import cast

from aws_cdk import Stack
from aws_cdk import aws_apigatewayv2 as apigw
from aws_cdk import aws_iam as iam
from aws_cdk.aws_apigatewayv2_authorizers import HttpIamAuthorizer
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from chatpurge.cdk.lambdas import Function, log_group
from chatpurge.deployment.settings import Settings

_STAGE = "$default"
_LOGGED = ("requestId", "requestTime", "httpMethod", "path", "status", "identity.userArn")


def stage_of(api: apigw.HttpApi) -> apigw.CfnStage:
    return cast(apigw.CfnStage, cast(apigw.HttpStage, api.default_stage).node.default_child)


def log_access(scope: Construct, api: apigw.HttpApi, settings: Settings, name: str) -> None:
    """Turns on the API's access log. It omits query strings and headers, which hold ids and tokens."""
    # A log group outside /aws/vendedlogs/ would use up space in a size-limited resource policy that the whole
    # Region shares.
    group = log_group(scope, "VendedLog", settings, f"/aws/vendedlogs/{settings.stack_name}-{name}")
    stage_of(api).access_log_settings = apigw.CfnStage.AccessLogSettingsProperty(
        destination_arn=group.log_group_arn,
        format=json.dumps({field: f"$context.{field}" for field in _LOGGED}),
    )


def api_url(api: apigw.HttpApi, emulator: str | None) -> str:
    return f"{emulator}/_aws/execute-api/{api.api_id}/{_STAGE}" if emulator else api.api_endpoint


class Api(Construct):
    def __init__(
        self, scope: Construct, id: str, settings: Settings, serve: Function, *, emulator: str | None
    ) -> None:
        super().__init__(scope, id)
        self._api = apigw.HttpApi(
            self, "Http", api_name=settings.stack_name, default_authorizer=HttpIamAuthorizer()
        )
        self._api.add_routes(path="/{proxy+}", integration=HttpLambdaIntegration("Serve", serve))

        # Earlier releases wrote their access logs to this group, and nothing writes to it now. Removing or
        # renaming it would delete those logs during an upgrade.
        log_group(self, "AccessLog", settings)
        log_access(self, self._api, settings, "api")
        self.url = api_url(self._api, emulator)

    def on_routes(self, *routes: str) -> iam.PolicyStatement:
        """Allows calling routes such as `GET/v1/receipts`.

        The ARN names the stage, because a `*` in its place would also match the method and allow other
        routes.
        """
        prefix = Stack.of(self).format_arn(
            service="execute-api", resource=self._api.api_id, resource_name=_STAGE
        )
        return iam.PolicyStatement(
            actions=["execute-api:Invoke"], resources=[f"{prefix}/{route}" for route in routes]
        )
