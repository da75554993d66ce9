"""S3 answers in XML, which cannot carry every character that a key can."""

from types import SimpleNamespace
from urllib.parse import quote_plus
from xml.sax.saxutils import escape

import boto3
import pytest
from botocore.awsrequest import AWSResponse

from chatpurge.aws.bucket import Bucket, Upload, Version
from chatpurge.aws.clients import Clients
from chatpurge.sources.mapped.objects import Name, Objects

KEYS = sorted(f"p/{name}" for name in ("a\x01b", "a\rb", "a b", "a+b", "a%41", "会話&<"))


def bucket_of(keys, *, encodes=True):
    """It answers on the wire, so that botocore's parser runs: an empty page, then one key a page."""

    def note(params, **_):
        asked.clear()
        asked.update(params)

    def answer(request, **_):
        part, id_name = ("Upload", "UploadId") if "?uploads" in request.url else ("Version", "VersionId")
        encoded = encodes and "encoding-type=url" in request.url
        spell = quote_plus if encoded else escape
        marker = asked.get("KeyMarker")
        left = [key for key in keys if key > (marker or "")]
        page = left[:1] if marker else []
        body = "".join(f"<{part}><Key>{spell(key)}</Key><{id_name}>1</{id_name}></{part}>" for key in page)
        body += "<EncodingType>url</EncodingType>" * encoded
        if left != page:
            last = spell(page[0] if page else "p/")
            body += f"<IsTruncated>true</IsTruncated><NextKeyMarker>{last}</NextKeyMarker>"
        response = AWSResponse(request.url, 200, {}, None)
        response._content = f"<Result>{body}</Result>".encode()
        return response

    asked, session = {}, boto3.Session()
    session.events.register("before-parameter-build", note)
    session.events.register("before-send", answer)
    return Bucket(Clients(session), "files")


def test_the_first_page_names_a_key_with_a_control_character():
    bucket = bucket_of(KEYS)
    assert bucket.entries(Upload, "p/") == ([(KEYS[0], "1")], True)
    assert bucket.entries(Version, "p/") == ([(KEYS[0], "1")], True)


def test_an_empty_prefix_is_refused():
    with pytest.raises(ValueError, match="whole bucket"):
        bucket_of(KEYS).entries(Version, "")


@pytest.mark.parametrize("kind", [Upload, Version])
def test_the_whole_bucket_is_listed_under_its_true_keys(kind):
    bucket, seen, more = bucket_of(KEYS), [], True
    while more:
        entries, more = bucket.entries(kind, None, after=seen[-1] if seen else None)
        assert entries
        seen += [entry.key for entry in entries]
    assert seen == KEYS


@pytest.mark.parametrize(("keys", "encodes"), [(KEYS, True), (["p/a%41", "p/a+b"], False)])
def test_an_attached_bucket_is_listed_under_its_true_keys(keys, encodes):
    stores = SimpleNamespace(clients=bucket_of(keys, encodes=encodes).clients)
    no_rules = SimpleNamespace(rules=SimpleNamespace(objects=()), named_buckets={"main": "files"}, table=None)
    found = Objects(stores, no_rules, {}).contents(Name("files", "p/", is_prefix=True))
    assert {name.text: [(type(one), *one) for one in own] for name, own in found.items()} == {
        key: [(Upload, key, "1"), (Version, key, "1")] for key in keys
    }
