"""Whether an index's mapping lets a `term` query find every document of an id, and no other."""

from collections.abc import Mapping
from typing import Any

from chatpurge.connectors.breaker import Fault


def check_keyword(mappings: Mapping[str, Any], name: str, longest_id: int) -> str | None:
    """Raise `Fault` unless the field matches ids exactly. For a multi-field, return its parent field."""
    field, made_from = _field(mappings, name)
    # Of a text field, `Chat-1` would find nothing; of a number, `01` would find `1`.
    if field.get("type") != "keyword":
        raise Fault("OpenSearch:NotAKeyword")
    if "normalizer" in field or "null_value" in field:
        raise Fault("OpenSearch:FieldChangesIds")
    if field.get("doc_values") is False:
        # The other owners of a document could not be read without fetching it.
        raise Fault("OpenSearch:FieldLacksDocValues")
    if field.get("ignore_above", longest_id) < longest_id:
        raise Fault("OpenSearch:FieldDropsLongIds")
    return made_from


def check_date(mappings: Mapping[str, Any], name: str) -> None:
    if _field(mappings, name)[0].get("type") not in ("date", "date_nanos"):
        raise Fault("OpenSearch:NotADate")


def _field(mappings: Mapping[str, Any], name: str) -> tuple[Mapping[str, Any], str | None]:
    field, made_from = mappings, None
    for step in name.split("."):
        # A query of what is inside either of these finds nothing, and reports no error.
        if field.get("type") == "nested" or field.get("enabled") is False:
            raise Fault("OpenSearch:FieldNotSearchable")
        made_from = name.rpartition(".")[0] if "fields" in field else None
        inner = field.get("properties") or field.get("fields") or {}
        if step not in inner:
            raise Fault("OpenSearch:NoSuchField")
        field = inner[step]
    if field.get("index") is False:
        raise Fault("OpenSearch:FieldNotSearchable")
    return field, made_from
