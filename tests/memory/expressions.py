"""DynamoDB's condition, update and projection expressions.

Each text is read once, into functions of a request and an item.
"""

import operator
import re
from functools import cache

from tests.memory.common import Misuse, aws_error
from tests.memory.values import NUMBERS, comparable, copied, plain, stored

_TOKEN = re.compile(r"[#:]?\w+|<>|<=|>=|\S")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
PARAMETERS = [f"{kind}Expression" for kind in ("KeyCondition", "Condition", "Filter", "Update", "Projection")]


def check_placeholders(request):
    names, values = request.get("ExpressionAttributeNames"), request.get("ExpressionAttributeValues")
    if _placeholders(*map(request.get, PARAMETERS)) != {*(names or ()), *(values or ())} or {} in (
        names,
        values,
    ):
        raise Misuse(f"DynamoDB refuses placeholders that are unused or undefined: {request}")


def holds(request, parameter, item):
    """Whether the request's condition of this name is true of the item. An absent one is."""
    return parameter not in request or _read(request[parameter], _Reader.condition)(request, item)


def attributes(request, parameter):
    """The top-level attributes that an expression names."""
    paths = _read(request[parameter], _Reader.paths_of_condition) if parameter in request else ()
    return {path(request)[0] for path in paths}


def equated(request, attribute):
    """The value to which the key condition sets this attribute."""
    for name, value in _matches(r"(#?\w+)\s*=\s*(:\w+)", request["KeyConditionExpression"]):
        if _name(request, name) == attribute:
            return stored(request["ExpressionAttributeValues"][value])
    raise Misuse(f"the key condition does not fix {attribute}")


def text_prefix(request):
    """The text with which the key condition has the sort key begin, if any."""
    found = _matches(r"begins_with\s*\(\s*#?\w+\s*,\s*(:\w+)", request["KeyConditionExpression"])
    return request["ExpressionAttributeValues"].get(found[0], {}).get("S") if found else None


def compares_order(request):
    """Whether the key condition does more than fix the partition and a prefix of the sort key."""
    return _matches(r"(?i)[<>=]|\bbetween\b", request["KeyConditionExpression"]) != ["="]


def updated(request, item):
    """The item after the update, and the top-level attributes that the update names."""
    actions = _read(request["UpdateExpression"], _Reader.update) if "UpdateExpression" in request else ()
    # Every operand is read from the item as it was.
    changes = [(path(request), value(request, item)) for path, value in actions]
    paths = [path for path, _ in changes]
    if any(a is not b and a == b[: len(a)] for a in paths for b in paths):
        raise Misuse(f"two paths overlap in {request['UpdateExpression']}")
    after = copied(item)
    for path, value in changes:
        if value is not None:
            _assign(after, path, value)
    # Last first, so that removing from a list does not move the next one.
    for path in sorted((path for path, value in changes if value is None), reverse=True):
        _assign(after, path, None)
    return after, {path[0] for path in paths}


def projected(request, item):
    """A copy of what the request asks for."""
    if "ProjectionExpression" not in request:
        return copied(item)
    paths = [path(request) for path in _read(request["ProjectionExpression"], _Reader.projection)]
    if len(set(map(tuple, paths))) < len(paths):
        raise Misuse(f"two paths overlap in {request['ProjectionExpression']}")
    if max(map(len, paths)) == 1:
        return copied({name: item[name] for [name] in sorted(paths) if name in item})
    return _pick({"M": item}, [path for path in paths if _find(item, path)])["M"]


def _pick(value, paths):
    if [] in paths:
        return stored(value)
    [(kind, inner)] = value.items()
    steps = sorted({path[0] for path in paths})
    picked = {step: _pick(inner[step], [path[1:] for path in paths if path[0] == step]) for step in steps}
    return {kind: picked if kind == "M" else list(picked.values())}


def _find(item, path):
    value = item.get(path[0])
    for step in path[1:]:
        if isinstance(step, int):
            value = next(iter((value or {}).get("L", [])[step:]), None)
        else:
            value = (value or {}).get("M", {}).get(step)
    return value


def _assign(item, path, value):
    *above, last = path
    parent = (_find(item, above) or {}).get("L" if isinstance(last, int) else "M") if above else item
    if parent is None:
        raise aws_error("ValidationException")
    if isinstance(last, int):
        parent[last : last + 1] = [] if value is None else [stored(value)]
    elif value is None:
        parent.pop(last, None)
    else:
        parent[last] = stored(value)


def _name(request, token):
    return request["ExpressionAttributeNames"][token] if token[0] == "#" else token


def _equal(left, right):
    return left is not None and right is not None and (left == right or comparable(left) == comparable(right))


def _ordered(test, left, right):
    alike = left and right and left.keys() == right.keys() <= {"S", "N", "B"}
    return bool(alike) and test(plain(left), plain(right))


def _begins_with(whole, start):
    return _ordered(lambda a, b: a.startswith(b), whole, start) if whole and "N" not in whole else False


def _contains(whole, part):
    if whole is None or part is None:
        return False
    [(kind, inner)] = whole.items()
    if kind in ("S", "B"):
        return kind in part and part[kind] in inner
    members = (
        inner if kind == "L" else [{kind[0]: one} for one in inner] if kind in ("SS", "NS", "BS") else ()
    )
    return any(_equal(member, part) for member in members)


def _typed(value, kind):
    if value is None or kind not in value:
        raise aws_error("ValidationException")
    return value[kind]


def _arithmetic(operation, left, right):
    return {"N": str(operation(*(plain({"N": _typed(one, "N")}) for one in (left, right))))}


def _add(old, new):
    [(kind, inner)] = new.items()
    if old is None:
        return new
    if kind == "N":
        return _arithmetic(NUMBERS.add, old, new)
    return {kind: _typed(old, kind) + [one for one in inner if not _contains(old, {kind[0]: one})]}


def _delete(old, gone):
    [kind] = gone
    left = old and [one for one in _typed(old, kind) if not _contains(gone, {kind[0]: one})]
    return {kind: left} if left else None


_TESTS = {
    "attribute_exists": lambda value: value is not None,
    "attribute_not_exists": lambda value: value is None,
    "attribute_type": lambda value, kind: value is not None and kind["S"] in value,
    "begins_with": _begins_with,
    "contains": _contains,
}
_FUNCTIONS = {
    "size": lambda value: value and {"N": str(len(next(iter(value.values()))))},
    "if_not_exists": lambda value, otherwise: value or otherwise,
    "list_append": lambda left, right: {"L": _typed(left, "L") + _typed(right, "L")},
}


def _applied(function, *operands):
    return lambda request, item: function(*[operand(request, item) for operand in operands])


@cache
def _placeholders(*texts):
    return frozenset(re.findall(r"[#:]\w+", " ".join(filter(None, texts))))


@cache
def _matches(pattern, text):
    return re.findall(pattern, text)


@cache
def _read(text, rule):
    reader = _Reader(text)
    result = rule(reader)
    if reader.tokens:
        raise Misuse(f"cannot read {text}")
    return result


class _Reader:
    """One method for each rule of the grammar."""

    def __init__(self, text):
        self.text = text
        self.tokens = _TOKEN.findall(text)[::-1]
        self.paths = []

    def next(self):
        if not self.tokens:
            raise Misuse(f"cannot read {self.text}")
        return self.tokens.pop()

    def accept(self, *words):
        return self.next().upper() if self.tokens and self.tokens[-1].upper() in words else None

    def expect(self, *words):
        if not (word := self.accept(*words)):
            raise Misuse(f"expected one of {words} in {self.text}")
        return word

    def several(self, rule, separator=","):
        found = [rule()]
        while self.accept(separator):
            found.append(rule())
        return found

    def arguments(self):
        self.expect("(")
        found = self.several(self.operand)
        self.expect(")")
        return found

    def call(self, functions):
        if len(self.tokens) > 1 and self.tokens[-1] in functions and self.tokens[-2] == "(":
            return _applied(functions[self.next()], *self.arguments())
        return None

    def name(self):
        token = self.next()
        if token[0] != "#":
            # Only now, since importing it takes a while.
            from moto.dynamodb.parsing.reserved_keywords import ReservedKeywords

            if not token.isidentifier() or token.upper() in ReservedKeywords.get_reserved_keywords():
                raise Misuse(f"{token} is no attribute name in {self.text}")
        return token

    def path(self):
        steps = [self.name()]
        while word := self.accept(".", "["):
            steps.append(self.name() if word == "." else int(self.next()))
            if word == "[":
                self.expect("]")
        if len(steps) == 1:
            self.paths.append(lambda request: [_name(request, steps[0])])
        else:
            self.paths.append(lambda request: [s if isinstance(s, int) else _name(request, s) for s in steps])
        return self.paths[-1]

    def operand(self):
        if self.tokens and self.tokens[-1][0] == ":":
            token = self.next()
            return lambda request, item: stored(request["ExpressionAttributeValues"][token])
        return self.call(_FUNCTIONS) or self.value_at(self.path())

    @staticmethod
    def value_at(path):
        return lambda request, item: _find(item, path(request))

    def projection(self):
        return self.several(self.path)

    def paths_of_condition(self):
        self.condition()
        return self.paths

    def condition(self):
        either = self.several(lambda: self.several(self.test, "AND"), "OR")
        if len(either) == len(either[0]) == 1:
            return either[0][0]
        return lambda request, item: any(all(test(request, item) for test in both) for both in either)

    def test(self):
        if self.accept("NOT"):
            return _applied(operator.not_, self.test())
        if self.accept("("):
            inner = self.condition()
            self.expect(")")
            return inner
        return self.call(_TESTS) or self.comparison()

    def comparison(self):
        left, word = self.operand(), self.expect("=", "<>", "IN", "BETWEEN", *_ORDERINGS)
        if word == "IN":
            return _applied(lambda a, *listed: any(_equal(a, b) for b in listed), left, *self.arguments())
        right = self.operand()
        if word == "BETWEEN":
            self.expect("AND")
            return _applied(_between, left, right, self.operand())
        if word in _ORDERINGS:
            return _applied(lambda a, b: _ordered(_ORDERINGS[word], a, b), left, right)
        return _applied(lambda a, b: _equal(a, b) == (word == "="), left, right)

    def update(self):
        """Each path with its new value. None removes it."""
        actions = []
        while verb := self.accept("SET", "REMOVE", "ADD", "DELETE"):
            actions += self.several(lambda verb=verb: self.action(verb))
        if not actions:
            raise Misuse(f"cannot read {self.text}")
        return actions

    def action(self, verb):
        path = self.path()
        if verb == "REMOVE":
            return path, lambda request, item: None
        if verb != "SET":
            return path, _applied(_add if verb == "ADD" else _delete, self.value_at(path), self.operand())
        self.expect("=")
        left = self.operand()
        if sign := self.accept("+", "-"):
            operation = NUMBERS.add if sign == "+" else NUMBERS.subtract
            return path, _applied(lambda a, b: _arithmetic(operation, a, b), left, self.operand())
        return path, _applied(_present, left)


def _between(value, low, high):
    if _ordered(operator.gt, low, high):
        raise aws_error("ValidationException")
    return _ordered(operator.le, low, value) and _ordered(operator.le, value, high)


def _present(value):
    if value is None:
        raise aws_error("ValidationException")
    return value
