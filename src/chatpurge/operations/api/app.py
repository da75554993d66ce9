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

from chatpurge.aws.clients import error_code, where_raised
from chatpurge.core.errors import Conflict, Forbidden, Gone, InvalidInput, NotFound, SignedOut
from chatpurge.ledger import audit
from chatpurge.operations.api import callers, checks, page_calls
from chatpurge.operations.api.routes import PAGE_CALLS, PREFIXED, ROUTES, Route
from chatpurge.operations.call import Call, Principal, Role, Service
from chatpurge.operations.schemas import Problem

logger = Logger(child=True)

# The first that fits counts, and a `NotFound` is also a `Gone`.
STATUS = {InvalidInput: 400, SignedOut: 401, Forbidden: 403, NotFound: 404, Gone: 410, Conflict: 409}

app = APIGatewayHttpResolver(enable_validation=True)


def _handler(route: Route) -> Callable[..., Any]:
    def handle(**arguments: Any) -> Any:
        principal = _principal(app.context["service"], route, app.context["role"])
        call = Call(app.context["service"], principal)
        with audit.verified_caller(call.stores, principal.identity):
            return route.operation(call, **arguments)

    # The resolver validates and documents by the signature, and the call is not the caller's to give.
    signature = inspect.signature(route.operation)
    handle.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    handle.__name__ = route.operation.__name__
    return handle


def _principal(service: Service, route: Route, proven: Role | None) -> Principal:
    context = app.current_event.raw_event["requestContext"]
    caller = ((context.get("authorizer") or {}).get("iam") or {}).get("userArn")
    if not caller:
        raise Forbidden("the call carries no IAM identity")
    stores = service.pipeline.stores
    # The app and staff read receipts by one route, and only staff may learn of a hold from them.
    ask_iam = partial(
        callers.may_list_holds,
        stores.clients,
        caller,
        region=stores.config.region,
        owner=context.get("accountId", ""),
        api_id=context.get("apiId", ""),
    )
    return Principal(proven or route.least_role, caller, may_list_holds=None if proven else ask_iam)


for one in ROUTES:
    app.route(one.path, one.method, summary=one.summary, operation_id=one.id)(_handler(one))


@app.post(PAGE_CALLS, include_in_schema=False)
def _page_call(body: page_calls.PageCall) -> Response[str]:
    return Response(200, "application/json", page_calls.answer(app.context["service"], body))


_ROUTES = {(route.method, route.path): route for route in app._static_routes}


def _problem(status: int, name: str, message: str) -> Response[str]:
    return Response(status, "application/json", Problem(error=name, message=message).model_dump_json())


def _invalid(error: RequestValidationError) -> Response[str]:
    def describe(problem: Any) -> str:
        if problem["type"] == "value_error":
            return str(problem["msg"]).removeprefix("Value error, ")
        return f"{'.'.join(map(str, problem['loc'][1:])) or 'body'}: {problem['msg']}"

    return _problem(400, InvalidInput.__name__, "; ".join(map(describe, error.errors()[:5])))


def _no_route(_: NotFoundError) -> Response[str]:
    return _problem(404, "NoRoute", "there is no such route in this deployment")


def _failed(error: Exception) -> Response[str]:
    for kind, status in STATUS.items():
        if isinstance(error, kind):
            return _problem(status, kind.__name__, str(error))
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
    # Not a middleware: those run after the resolver's own validation, which is what fails on such a body.
    if route := _ROUTES.get((request.http_method, request.path)):
        try:
            checks.check_query(request, route)
            checks.check_body(request)
        except InvalidInput as error:
            return ResponseBuilder[Any](_failed(error)).build(request)
    app.append_context(service=service, role=role)
    return app.resolve(event, context)
