"""The CDK app: read the settings, build the stack. It calls no AWS API."""

import os
import sys

try:
    from aws_cdk import App

    from chatpurge.cdk.context import read_context
    from chatpurge.core.errors import ChatpurgeError
    from chatpurge.deployment.settings import Settings
    from chatpurge.local.environment import emulator_endpoint
    from stacks.stack import ChatpurgeStack
except ModuleNotFoundError as error:
    sys.exit(f"Error: {error}. In a clone, run `make setup`; elsewhere, install chatpurge[deploy].")

app = App()
emulator = emulator_endpoint(os.environ)
try:
    settings = Settings.from_context(read_context(os.environ), emulated=emulator is not None)
    ChatpurgeStack(app, settings, emulator=emulator)
except ChatpurgeError as error:
    sys.exit(f"Error: {error}")
try:
    app.synth()
except RuntimeError as error:
    # CDK reports a failed validation, such as a policy that is too large, in this way.
    sys.exit(f"Error: {error}")
