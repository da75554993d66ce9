"""Reads the ids of a form that lets staff type a list or upload one."""

import base64
import re
from urllib.parse import unquote

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.operations.spreadsheets import reading
from chatpurge.purge.triggers.given_ids import IdKind
from chatpurge.web.console.common import MOST_BYTES, given, meant
from chatpurge.web.error_wording import worded
from chatpurge.web.http import Upload
from chatpurge.web.visit import Visit

# A file that comes back in a hidden field is encoded twice, and must still fit in a function's 6 MB.
_MOST_KEPT_BYTES = 3_000_000


def _upload(visit: Visit) -> Upload | None:
    if "list" in visit.request.uploads or not visit.field("kept_name"):
        return visit.request.uploads.get("list")
    try:
        return Upload(visit.field("kept_name"), base64.b64decode(visit.field("kept_data"), validate=True))
    except ValueError:
        raise InvalidInput.coded("form_malformed") from None


def kept_upload(visit: Visit) -> dict[str, str] | None:
    """A page cannot refill a file input, so a form that is shown again carries the file in a hidden field."""
    upload = _upload(visit)
    if upload is None or len(upload.data) > _MOST_KEPT_BYTES:
        return None
    return {"name": upload.name, "data": base64.b64encode(upload.data).decode()}


def _lines(text: str) -> list[str]:
    return list(dict.fromkeys(filter(validate.without_edges, re.split("[\r\n]", text))))


def listed_ids(visit: Visit, account: str, kind: IdKind) -> list[str]:
    _, upload = visit._, _upload(visit)
    ids, linked = _lines(visit.field("ids")), unquote(visit.field("linked"))
    # An id from a link may contain a line break. Splitting it into lines could select other people's data.
    if linked and not upload and ids == _lines(linked):
        ids = [linked]
    if bool(ids) == bool(upload):
        raise InvalidInput(_("Either type the ids or upload a list.")).about("ids")
    if upload is not None:
        if len(upload.data) > MOST_BYTES:
            raise InvalidInput(_("The file is larger than 4 MB. Remove other columns, or split it.")).about(
                "list"
            )
        column, encoding = given(visit, "column"), given(visit, "encoding") or "utf-8"
        try:
            ids = reading.ids_in(upload.data, column=column, encoding=encoding, of=kind)
        except InvalidInput as error:
            raise InvalidInput(f"{upload.name}: {worded(visit, error)}").about("list") from None
    field = "list" if upload else "ids"
    if len(ids) > MAX_PREVIEWED_IDS:
        most = _.number(MAX_PREVIEWED_IDS)
        raise InvalidInput(_("There are more than {most} ids. Split the list.", most=most)).about(field)
    if any(len(one.encode()) > validate.MAX_ID_BYTES for one in ids):
        raise InvalidInput(_("A line is too long to be an id. Put one id on each line.")).about(field)
    return meant(visit, account, kind, ids)
