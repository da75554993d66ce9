"""What a model's id says: which model it is and, on Bedrock, where its calls can run."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from chatpurge.core.phrases import Phrase, Say, text

_GEOGRAPHIES = {
    "us": "the United States (or Canada, if called from there)",
    "us-gov": "AWS GovCloud (US)",
    "ca": "Canada",
    "eu": "Europe",
    "jp": "Japan",
    "au": "Australia (or New Zealand, if called from there)",
    "apac": "Asia Pacific",
}
# A key is either a Region's whole name or its first part. The whole name is tried first.
_COUNTRIES = {
    "us": "the United States",
    "ca": "Canada",
    "mx": "Mexico",
    "il": "Israel",
    "af-south-1": "South Africa",
    "ap-east-2": "Taiwan",
    "ap-northeast-1": "Japan",
    "ap-northeast-2": "South Korea",
    "ap-northeast-3": "Japan",
    "ap-south-1": "India",
    "ap-south-2": "India",
    "ap-southeast-1": "Singapore",
    "ap-southeast-2": "Australia",
    "ap-southeast-3": "Indonesia",
    "ap-southeast-4": "Australia",
    "ap-southeast-5": "Malaysia",
    "ap-southeast-6": "New Zealand",
    "ap-southeast-7": "Thailand",
    "eu-central-1": "Germany",
    "eu-central-2": "Switzerland",
    "eu-north-1": "Sweden",
    "eu-south-1": "Italy",
    "eu-south-2": "Spain",
    "eu-west-1": "Ireland",
    "eu-west-2": "the United Kingdom",
    "eu-west-3": "France",
    "me-central-1": "the United Arab Emirates",
    "me-south-1": "Bahrain",
    "sa-east-1": "Brazil",
}

_ARN = re.compile(r"arn:aws[a-z-]*:bedrock:([a-z0-9-]*):\d*:(?:foundation-model|inference-profile)/(.+)")
# Application profiles, provisioned and custom models give their Region, but not the model that they run.
_OTHER_ARN = re.compile(r"arn:aws[a-z-]*:bedrock:([a-z]{2}(?:-[a-z]+)+-\d+):")
# Only dates and explicit versions are dropped. A bare `-1` is part of the name: `opus-5-1` is not `opus-5`.
_DECORATED = {
    "bedrock": re.compile(r"(.+?)(?:-20\d{6})?(?:-v\d+)?(?::\d+)?(?::\d+k)?"),
    "openai": re.compile(r"(.+?)(?:-20\d\d-\d\d-\d\d)?"),
    "anthropic": re.compile(r"(.+?)(?:-20\d{6})?"),
    "gemini": re.compile(r"(?:models/)?(.+?)(?:-0\d\d)?"),
    "vertex": re.compile(r"(?:(?:.+/)?models/|google/)?(.+?)(?:-0\d\d|@\d+)?"),
}


@dataclass(frozen=True)
class BedrockId:
    model: str
    # `global`, a geography such as `jp`, or None where the id names no inference profile.
    profile: str | None
    # The Region in an ARN.
    region: str | None


def parse_bedrock(identifier: str) -> BedrockId:
    region = None
    if arn := _ARN.fullmatch(identifier):
        region, identifier = arn.groups()
    elif arn := _OTHER_ARN.match(identifier):
        region = arn[1]
    prefix, _, rest = identifier.partition(".")
    if prefix == "global" or prefix in _GEOGRAPHIES:
        return BedrockId(rest, prefix, region or None)
    # A global profile lists its model under an ARN with no Region.
    return BedrockId(identifier, "global" if region == "" else None, region or None)


def listed_name(provider: str, model: str | None, listed: Collection[str]) -> str | None:
    """The catalogue's name for a model. Only a whole name matches, never a prefix."""
    if not model:
        return None
    if provider == "bedrock":
        model = parse_bedrock(model).model
    if model in listed:
        return model
    plain = _DECORATED[provider].fullmatch(model)
    if plain is None:
        return None
    names = [plain[1]]
    if provider == "bedrock":
        names += [f"openai.{plain[1]}", f"anthropic.{plain[1]}"]
    return next((name for name in names if name in listed), None)


def base_model(identifier: str) -> str:
    """A Bedrock model's id without its profile, date and version."""
    model = parse_bedrock(identifier).model
    plain = _DECORATED["bedrock"].fullmatch(model)
    return plain[1] if plain else model


def _country(region: str) -> str | None:
    return _COUNTRIES.get(region) or _COUNTRIES.get(region.partition("-")[0])


def bedrock_place(model: str | None, region: str | None) -> Phrase:
    """Where Bedrock keeps a call's copies: in whichever Region processed it."""
    parsed = parse_bedrock(model or "")
    region = parsed.region or region
    home = text((_country(region) or region) if region else "the Region that you call")
    if parsed.profile == "global":
        return Say.any_region(home=home)
    if parsed.profile in ("apac", "eu"):
        return Say.region_abroad(area=text(_GEOGRAPHIES[parsed.profile]), home=home)
    if parsed.profile:
        return Say.region_in_area(area=text(_GEOGRAPHIES[parsed.profile]))
    # Any id that is not of the form `vendor.model` may stand for an inference profile. Examples are an opaque
    # ARN, a prefix that we do not know, and a shortened name.
    if not re.fullmatch(r"[a-z0-9]+\.[a-z][a-z0-9]*(?:[-:].*)?", parsed.model):
        return Say.processing_region(home=home)
    if not region:
        return Say.called_region()
    return Say.region(region=region, home=home) if _country(region) else home
