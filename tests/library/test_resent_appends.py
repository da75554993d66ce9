"""botocore sends a request again if its answer was lost. A frozen process can do that hours later."""

import json

import pytest
from botocore.exceptions import ClientError, ConnectionClosedError

from chatpurge.purge.repair import check
from tests.races.scene import naming, record
from tests.world import Crash, MotoWorld

FILL = naming("'role'")


def chat_with_a_vacant_row(world):
    world.advance(seconds=1)
    chat = world.account().create_chat("u1", chat_id="c")
    for number in range(3):
        chat.append("user", number)
    return chat


@pytest.mark.parametrize("appends_more", [False, True])
def test_guarantee_4_a_resent_append_does_not_bring_back_its_erased_message(world, appends_more):
    chat, other = chat_with_a_vacant_row(world), world.account().chat("c")

    def send_first(params):
        world.stores.db.client.put_item(**params)
        other.delete_message(other.messages(last=1)[0].id)
        if appends_more:
            other.append("user", 4)
        world.first_pass()

    with world.hook("PutItem", send_first, when=FILL, times=1):
        chat.append("user", "deleted")
    chat.append("user", 5)
    assert [one.content for one in chat.messages()] == [0, 1, 2, *[4] * appends_more, 5]
    assert "deleted" not in repr(world.rows())


def test_guarantee_4_a_resent_vacant_row_lets_no_stalled_message_in_after_the_purge():
    """Both writers die, so neither can clean up. This needs moto, since the stores in memory never resend."""
    with MotoWorld() as world:
        chat, in_flight, lost = chat_with_a_vacant_row(world), [], []

        def die(params):
            in_flight.append(params)
            raise Crash

        def lose_the_answer(request, **_):
            if in_flight or b"chat_dates" not in request.body:
                return
            world.dynamodb.put_item(**json.loads(request.body))
            other = world.account().chat("c")
            other.messages()
            with world.hook("PutItem", die, when=FILL), pytest.raises(Crash):
                other.append("user", "stalled")
            other.delete()
            world.settle()
            lost.append(request)
            raise ConnectionClosedError(endpoint_url=request.url)

        world.stores.db.client.meta.events.register_first("before-send.dynamodb.PutItem", lose_the_answer)
        with world.hook("BatchGetItem", die, when=lambda _: lost), pytest.raises(Crash):
            chat.append("user", 3)
        with pytest.raises(ClientError, match="ConditionalCheckFailed"):
            world.dynamodb.put_item(**in_flight[0])
        assert (world.content(), record(world, "chat", "c")["state"]) == ({}, "confirmed")


def test_a_vacant_row_that_outlasts_the_receipt_raises_no_alarm(world):
    chat, late = chat_with_a_vacant_row(world), []
    with world.hook("PutItem", late.append, when=naming("chat_dates")):
        chat.append("user", 3)
    chat.delete()
    world.settle()
    world.advance(days=world.config.receipt_days + 1)
    world.lapse()
    world.dynamodb.put_item(**late[0])
    assert check.check_page(world.stores, {}, None, None).items == []
    with_content = late[0]["Item"] | {"sk": {"S": "MSG#0000000000"}}
    del with_content["vacant"]
    world.dynamodb.put_item(TableName="chats", Item=with_content)
    [finding] = check.check_page(world.stores, {}, None, None).items
    assert (finding.problem, finding.rows) == ("no_owner", 1)
