"""The HTTP API. IAM authorises every request, by its real method and path."""

import json
from typing import cast

from aws_cdk import Stack
from aws_cdk import aws_apigatewayv2 as apigw
from aws_cdk import aws_iam as iam
from aws_cdk.aws_apigatewayv2_authorizers import HttpIamAuthorizer
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from chatpurge.cdk.lambdas import Function, Functions, log_group
from chatpurge.deployment.settings import Settings
from chatpurge.operations.api.routes import BACKEND_ROUTES, IMPORT_ROUTE, Route

_STAGE = "$default"
_LOGGED = ("requestId", "requestTime", "httpMethod", "path", "status", "identity.userArn")
# Imports run in the function that operators share. One client, which waits for each answer, stays below this.
_IMPORTS_A_SECOND = 10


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
        self, scope: Construct, id: str, settings: Settings, functions: Functions, *, emulator: str | None
    ) -> None:
        super().__init__(scope, id)
        self._api = apigw.HttpApi(
            self, "Http", api_name=settings.stack_name, default_authorizer=HttpIamAuthorizer()
        )
        serve = HttpLambdaIntegration("Serve", functions.serve)
        self._api.add_routes(path="/{proxy+}", integration=serve)
        # A backend's calls have a function and throttles of their own, so that operators' calls still get in.
        limited = [(route, functions.register, settings.backend_calls_per_second) for route in BACKEND_ROUTES]
        limited.append((IMPORT_ROUTE, functions.serve, _IMPORTS_A_SECOND))
        stage_of(self._api).route_settings = dict(self._add_throttled(*one) for one in limited)

        # Earlier releases wrote their access logs to this group, and nothing writes to it now. Removing or
        # renaming it would delete those logs during an upgrade.
        log_group(self, "AccessLog", settings)
        log_access(self, self._api, settings, "api")
        self.url = api_url(self._api, emulator)

    def _add_throttled(self, route: Route, function: Function, rate: int) -> tuple[str, dict[str, int]]:
        """Adds the route, and returns its entry for the stage's settings."""
        # CDK lets API Gateway invoke the function only for the path that an integration was first used with.
        integration = HttpLambdaIntegration(route.id, function)
        methods = [apigw.HttpMethod[route.method]]
        [added] = self._api.add_routes(path=route.path, methods=methods, integration=integration)
        # API Gateway refuses settings for a route that does not exist yet.
        stage_of(self._api).node.add_dependency(added)
        return f"{route.method} {route.path}", {"ThrottlingRateLimit": rate, "ThrottlingBurstLimit": 2 * rate}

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
