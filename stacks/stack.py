"""The one stack: a deployment by itself, with its outputs."""

from aws_cdk import CfnOutput, Stack, Tags
from constructs import Construct

from chatpurge.cdk import ChatPurge
from chatpurge.deployment.settings import Settings


class ChatpurgeStack(Stack):
    def __init__(self, scope: Construct, settings: Settings, *, emulator: str | None = None) -> None:
        """`emulator` is the local emulator's endpoint, if the stack is deployed there."""
        super().__init__(scope, settings.stack_name, description="Expires, erases and verifies chats")
        Tags.of(self).add("chatpurge:deployment", settings.name)
        # CDK leaves the id `Default` out of logical ids. Any other id would replace every table and bucket.
        purge = ChatPurge(self, "Default", emulator=emulator, **settings.given)
        for name, value in purge.outputs.items():
            CfnOutput(self, name, value=value)
