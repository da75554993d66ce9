"""DynamoDB's typed values, such as {"N": "1"}: how they compare, are stored and are measured."""

from decimal import Context, Decimal
from functools import cached_property

from boto3.dynamodb.types import TypeDeserializer

from tests.memory.common import aws_error

NUMBERS = Context(prec=38)
_deserialize = TypeDeserializer().deserialize


class Item(dict):
    """An item in a table. It is never changed, so what is derived from it is worked out once."""

    @classmethod
    def of(cls, item):
        """A test may put plain dictionaries into a table."""
        return item if type(item) is cls else cls(item)

    @cached_property
    def size(self):
        return item_bytes(self)

    @cached_property
    def row(self):
        return {name: deserialized(value) for name, value in self.items()}


def deserialized(value):
    """What boto3's deserializer gives, but several times faster for the common types."""
    if "S" in value:
        return value["S"]
    if "N" in value:
        return Decimal(value["N"])
    if "M" in value:
        return {name: deserialized(one) for name, one in value["M"].items()}
    return _deserialize(value)


def plain(value):
    """A string, number or binary as the Python value that sorts as DynamoDB would."""
    [(kind, inner)] = value.items()
    return Decimal(inner) if kind == "N" else inner


def comparable(value):
    """Equal for two values exactly if DynamoDB holds them equal."""
    [(kind, inner)] = value.items()
    if kind == "M":
        return kind, {name: comparable(one) for name, one in inner.items()}
    if kind == "L":
        return kind, list(map(comparable, inner))
    if kind in ("SS", "NS", "BS"):
        return kind, {plain({kind[0]: one}) for one in inner}
    return kind, plain(value)


def stored(value):
    """A copy as it would come back over the wire."""
    [(kind, inner)] = value.items()
    if kind == "M":
        return {kind: {name: stored(one) for name, one in inner.items()}}
    if kind == "L":
        return {kind: list(map(stored, inner))}
    if kind in ("SS", "NS", "BS"):
        if not inner:
            raise aws_error("ValidationException")
        return {kind: [stored({kind[0]: one})[kind[0]] for one in inner]}
    if kind == "B":
        return {kind: inner.encode() if isinstance(inner, str) else bytes(inner)}
    return {kind: inner}


def copied(item):
    return {
        name: value.copy() if "S" in value or "N" in value else stored(value) for name, value in item.items()
    }


def value_bytes(value):
    [(kind, inner)] = value.items()
    if kind == "S":
        return len(inner.encode())
    if kind == "B":
        return len(inner)
    if kind == "N":
        return len(inner.strip("-0.")) // 2 + 2
    if kind == "M":
        return 3 + len(inner) + item_bytes(inner)
    if kind == "L":
        return 3 + len(inner) + sum(map(value_bytes, inner))
    if kind in ("SS", "NS", "BS"):
        return sum(value_bytes({kind[0]: one}) for one in inner)
    return 1


def item_bytes(item):
    return len("".join(item).encode()) + sum(map(value_bytes, item.values()))
