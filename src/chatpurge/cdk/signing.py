"""The KMS keys that sign receipts and reports. The newest signs, and older public keys stay available."""

from aws_cdk import RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from chatpurge.cdk.lambdas import Function
from chatpurge.cdk.logical_ids import pin
from chatpurge.deployment.settings import Settings


class Signing(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings, signer: Function) -> None:
        super().__init__(scope, id)
        keys = [self._key(number, settings) for number in range(1, settings.signing_key_number + 1)]
        self.key_id = keys[-1].key_id
        signer.allow(
            iam.PolicyStatement(actions=["kms:Sign"], resources=[keys[-1].key_arn]),
            iam.PolicyStatement(actions=["kms:GetPublicKey"], resources=[key.key_arn for key in keys]),
        )

    def _key(self, number: int, settings: Settings) -> kms.Key:
        key = kms.Key(
            self,
            f"Key{number}",
            description=f"Signs the receipts and reports of {settings.stack_name}",
            key_spec=kms.KeySpec.ECC_NIST_P256,
            key_usage=kms.KeyUsage.SIGN_VERIFY,
            removal_policy=RemovalPolicy.DESTROY if settings.disposable else RemovalPolicy.RETAIN,
        )
        # A changed logical id would create a new key, which would not match the public keys that people
        # saved.
        pin(self, key, f"SigningKey{number}")
        return key
