"""`show` lists a chat whose rows are gone, and whose purge a late upload has opened again."""

import json

import pytest

from chatpurge.core import keys
from chatpurge.purge.repair import late_uploads


@pytest.mark.parametrize("by", [{"chat_id": "c1"}, {"user_id": "u1"}])
def test_a_late_upload_of_an_erased_chat_is_shown_until_it_is_erased(world, by):
    def shown():
        places = world.api("GET", "/v1/places", account_id="acme", **by)["places"]
        return [(one["ids"], one["kept_by"]) for one in places if one["count"]]

    world.account().create_chat("u1", chat_id="c1").delete()
    assert shown() == [(["c1"], "cooldown")]
    world.settle()
    key = keys.scratch_prefix("acme", "c1") + "late"
    world.s3.put_object(Bucket="files", Key=key, Body=b"1")
    body = json.dumps({"Records": [{"s3": {"bucket": {"name": "files"}, "object": {"key": key}}}]})
    late_uploads.receive_batch(world.stores, {"Records": [{"messageId": "1", "body": body}]})
    assert shown() == [(["c1"], "cooldown")]
    world.settle()
    assert shown() == []
