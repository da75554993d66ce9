"""What the console's pages share."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from typing import Any

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput
from chatpurge.operations import looking_up
from chatpurge.operations.call import Role
from chatpurge.operations.roles import STAFF, roles_of
from chatpurge.purge.triggers.given_ids import IdKind
from chatpurge.web.http import Response
from chatpurge.web.visit import Visit

# After base64 encoding for API Gateway, this size stays under Lambda's 6 MB limit on requests and responses.
MOST_BYTES = 4_000_000
# A page lists this many of the ids that matched nothing. Its download has them all.
MOST_IDS_SHOWN = 2000


def who(operation: Callable[..., Any]) -> tuple[Role, ...]:
    return tuple(role for role in STAFF if role in roles_of(operation))


def given(visit: Visit, name: str) -> str | None:
    """A field of the form or the query, exactly as it was sent, since an id may begin or end with a space."""
    return visit.field(name) or visit.query.get(name) or None


def account_of(visit: Visit) -> str:
    return validate.identifier("account_id", given(visit, "account") or "")


def meant(visit: Visit, account: str, kind: IdKind, typed: Sequence[str]) -> list[str]:
    """Removes stray spaces from pasted ids. The page must show the result before it acts on it."""
    suspects = [one for one in typed if validate.without_edges(one) != one]
    corrections = {}
    if suspects:
        corrections = visit.run(
            looking_up.find_meant_ids, body=looking_up.TypedIds(account=account, kind=kind, ids=suspects)
        )
    return list(dict.fromkeys(corrections.get(one, one) for one in typed))


def meant_account(visit: Visit) -> str:
    typed = account_of(visit)
    return meant(visit, typed, "account", [typed])[0]


def day_of(visit: Visit, name: str) -> date | None:
    if (text := given(visit, name)) is None:
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise InvalidInput.coded("not_a_date", name) from None
    return validate.usable_year(name, datetime.combine(day, time())).date()


def midnight(visit: Visit, day: date) -> datetime:
    return datetime.combine(day, time(), visit._.zone)


def ticket_of(visit: Visit) -> str:
    return visit.field("ticket").strip()


def has_changed(visit: Visit) -> dict[str, str]:
    _ = visit._
    return {"seen": _("The list has changed since you saw it. Check it, and confirm again.")}


def form_page(visit: Visit, template: str, errors: dict[str, str] | None, **values: Any) -> Response:
    """`errors` maps the name of a field to the text that is shown beside it."""
    return visit.render(template, status=400 if errors else 200, errors=errors or {}, **values)
