"""The HTTP API: it turns a request into a principal and an operation, and an error into a status."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.api_gateway import ResponseBuilder
from aws_lambda_powertools.event_handler.exceptions import NotFoundError
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from chatpurge.aws.clients import Clients, error_code, where_raised
from chatpurge.core import clock, validate
from chatpurge.core.errors import ChatpurgeError, Conflict, Forbidden, Gone, InvalidInput, NotFound, SignedOut
from chatpurge.ledger import audit
from chatpurge.operations.api import callers, checks, page_calls
from chatpurge.operations.api.routes import PAGE_CALLS, PREFIXED, ROLES, ROUTES, Route
from chatpurge.operations.call import CALL_SECONDS, Call, Principal, Role, Service, TryAgain
from chatpurge.operations.schemas import Problem, Roles

logger = Logger(child=True)

# The first matching class decides. `NotFound` is a subclass of `Gone`, so it must come before it.
STATUS = {
    InvalidInput: 400,
    SignedOut: 401,
    Forbidden: 403,
    NotFound: 404,
    Gone: 410,
    Conflict: 409,
    TryAgain: 429,
}

app = APIGatewayHttpResolver(enable_validation=True)


def _handler(route: Route) -> Callable[..., Any]:
    def handle(**arguments: Any) -> Any:
        principal = _principal(route, app.context["role"])
        call = Call(app.context["service"], principal, app.context["deadline"])
        with audit.verified_caller(call.stores, principal.identity):
            return route.operation(call, **arguments)

    # The resolver validates and documents a route by its signature, so that must not include `call`.
    signature = inspect.signature(route.operation)
    handle.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    handle.__name__ = route.operation.__name__
    return handle


def _caller() -> tuple[Clients, str, dict[str, str]]:
    """What `callers` needs: the AWS clients, the caller's ARN, and the parts of a route's ARN."""
    context = app.current_event.raw_event["requestContext"]
    arn = ((context.get("authorizer") or {}).get("iam") or {}).get("userArn")
    if not arn:
        raise Forbidden("the call carries no IAM identity")
    stores = app.context["service"].pipeline.stores
    api = {
        "region": stores.config.region,
        "owner": context.get("accountId", ""),
        "api_id": context.get("apiId", ""),
    }
    return stores.clients, arn, api


def _principal(route: Route, proven: Role | None) -> Principal:
    clients, arn, api = _caller()
    # The app and staff read receipts through the same route, but only staff may see holds. If the path has no
    # role prefix, IAM is asked whether the caller may list holds.
    ask_iam = partial(callers.may_list_holds, clients, arn, **api)
    return Principal(proven or route.least_role, arn, may_list_holds=None if proven else ask_iam)


for one in ROUTES:
    app.route(one.path, one.method, summary=one.summary, operation_id=one.id)(_handler(one))


@app.get(ROLES, summary="Which path prefixes the caller may use", operation_id="getRoles")
def _roles() -> Roles:
    clients, arn, api = _caller()
    return Roles(roles=callers.prefixed_roles(clients, arn, **api))


@app.post(PAGE_CALLS, include_in_schema=False)
def _page_call(body: page_calls.PageCall) -> Response[str]:
    return Response(200, "application/json", page_calls.answer(app.context["service"], body))


_ROUTES = {(route.method, route.path): route for route in app._static_routes}


def _problem(status: int, name: str, message: str, cause: Exception | None = None) -> Response[str]:
    problem = Problem(error=name, message=message)
    if isinstance(cause, ChatpurgeError) and cause.code:
        problem.code, problem.field, problem.params = cause.code, cause.field, dict(cause.params)
    return Response(status, "application/json", problem.model_dump_json(exclude_none=True))


def _invalid(error: RequestValidationError) -> Response[str]:
    # A location starts with "body" or "query", which is no part of the field's name.
    causes = [validate.from_pydantic(one | {"loc": one["loc"][1:]}) for one in error.errors()[:5]]
    return _problem(400, InvalidInput.__name__, "; ".join(map(str, causes)), causes[0])


def _no_route(_: NotFoundError) -> Response[str]:
    return _problem(404, "NoRoute", "there is no such route in this deployment")


def _failed(error: Exception) -> Response[str]:
    for kind, status in STATUS.items():
        if isinstance(error, kind):
            return _problem(status, kind.__name__, str(error), error)
    logger.error("A call failed", extra={"path": app.current_event.path, **where_raised(error)})
    return _problem(
        500, error_code(error), f"the call failed with {error_code(error)}, and is safe to repeat"
    )


app.exception_handler(RequestValidationError)(_invalid)
app.exception_handler(NotFoundError)(_no_route)
app.exception_handler(Exception)(_failed)


def serve(service: Service, event: dict[str, Any], context: Any) -> dict[str, Any]:
    role = next((one for one in PREFIXED if event["rawPath"].startswith(f"/{one}/")), None)
    if role is not None:
        event = event | {"rawPath": event["rawPath"].removeprefix(f"/{role}")}
    request = APIGatewayProxyEventV2(event)
    # These checks cannot be a middleware. Middlewares run after the resolver's own validation, and that
    # validation itself fails on a malformed body.
    if route := _ROUTES.get((request.http_method, request.path)):
        try:
            checks.check_query(request, route)
            checks.check_body(request)
        except InvalidInput as error:
            return ResponseBuilder[Any](_failed(error)).build(request)
    with clock.invocation(CALL_SECONDS) as deadline:
        app.append_context(service=service, role=role, deadline=deadline)
        return app.resolve(event, context)
