"""The Lambda functions. Each has its own role, which at first may only write the function's log."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from aws_cdk import ArnFormat, Duration, RemovalPolicy, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from chatpurge.cdk import bundle
from chatpurge.cdk.network import Network, allow_joining
from chatpurge.deployment.settings import Settings

_RUNTIME = lambda_.Runtime(f"python{bundle.PYTHON}", lambda_.RuntimeFamily.PYTHON)


def log_group(scope: Construct, id: str, settings: Settings, name: str | None = None) -> logs.LogGroup:
    group = logs.LogGroup(scope, id, log_group_name=name, removal_policy=RemovalPolicy.DESTROY)
    cast(logs.CfnLogGroup, group.node.default_child).retention_in_days = settings.log_days
    return group


def function_arn(stack: Stack, name: str) -> str:
    """Builds an ARN from a function's name. Unlike a reference, it adds no dependency on the function."""
    return stack.format_arn(
        service="lambda", resource="function", resource_name=name, arn_format=ArnFormat.COLON_RESOURCE_NAME
    )


class Function(lambda_.Function):
    def allow(self, *statements: iam.PolicyStatement) -> None:
        for statement in statements:
            self.add_to_role_policy(statement)


class Functions(Construct):
    def __init__(
        self, scope: Construct, id: str, settings: Settings, network: Network, *, emulated: bool
    ) -> None:
        """`settings` are written into the functions' code, so they must not contain CDK tokens."""
        super().__init__(scope, id)
        self._settings = settings
        if network.vpc and not network.security_groups:
            # All functions share one security group. CDK would otherwise create one for each.
            network = network._replace(security_groups=[ec2.SecurityGroup(self, "Outbound", vpc=network.vpc)])
        self._network = network
        # The libraries seldom change. As a layer, they are not uploaded again with each change of settings.
        self._libraries = lambda_.LayerVersion(
            self, "Libraries", code=lambda_.Code.from_asset(str(bundle.libraries(emulated=emulated)))
        )
        # CDK copies the directory into the cloud assembly when the first function uses the code.
        with TemporaryDirectory() as directory:
            bundle.write_code(Path(directory), settings, emulated=emulated)
            self._code = lambda_.Code.from_asset(directory)
            # With 1,769 MB a function gets a whole vCPU, which it needs to hide chats in bulk.
            large = 1769 if settings.sweep_workers > 1 else None
            self.expire = self._function("expire", seconds=900, megabytes=large or 512)
            self.dispatch = self._function("dispatch", seconds=60, megabytes=512)
            self.erase = self._function("erase", seconds=300, megabytes=large or 1024)
            self.serve = self._function("serve", seconds=29, megabytes=1024)
            # Its timeout is short, so that calls that hang do not pile up and use Lambda's concurrency.
            self.register = self._function(
                "register", seconds=10, megabytes=1024, reserved=settings.backend_concurrency
            )
            self.offboard = self._function("offboard", seconds=60, megabytes=512)
            self.announce = self._function("announce", seconds=60, megabytes=512)
            self.discover = self._function("discover", seconds=300, megabytes=512)
            self.check_keys = self._function("check_keys", seconds=240, megabytes=512)
            self.render = self._function("render", seconds=29, megabytes=1024) if settings.web else None
            self.check_store = self._function("check_store", seconds=240, megabytes=512)
            self.notice_upload = self._function("notice_upload", seconds=30, megabytes=512)
        # `check_keys` is not part of the pipeline, because it runs during a deploy, before the tables exist.
        self.pipeline = [self.expire, self.dispatch, self.erase, self.serve, self.offboard, self.announce]
        self.pipeline += [self.discover, self.check_store, self.notice_upload, self.register]
        self.all = [*self.pipeline, self.check_keys, *filter(None, [self.render])]
        self.serve.add_environment("CHATPURGE_EXPIRE_FUNCTION", self.expire.function_name)
        self.serve.add_environment("CHATPURGE_ERASE_FUNCTION", self.erase.function_name)

    def _function(self, verb: str, *, seconds: int, megabytes: int, reserved: int | None = None) -> Function:
        id, name = verb.title().replace("_", ""), self._settings.function_name(verb)
        role = iam.Role(self, f"{id}Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log: logs.ILogGroup = log_group(self, f"{id}Log", self._settings, f"/aws/lambda/{name}")
        if verb == "check_keys":
            # The function refers to its log group by name, so that the group can wait for the check. A
            # reference would apply a lower `log_days` to the group before the check had allowed it.
            log = logs.LogGroup.from_log_group_name(self, f"{id}LogByName", f"/aws/lambda/{name}")
        log.grant_write(role)
        existing = self._settings.network
        if self._network.vpc or existing:
            allow_joining(role, function_arn(Stack.of(self), name))
        function = Function(
            self,
            id,
            function_name=name,
            handler=f"functions.{verb}.handler",
            code=self._code,
            layers=[self._libraries],
            runtime=_RUNTIME,
            architecture=lambda_.Architecture.ARM_64,
            timeout=Duration.seconds(seconds),
            memory_size=megabytes,
            reserved_concurrent_executions=reserved,
            role=role,
            vpc=self._network.vpc,
            vpc_subnets=self._network.subnets,
            security_groups=self._network.security_groups,
            log_group=log,
            environment={"POWERTOOLS_SERVICE_NAME": verb},
        )
        if existing:
            # CDK's `vpc` argument would also need the VPC's id and Availability Zones, which Lambda does not.
            resource = cast(lambda_.CfnFunction, function.node.default_child)
            resource.vpc_config = lambda_.CfnFunction.VpcConfigProperty(
                subnet_ids=list(existing.subnet_ids), security_group_ids=list(existing.security_group_ids)
            )
        return function
