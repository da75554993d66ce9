"""Reads an AWS account's Bedrock configuration. Whatever cannot be read is reported as unknown."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import botocore.session
import jmespath
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from chatpurge.aws.clients import error_code, sign
from chatpurge.catalogue.exposure import Finding
from chatpurge.catalogue.model_names import base_model, parse_bedrock

if TYPE_CHECKING:
    from types_boto3_bedrock import BedrockClient
    from types_boto3_cloudtrail import CloudTrailClient

MAX_PAGES = 10
MAX_REGIONS = 20
WINDOW = timedelta(days=7)
# CloudTrail allows two look-ups a second, and delivers an event some minutes late.
PAGE_INTERVAL_SECONDS = 0.5
_DELIVERY = timedelta(minutes=15)
_TIMEOUT_SECONDS = 10
_CLIENT_CONFIG = Config(
    connect_timeout=5, read_timeout=_TIMEOUT_SECONDS, retries={"mode": "standard", "total_max_attempts": 2}
)
_INFERENCE_EVENTS = ("Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream")
_MODES = {
    "none": "zero data retention; models that need retention are refused",
    "default": "each model's own terms apply",
    "aws_review": "AWS may keep and review traffic of models that need it",
    "provider_data_share": "a legacy mode that allows all that aws_review does",
    "inherit": "not set, so a project's mode or the model's default applies",
}

# A value for the JSON report, and the same in words.
Reading = tuple[Any, str]


class _Unreadable(Exception):
    """AWS gave an answer that cannot be used. The message is a short error code."""


def read_account(session: botocore.session.Session, *, region: str, model: str | None) -> list[Finding]:
    """Reads the account's settings that apply to calls made in `region`."""

    def client(service: str, where: str = region) -> Any:
        return session.create_client(service, region_name=where, config=_CLIENT_CONFIG)

    bedrock = client("bedrock")
    findings = [_find("retention_mode", "Retention mode", region, partial(_mode, bedrock))]
    if model:
        allowed = partial(_allowed_modes, session, _mantle_url(bedrock), region, model)
        findings.append(_find("allowed_modes", "Modes that the model allows", region, allowed))
    findings.append(_find("invocation_logging", "Invocation logging", region, partial(_logging, bedrock)))
    if model and (parse_bedrock(model).profile or "inference-profile/" in model):
        profile = _find("profile_regions", "Profile's Regions", region, partial(_profile, bedrock, model))
        others = [name for name in profile.value or () if name not in (region, "*")][:MAX_REGIONS]
        # Clients are made on this thread, as a session is not thread-safe.
        reads = [partial(_mode, client("bedrock", name)) for name in others]
        with ThreadPoolExecutor() as pool:
            findings += [
                profile,
                *pool.map(partial(_find, "retention_mode", "Retention mode"), others, reads),
            ]
    trail = partial(_inference_regions, client("cloudtrail"), model)
    findings.append(_find("inference_regions", "Where calls ran", region, trail))
    return findings


def _find(check: str, title: str, region: str, read: Callable[[], Reading]) -> Finding:
    try:
        value, text = read()
    except (ClientError, BotoCoreError, _Unreadable) as error:
        code = _code(error)
        return Finding(check=check, title=title, region=region, error=code, text=f"unknown ({code})")
    return Finding(check=check, title=title, region=region, value=value, text=text)


def _code(error: Exception) -> str:
    return str(error) if isinstance(error, _Unreadable) else error_code(error)


def _document(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise _Unreadable("UnexpectedAnswer") from None


def _mode(bedrock: "BedrockClient") -> Reading:
    mode = bedrock.get_account_data_retention().get("mode")
    if not mode:
        raise _Unreadable("UnexpectedAnswer")
    return mode, mode_in_words(mode)


def mode_in_words(mode: str) -> str:
    return f"{mode}: {_MODES.get(mode, 'what this mode keeps is unknown')}"


def _mantle_url(bedrock: "BedrockClient") -> str:
    """Returns the URL of Bedrock's mantle endpoint, for which botocore has no client.

    If Bedrock's endpoint is overridden, for example with an emulator's, the same URL is used for mantle.
    """
    region, endpoint = bedrock.meta.region_name, str(bedrock.meta.endpoint_url)
    if endpoint == f"https://bedrock.{region}.amazonaws.com":
        endpoint = f"https://bedrock-mantle.{region}.api.aws"
    return os.environ.get("AWS_ENDPOINT_URL_BEDROCK_MANTLE", endpoint).rstrip("/")


def _allowed_modes(session: botocore.session.Session, base_url: str, region: str, model: str) -> Reading:
    url = f"{base_url}/v1/models/{quote(base_model(model), safe='')}"
    request = AWSRequest("GET", url)
    sign(request, session.get_credentials(), "bedrock-mantle", region)
    http = URLLib3Session(
        verify=session.get_config_variable("ca_bundle") or True,
        proxies=get_environ_proxies(url),
        timeout=_TIMEOUT_SECONDS,
    )
    try:
        response = http.send(request.prepare())
    finally:
        http.close()
    if response.status_code != 200:
        raise _Unreadable(f"Http{response.status_code}")
    answer = _document(response.content)
    modes = jmespath.search("data_retention.allowed_modes[].to_string(@)", answer)
    if not modes:
        raise _Unreadable("UnexpectedAnswer")
    mode = answer["data_retention"].get("mode")
    verdict = "possible" if "none" in modes else "not possible"
    text = f"{', '.join(modes)}; mode none is {verdict}. In force on the mantle endpoint: {mode or 'unknown'}"
    return {"allowed_modes": modes, "mode": mode}, text


def log_destinations(config: Any) -> list[tuple[str, str, str]]:
    """Where invocation logging writes: the kind of place, its name and, in a bucket, the prefix."""
    paths = {
        "log group": "cloudWatchConfig.[logGroupName, '']",
        "bucket": "s3Config.[bucketName, keyPrefix || '']",
        "bucket for large data": "cloudWatchConfig.largeDataDeliveryS3Config.[bucketName, keyPrefix || '']",
    }
    found = {kind: jmespath.search(path, config) for kind, path in paths.items()}
    return [(kind, place[0], place[1]) for kind, place in found.items() if place and place[0]]


def logged_content(config: Any) -> dict[str, bool]:
    """Maps each kind of content, such as `text`, to whether invocation logging records it."""
    suffix = "DataDeliveryEnabled"
    return {key.removesuffix(suffix): enabled for key, enabled in config.items() if key.endswith(suffix)}


def _logging(bedrock: "BedrockClient") -> Reading:
    config = bedrock.get_model_invocation_logging_configuration().get("loggingConfig") or {}
    places = [f"{kind} {name}" for kind, name, _ in log_destinations(config)]
    data = [kind for kind, enabled in logged_content(config).items() if enabled]
    value = {"enabled": bool(places), "destinations": places, "data": data}
    if not places:
        return value, "off"
    return value, (
        f"on, to {', '.join(places)}; content logged: {', '.join(data) or 'none reported'}. "
        "These logs are yours, and no purge reaches them"
    )


def _profile(bedrock: "BedrockClient", model: str) -> Reading:
    arns = jmespath.search(
        "models[].modelArn", bedrock.get_inference_profile(inferenceProfileIdentifier=model)
    )
    if not arns or any(arn.count(":") < 5 for arn in arns):
        raise _Unreadable("UnexpectedAnswer")
    # An ARN with no Region stands for all of them.
    regions = sorted({arn.split(":")[3] or "*" for arn in arns})
    return regions, "any commercial Region" if "*" in regions else ", ".join(regions)


def _inference_regions(cloudtrail: "CloudTrailClient", model: str | None) -> Reading:
    end = datetime.now(UTC) - _DELIVERY
    pages = cloudtrail.get_paginator("lookup_events").paginate(
        LookupAttributes=[{"AttributeKey": "EventSource", "AttributeValue": "bedrock.amazonaws.com"}],
        StartTime=end - WINDOW,
        EndTime=end,
        PaginationConfig={"PageSize": 50},
    )
    counts: Counter[str] = Counter()
    read, stopped_by = 0, None
    try:
        for number, page in enumerate(pages, start=1):
            if "Events" not in page:
                raise _Unreadable("UnexpectedAnswer")
            for event in page["Events"]:
                counts.update(_ran_in(_document(event.get("CloudTrailEvent", "")), model))
                read += 1
            if not page.get("NextToken"):
                break
            if number == MAX_PAGES:
                stopped_by = "Limit"
                break
            time.sleep(PAGE_INTERVAL_SECONDS)
    except (ClientError, BotoCoreError, _Unreadable) as error:
        if not read:
            raise
        stopped_by = _code(error)

    found = ", ".join(f"{name}: {count}" for name, count in counts.most_common()) or "no calls found"
    extent = f"the newest {read}" if stopped_by else f"all {read}"
    text = f"{found} (in {extent} of CloudTrail's Bedrock events of the last {WINDOW.days} days"
    text += f"; older ones are unknown: {stopped_by})" if stopped_by else ")"
    value = {"calls": dict(counts), "events_read": read, "complete": not stopped_by, "stopped_by": stopped_by}
    return value, f"{text}. Calls to the mantle endpoint are not in this history"


def _ran_in(event: Any, model: str | None) -> list[str]:
    """Returns the Region that ran the event's call, or nothing if it is not a call that may be to `model`."""
    region = jmespath.search("additionalEventData.inferenceRegion", event)
    # The event name of a Responses call is not documented, so any event with this field also counts as a
    # call.
    if not region and jmespath.search("eventName", event) not in _INFERENCE_EVENTS:
        return []
    called = jmespath.search("requestParameters.modelId || requestParameters.model", event)
    where = str(region or "not recorded")
    if model is None:
        return [where]
    if not isinstance(called, str):
        return [f"{where} (model not recorded)"]
    # The model may have been named without its vendor.
    return [where] if f".{base_model(called)}".endswith(f".{base_model(model)}") else []
