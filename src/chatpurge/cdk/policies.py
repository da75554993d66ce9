"""The managed policies that users attach to their own roles, and the role for sandboxes' scratch files."""

from collections.abc import Iterable
from typing import cast

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from constructs import Construct

from chatpurge.cdk.api import Api
from chatpurge.cdk.sizes import MANAGED_POLICY, Sizes
from chatpurge.cdk.sources import exporting
from chatpurge.cdk.storage import READ, WRITE, Storage, on_table
from chatpurge.core import keys
from chatpurge.core.config import parameter_name
from chatpurge.deployment.settings import Settings
from chatpurge.operations.api.routes import iam_patterns
from chatpurge.sources.mapped.attachment import Attachment

_SCRATCH = "accounts/*/chats/*/scratch/*"
# A caller's transitive session tags and source identity are passed on to the assumed role, and STS requires a
# permission for each.
_ASSUME = ("sts:AssumeRole", "sts:SetSourceIdentity", "sts:TagSession")


class Policies(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings, storage: Storage, api: Api) -> None:
        super().__init__(scope, id)
        self.scratch_role = self._scratch_role(settings, storage)

        parameter = Stack.of(self).format_arn(
            service="ssm", resource=f"parameter{parameter_name(settings.name)}"
        )
        read_config = iam.PolicyStatement(actions=["ssm:GetParameter"], resources=[parameter])

        self.app = iam.ManagedPolicy(
            self,
            "App",
            description="The chat app: reads, writes and hides chats, and erases nothing",
            statements=[
                read_config,
                on_table(storage.chats, *READ, *WRITE),
                storage.on_ledger_as_app(),
                on_table(storage.audit, "PutItem"),
                storage.on_objects("accounts/*", "GetObject", "PutObject"),
                # Without it, S3 reports a missing object as access denied.
                storage.on_bucket("ListBucket"),
                *storage.on_key("dynamodb", "Decrypt"),
                *storage.on_key("s3", "Decrypt", "GenerateDataKey"),
                iam.PolicyStatement(actions=list(_ASSUME), resources=[self.scratch_role.role_arn]),
                api.on_routes(*iam_patterns("app")),
            ],
        )

        def api_only(id: str, description: str, routes: Iterable[str]) -> iam.ManagedPolicy:
            statements = [read_config, api.on_routes(*routes)]
            return iam.ManagedPolicy(self, id, description=description, statements=statements)

        self.operator = api_only("Operator", "Operators: every route of the API, and no store", ["*"])
        self.auditor = api_only(
            "Auditor", "Auditors: the routes of the API that change nothing", iam_patterns("auditor")
        )
        self.support = api_only(
            "Support", "Support: looks up, previews, and purges a chat or a user", iam_patterns("support")
        )
        self.legal = api_only(
            "Legal", "Legal: looks up, and places and releases holds", iam_patterns("legal")
        )
        visibility = on_table(storage.ledger, "GetItem", "BatchGetItem", "Query", indexes=False)
        visibility.add_condition(
            "ForAllValues:StringLike", {"dynamodb:LeadingKeys": ["ACCOUNT#*", "PURGE#*", keys.HOLDS]}
        )
        self.exports = self._export_policies(
            [
                read_config,
                api.on_routes(*iam_patterns("export")),
                on_table(storage.chats, "BatchGetItem", "Query"),
                visibility,
                storage.on_objects("accounts/*", "GetObject", "GetObjectVersion"),
                storage.on_bucket("ListBucket", "ListBucketVersions"),
                *storage.on_key("dynamodb", "Decrypt"),
                *storage.on_key("s3", "Decrypt"),
            ],
            settings.sources.values(),
        )

    def _export_policies(
        self, own: list[iam.PolicyStatement], sources: Iterable[Attachment]
    ) -> list[iam.ManagedPolicy]:
        """Returns one policy, plus further ones if the statements for the sources exceed its size limit."""
        stack, sizes = Stack.of(self), Sizes(self)
        parts, start, together = [own], own, []
        for source in sources:
            together.append(source)
            if sizes.of_statements([*start, *exporting(stack, together)]) > MANAGED_POLICY:
                parts.append([])
                start, together = [], [source]
            parts[-1] = [*start, *exporting(stack, together)]
        return [
            iam.ManagedPolicy(
                self,
                "Export" if number == 1 else f"Export{number}",
                description="Exports: reads all content, hidden or not, and changes nothing",
                statements=statements,
            )
            for number, statements in enumerate(parts, start=1)
        ]

    def _scratch_role(self, settings: Settings, storage: Storage) -> iam.Role:
        """The app narrows this role to one chat's prefix with a session policy."""
        trusted: iam.PrincipalBase = iam.AccountRootPrincipal()
        if settings.app_roles:
            trusted = trusted.with_conditions({"ArnEquals": {"aws:PrincipalArn": list(settings.app_roles)}})
        role = iam.Role(self, "ScratchRole", assumed_by=trusted)
        cast(iam.CfnRole, role.node.default_child).add_property_override(
            "AssumeRolePolicyDocument.Statement.0.Action", list(_ASSUME)
        )
        listing = storage.on_bucket("ListBucket")
        listing.add_condition("StringLike", {"s3:prefix": _SCRATCH})
        for statement in (
            storage.on_objects(
                _SCRATCH, "GetObject", "PutObject", "ListMultipartUploadParts", "AbortMultipartUpload"
            ),
            listing,
            *storage.on_key("s3", "Decrypt", "GenerateDataKey"),
        ):
            role.add_to_policy(statement)
        return role
