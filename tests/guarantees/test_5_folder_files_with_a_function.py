"""Guarantee 5: a hold on anything in a deleted folder keeps all its files, also where a function is told."""

import pytest

from tests.connectors import conftest
from tests.connectors.stores import Function

deploy = conftest.deploy


@pytest.mark.parametrize("held", [{"chat_id": "c2"}, {"user_id": "u2"}, {"user_id": "uploader"}])
def test_a_folders_files_stay_until_the_release(deploy, held):
    app = deploy(Function())
    world, account = app.world, app.world.account()

    def objects():
        listing = world.s3.list_object_versions(Bucket=world.config.bucket)
        return [one["Key"] for one in listing.get("Versions", ())]

    folder, other = (account.create_folder("Q3", folder_id=one) for one in ("f1", "f10"))
    account.create_chat("u2", chat_id="c2", folder_id="f1")
    files = [
        account.create_chat("u1", chat_id="c1", folder_id="f1").attach("a.csv", b"1"),
        folder.attach("b.csv", b"2", user="uploader"),
    ]
    outside, stored = {app.store.put_for_file("acme", one.id) for one in files}, objects()
    app.store.put_for_file("acme", other.attach("c.csv", b"3", user="u1").id)
    folder.delete(), other.delete()
    hold = app.decide("holds", **held)
    assert (app.store.stored(), objects(), len(stored)) == (outside, stored, 2)

    app.release(hold)
    assert (app.store.stored(), objects(), world.receipt(folder_id="f1")["state"]) == (set(), [], "confirmed")
