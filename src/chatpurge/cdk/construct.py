"""The construct for a whole deployment. It creates the parts and grants them access to each other."""

import json
import os
from collections.abc import Sequence
from typing import Any, cast

from aws_cdk import Stack, Tags
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_ssm as ssm
from aws_cdk.aws_events import IEventBus
from aws_cdk.aws_sns import ITopic
from constructs import Construct

from chatpurge.cdk.api import Api
from chatpurge.cdk.deploy_check import check_before_any_change
from chatpurge.cdk.discovery import grant_discovery
from chatpurge.cdk.earlier_tables import grant_earlier_tables
from chatpurge.cdk.events import Events
from chatpurge.cdk.grants import grant_functions
from chatpurge.cdk.lambdas import Functions
from chatpurge.cdk.monitoring import Monitoring
from chatpurge.cdk.network import Network
from chatpurge.cdk.policies import Policies
from chatpurge.cdk.signing import Signing
from chatpurge.cdk.sizes import SizeLimits
from chatpurge.cdk.sources import grant_sources
from chatpurge.cdk.storage import Storage
from chatpurge.cdk.tokens import GivenSettings
from chatpurge.cdk.web import Web
from chatpurge.cdk.workflow import Workflow
from chatpurge.core.config import parameter_name
from chatpurge.core.errors import InvalidInput
from chatpurge.local.environment import emulator_endpoint

Grantee = iam.IIdentity | lambda_.IFunction


class ChatPurge(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        vpc: ec2.IVpc | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] | None = None,
        emulator: str | None = None,
        **named: Any,
    ) -> None:
        """All other keyword arguments are settings. One that names a resource may be a construct or a token.

        `emulator` is the local emulator's endpoint. By default it is read from the CDK CLI's environment.
        """
        super().__init__(scope, id)
        if vpc is None and (vpc_subnets is not None or security_groups):
            raise InvalidInput("vpc_subnets and security_groups need a vpc")
        network = Network(vpc, vpc_subnets, security_groups)
        emulator = emulator or emulator_endpoint(os.environ)
        given = GivenSettings(named, emulated=emulator is not None)
        settings = given.with_tokens
        if vpc is not None and settings.network:
            raise InvalidInput("give either vpc or the setting network, not both")
        Tags.of(self).add("chatpurge:deployment", settings.name)

        storage = Storage(self, "Storage", settings)
        functions = Functions(self, "Functions", given.with_blanks, network, emulated=emulator is not None)
        workflow = Workflow(self, "Workflow", settings, functions)
        events = Events(self, "Events", settings, functions, audit_table=storage.audit)
        api = Api(self, "Api", settings, functions, emulator=emulator)
        signing = Signing(self, "Signing", settings, functions.serve)
        web = functions.render and Web(
            self, "Web", settings, api, render=functions.render, serve=functions.serve, emulator=emulator
        )
        policies = Policies(self, "Policies", settings, storage, api)
        monitoring = Monitoring(self, "Monitoring", settings, functions, workflow, events)
        check_before_any_change(self, given, functions)
        self.node.add_validation(SizeLimits(self))
        grant_functions(functions, storage, settings, emulated=emulator is not None)
        grant_sources(functions, settings, emulated=emulator is not None)
        grant_earlier_tables(functions.dispatch, storage, settings)
        grant_discovery(functions, storage, settings, emulated=emulator is not None)

        resources = {
            "region": Stack.of(self).region,
            "chats_table": storage.chats.table_name,
            "ledger_table": storage.ledger.table_name,
            "audit_table": storage.audit.table_name,
            "bucket": storage.bucket.bucket_name,
            "bus": events.bus.event_bus_name,
            "api_url": api.url,
            "scratch_role_arn": policies.scratch_role.role_arn,
            "signing_key": signing.key_id,
            "web_url": web.url if web else "",
            "sessions_table": web.sessions.table_name if web else "",
        }
        config = given.with_stand_ins.config(resources).model_dump_json()
        parameter = ssm.StringParameter(
            self, "Config", parameter_name=parameter_name(settings.name), string_value=config
        )
        for function in functions.pipeline:
            # The parameter tells libraries which format to write, so the functions must understand it first.
            parameter.node.add_dependency(cast(Construct, function.node.default_child))
            # The settings are in the functions' code. That leaves the environment's 4 KB for values that are
            # known only during the deploy.
            function.add_environment("CHATPURGE_CONFIG", json.dumps(resources, separators=(",", ":")))
        if given.blanks:
            for function in filter(None, (*functions.pipeline, functions.render)):
                function.add_environment("CHATPURGE_BLANKS", given.blanks)

        self._policies = policies
        self.environment: dict[str, str] = {"CHATPURGE_NAME": settings.name}
        self.bus: IEventBus = events.bus
        self.alarm_topic: ITopic = monitoring.topic
        self.eraser_role = cast(iam.IRole, functions.erase.role)
        self.outputs: dict[str, str] = {
            "ApiUrl": api.url,
            "ConfigParameter": parameter.parameter_name,
            "BusArn": events.bus.event_bus_arn,
            "AppPolicyArn": policies.app.managed_policy_arn,
            "OperatorPolicyArn": policies.operator.managed_policy_arn,
            "AuditorPolicyArn": policies.auditor.managed_policy_arn,
            "SupportPolicyArn": policies.support.managed_policy_arn,
            "LegalPolicyArn": policies.legal.managed_policy_arn,
            **{f"{one.node.id}PolicyArn": one.managed_policy_arn for one in policies.exports},
            "AlarmTopicArn": monitoring.topic.topic_arn,
            "WorkflowArn": workflow.machine.state_machine_arn,
            "OffboardingDeadLettersUrl": events.offboarding_dead_letters.queue_url,
            "AnnounceDeadLettersUrl": events.announce_dead_letters.queue_url,
        }
        if web:
            self.outputs |= {"WebUrl": web.url, "WebApiId": web.api_id}

    def grant_app(self, grantee: Grantee) -> None:
        """Lets the chat backend do everything that the library does. The backend cannot erase anything."""
        _attach(self._policies.app, grantee)

    def grant_operator(self, grantee: Grantee) -> None:
        """Allows every route of the API, and no direct access to a table or the bucket."""
        _attach(self._policies.operator, grantee)

    def grant_support(self, grantee: Grantee) -> None:
        """Allows looking things up, and purging chats and users."""
        _attach(self._policies.support, grantee)

    def grant_legal(self, grantee: Grantee) -> None:
        """Allows looking things up, and placing and releasing holds."""
        _attach(self._policies.legal, grantee)

    def grant_auditor(self, grantee: Grantee) -> None:
        """Allows the routes of the API that change nothing."""
        _attach(self._policies.auditor, grantee)

    def grant_export(self, grantee: Grantee) -> None:
        """Allows reading all content, including hidden content."""
        for policy in self._policies.exports:
            _attach(policy, grantee)


def _attach(policy: iam.ManagedPolicy, grantee: Grantee) -> None:
    identity = getattr(grantee, "role", grantee)
    if not hasattr(identity, "add_managed_policy"):
        raise InvalidInput("a grant takes a role, a user, a group, or a function whose role is known")
    if isinstance(identity, iam.Role) and Stack.of(identity) is Stack.of(policy):
        # Here the policy refers to the role. If the role referred to the policy and were also listed in
        # `app_roles`, the template would have a circular dependency.
        policy.attach_to_role(identity)
    else:
        cast(iam.IIdentity, identity).add_managed_policy(policy)
