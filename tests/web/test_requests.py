"""How the pages read a request's language, cookies and form."""

import base64

import pytest
from urllib3 import encode_multipart_formdata

from chatpurge.core.errors import InvalidInput
from chatpurge.web.http import Request


def posted(body=b"", kind="application/x-www-form-urlencoded", **event):
    return Request(
        {
            "rawPath": "/console/purge",
            "headers": {"Content-Type": kind},
            "body": base64.b64encode(body).decode(),
            "isBase64Encoded": True,
            "requestContext": {"http": {"method": "POST"}},
            **event,
        }
    )


@pytest.mark.parametrize(
    ("header", "lang"),
    [
        ("", "en"),
        ("ja-JP,en;q=0.8", "ja"),
        ("en-GB,ja;q=0.9", "en"),
        ("en;q=0.2,JA;q=0.9", "ja"),
        ("fr,ja;q=0", "en"),
        ("jam,*;q=0.5", "en"),
        (";;,q=,ja", "ja"),
    ],
)
def test_a_page_is_in_the_language_that_the_browser_prefers(pages, header, lang):
    page = pages.stranger().send("GET", "signed-out", headers={"accept-language": header})
    assert f'<html lang="{lang}">' in page.body


def test_the_first_cookie_of_a_name_counts_and_a_malformed_one_hides_no_other():
    cookies = ['other={"a": "b c"}', "chatpurge_zone=Asia/Tokyo", "chatpurge_zone=UTC"]
    for request in (posted(cookies=cookies), posted(headers={"Cookie": "; ".join(cookies)})):
        assert request.cookies["chatpurge_zone"] == "Asia/Tokyo"


@pytest.mark.parametrize("form", [(b"ids=%FF",), (b"ids=\xff",), encode_multipart_formdata({"ids": b"\xff"})])
def test_an_id_that_is_not_utf_8_is_refused_and_not_turned_into_another(form):
    with pytest.raises(InvalidInput, match="UTF-8"):
        posted(*form).form.get("ids")


def test_a_multipart_form_that_is_cut_short_is_refused():
    body, kind = encode_multipart_formdata({"list": ("ids.csv", b"c10\nc20\n")})
    for form in ((body[: body.index(b"c20") + 2], kind), (body, "multipart/form-data")):
        with pytest.raises(InvalidInput, match="incomplete"):
            posted(*form).uploads.get("list")


def test_large_fields_and_uploads_arrive_whole():
    ids, data = "会話\ufffd\r\n" * 100_000, bytes(range(256)) * 16_000
    request = posted(*encode_multipart_formdata({"ids": ids, "list": ("a.xlsx", data)}))
    assert (request.form, request.uploads) == ({"ids": ids}, {"list": ("a.xlsx", data)})


def test_the_fingerprint_depends_on_the_upload_and_not_on_the_boundary():
    first, again, other = (
        posted(*encode_multipart_formdata({"list": ("a.csv", data)})).fingerprint
        for data in (b"c1", b"c1", b"c2")
    )
    assert first == again != other
