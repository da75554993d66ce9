"""Reads the ids of a form that lets staff type a list or upload one."""

import re
from urllib.parse import unquote

from chatpurge.core import validate
from chatpurge.core.errors import InvalidInput
from chatpurge.operations.schemas import MAX_PREVIEWED_IDS
from chatpurge.operations.spreadsheets import reading
from chatpurge.purge.triggers.given_ids import IdKind
from chatpurge.web.console.common import MOST_BYTES, given, meant
from chatpurge.web.error_wording import worded
from chatpurge.web.visit import Visit


def _lines(text: str) -> list[str]:
    return list(dict.fromkeys(filter(validate.without_edges, re.split("[\r\n]", text))))


def listed_ids(visit: Visit, account: str, kind: IdKind) -> list[str]:
    _, upload = visit._, visit.request.uploads.get("list")
    ids, linked = _lines(visit.field("ids")), unquote(visit.field("linked"))
    # An id that came by a link may hold a line break. Split like typed lines, it could be someone else's.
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
