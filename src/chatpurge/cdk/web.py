"""The web pages: a separate HTTP API, which browsers reach without IAM, and the table of sessions."""

from aws_cdk import RemovalPolicy
from aws_cdk import aws_apigatewayv2 as apigw
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from chatpurge.cdk.api import Api, api_url, log_access, stage_of
from chatpurge.cdk.lambdas import Function
from chatpurge.cdk.storage import on_table
from chatpurge.core import keys
from chatpurge.deployment.settings import Settings
from chatpurge.operations.api.routes import PAGE_CALLS

# The limit is in requests a second, for all visitors together. A page is one request, since its CSS is
# inline.
_RATE, _BURST = 25, 50


class Web(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        settings: Settings,
        api: Api,
        *,
        render: Function,
        serve: Function,
        emulator: str | None,
    ) -> None:
        super().__init__(scope, id)
        # Sessions last an hour at most, and losing this table only signs people out.
        self.sessions = dynamodb.Table(
            self,
            "Sessions",
            partition_key=dynamodb.Attribute(name=keys.PARTITION, type=dynamodb.AttributeType.STRING),
            sort_key=dynamodb.Attribute(name=keys.SORT, type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            time_to_live_attribute=keys.TTL,
            removal_policy=RemovalPolicy.DESTROY,
        )
        serve.allow(on_table(self.sessions, "GetItem", "BatchGetItem", "PutItem", "DeleteItem"))
        render.allow(api.on_routes(f"POST{PAGE_CALLS}"))
        render.add_environment("CHATPURGE_API_URL", api.url)

        http = apigw.HttpApi(self, "Http", api_name=f"{settings.stack_name}-web")
        http.add_routes(path="/{proxy+}", integration=HttpLambdaIntegration("Render", render))
        log_access(self, http, settings, "web")
        stage_of(http).default_route_settings = apigw.CfnStage.RouteSettingsProperty(
            throttling_rate_limit=_RATE, throttling_burst_limit=_BURST
        )
        self.api_id = http.api_id
        self.url = settings.web_url.rstrip("/") if settings.web_url else api_url(http, emulator)
