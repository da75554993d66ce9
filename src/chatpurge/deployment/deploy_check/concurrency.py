"""Whether the AWS account may run enough functions at once. A new account may run only 10."""

from botocore.exceptions import BotoCoreError, ClientError

from chatpurge.aws.clients import Clients, error_code
from chatpurge.deployment.settings import Settings

# Concurrent invocations besides the erasers: schedules, queue and stream readers, the API and the pages.
_BESIDE_THE_ERASERS = 15


def needed(settings: Settings) -> int:
    """Requested purges and bulk purges each have `lanes` erasers."""
    return 2 * settings.lanes + settings.sweep_workers + _BESIDE_THE_ERASERS


def report(clients: Clients, settings: Settings) -> str:
    """Returns a message for whoever deploys. A low quota only delays work, so it does not stop a deploy."""
    wanted = needed(settings)
    try:
        allowed = clients["lambda"].get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]
    except (BotoCoreError, ClientError) as error:
        return f"Unknown ({error_code(error)}). This deployment can run {wanted} functions at once."
    facts = f"this AWS account may run {allowed} functions at once, and this deployment can need {wanted}."
    if allowed >= wanted:
        return f"Enough: {facts}"
    return (
        f"TOO LOW: {facts} While purges run, the API, the pages and the schedules may be throttled. "
        'Ask for more "Concurrent executions" of AWS Lambda in Service Quotas.'
    )
