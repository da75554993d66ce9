"""Checks a request's query string and JSON body, before the route's own arguments are validated."""

from collections import Counter
from urllib.parse import parse_qsl

from aws_lambda_powertools.event_handler.api_gateway import Route
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2
from pydantic_core import from_json

from chatpurge.core.errors import InvalidInput


def check_query(event: APIGatewayProxyEventV2, route: Route) -> None:
    """Refuse unknown and repeated parameters.

    If they were ignored, `POST /v1/purges?dry_run=true` would start a real purge.
    """
    known = [one.alias for one in route.dependant.query_params]
    for name, times in Counter(
        n for n, _ in parse_qsl(event.raw_query_string, keep_blank_values=True)
    ).items():
        if name not in known:
            raise InvalidInput(
                f"there is no query parameter {name[:40]!r}; this route has {', '.join(known) or 'none'}"
            )
        if times > 1:
            raise InvalidInput(f"{name} is given twice")


def check_body(event: APIGatewayProxyEventV2) -> None:
    if not event.body:
        return
    media_type = event.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in ("", "application/json") and not media_type.endswith("+json"):
        raise InvalidInput(f"content-type must be application/json, not {media_type[:60]!r}")
    try:
        # Unlike the resolver's parser, this one bounds depth and numbers, and refuses lone surrogates.
        from_json((event.decoded_body or "").encode())
    except UnicodeError:
        raise InvalidInput("the body must be UTF-8") from None
    except ValueError as error:
        raise InvalidInput(f"the body is not valid JSON: {error}") from None
