"""Finds out whether Bedrock logs the prompts and replies of calls in one Region."""

from functools import partial

from chatpurge.catalogue import bedrock_account
from chatpurge.core.phrases import Say
from chatpurge.retention.discovery import buckets
from chatpurge.retention.discovery.question import UNKNOWN, UNTIL_DELETED, Lasting, Question, for_days

# CloudWatch Logs deletes an event up to 72 hours after its retention has ended.
_DAYS_TO_DELETE = 3


def invocation_logging(question: Question) -> None:
    answer = question.ask("bedrock", "get_model_invocation_logging_configuration")
    config = answer.get("loggingConfig") or {}
    content = bedrock_account.logged_content(config)
    # If the answer does not mention text, text may still be logged. So it must be turned off explicitly.
    if "text" in content and not any(content.values()):
        question.text = "On, but for no content."
        return
    for kind, name, prefix in bedrock_account.log_destinations(config):
        if kind == "log group":
            read = partial(_retention, question, name)
            question.add_after_reading(name, Say.logs_in_group(name=name), read)
        else:
            read = partial(buckets.expiry, question, name, f"{prefix.rstrip('/')}/AWSLogs/".lstrip("/"))
            question.add_after_reading(f"s3://{name}/{prefix}", Say.logs_in_bucket(name=name), read)


def _retention(question: Question, name: str) -> Lasting:
    tokens = ("nextToken", "nextToken")
    for group in question.listed("logs", "describe_log_groups", "logGroups", tokens, logGroupNamePrefix=name):
        if group["logGroupName"] == name:
            days = group.get("retentionInDays")
            return for_days(days + _DAYS_TO_DELETE) if days else UNTIL_DELETED
    return UNKNOWN


def retention_mode(question: Question) -> None:
    """Reports the account's retention mode.

    It adds no finding, because receipts already list what the catalogue says that AWS may keep for each
    model.
    """
    mode = question.ask("bedrock", "get_account_data_retention")["mode"]
    question.text = bedrock_account.mode_in_words(mode)
