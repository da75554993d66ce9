"""Judges DynamoDB requests as IAM's fine-grained conditions would. No emulator enforces those."""

from fnmatch import fnmatchcase

from tests.stack.conftest import listed


def partition_of(request):
    if "KeyConditionExpression" in request:
        name, _, value = request["KeyConditionExpression"].lstrip("(").split()[:3]
        assert request["ExpressionAttributeNames"][name] == "pk"
        return request["ExpressionAttributeValues"][value]["S"]
    return (request.get("Key") or request["Item"])["pk"]["S"]


def requests_of(operation, params):
    """Each (table, action, request) that IAM would judge on its own."""
    if operation == "TransactWriteItems":
        for item in params["TransactItems"]:
            [(action, request)] = item.items()
            yield request["TableName"], f"{action}Item", request
    elif operation == "BatchGetItem":
        for table, request in params["RequestItems"].items():
            yield from ((table, operation, request | {"Key": key}) for key in request["Keys"])
    elif "RequestItems" in params:
        yield from ((table, operation, {}) for table in params["RequestItems"])
    elif "TableName" in params:
        yield params["TableName"], operation, params


def _context(action, request):
    named = {*request.get("ExpressionAttributeNames", {}).values(), *request.get("Key", ())}
    context = {"dynamodb:Attributes": named | set(request.get("Item", ()))}
    if "IndexName" not in request and request.keys() & {"Key", "Item", "KeyConditionExpression"}:
        context["dynamodb:LeadingKeys"] = {partition_of(request)}
    if action in ("GetItem", "BatchGetItem", "Query", "Scan"):
        implied = "SPECIFIC_ATTRIBUTES" if "ProjectionExpression" in request else "ALL_ATTRIBUTES"
        context["dynamodb:Select"] = {request.get("Select", implied)}
    else:
        returned = ("ReturnValues", "ReturnValuesOnConditionCheckFailure")
        context["dynamodb:ReturnValues"] = {request.get(name, "NONE") for name in returned}
    return context


def _holds(operator, values, allowed):
    test = {
        "StringEquals": lambda value: value in allowed,
        "StringNotEquals": lambda value: value not in allowed,
        "StringLike": lambda value: any(fnmatchcase(value, pattern) for pattern in allowed),
    }[operator.removeprefix("ForAllValues:").removesuffix("IfExists")]
    return all(map(test, values))


def allows(statements, logical_id, action, request):
    """Whether the template's statements allow the request on the table with this logical id."""
    resource = f"${{{logical_id}.Arn}}" + "/index/*" * ("IndexName" in request)
    context = _context(action, request)
    return any(
        f"dynamodb:{action}" in listed(statement["Action"])
        and resource in listed(statement["Resource"])
        and all(
            _holds(operator, context.get(key, ()), listed(allowed))
            for operator, conditions in statement.get("Condition", {}).items()
            for key, allowed in conditions.items()
        )
        for statement in statements
    )
