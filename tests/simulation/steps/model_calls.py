"""The app calls models through tracked clients. The SDKs are real, and get answers without a socket."""

import copy
import json
from collections import defaultdict
from functools import cache
from itertools import count
from types import SimpleNamespace

import boto3
import httpx2
import openai

from chatpurge import NotRecorded, tracked
from tests.simulation.guarantees import SECRET
from tests.simulation.harness import Call
from tests.simulation.memory_world import CONNECTION
from tests.simulation.model import Thing
from tests.simulation.sharing import writes_pointer
from tests.simulation.steps.feature import Feature, step
from tests.simulation.violation import require

_BEDROCK = "tokyo"
# By the profile and the Region called.
_PLACES = {
    ("", "ap-northeast-1"): "ap-northeast-1 (Japan)",
    ("", "eu-west-1"): "eu-west-1 (Ireland)",
    ("jp.", "ap-northeast-1"): "An AWS Region in Japan",
    ("global.", "eu-west-1"): "Any commercial AWS Region; can be outside Ireland",
}
_UNKNOWN = "The call was tracked without its model."
_NOWHERE = "http://127.0.0.1:9"


@cache
def _bedrock(region):
    session = boto3.Session(aws_access_key_id="testing", aws_secret_access_key="testing")
    client = session.client("bedrock-runtime", region, endpoint_url=_NOWHERE)
    client.meta.events.register("before-call", lambda **_: (SimpleNamespace(status_code=200), {}))
    return client


@cache
def _openai():
    """Each call says in a header what its answer is."""
    transport = httpx2.MockTransport(
        lambda sent: httpx2.Response(200, json=json.loads(sent.headers["answer"]))
    )
    return openai.OpenAI(api_key="test", base_url=_NOWHERE, http_client=httpx2.Client(transport=transport))


def _answering(**answer):
    return {"extra_headers": {"answer": json.dumps(answer)}}


class ModelCalls(Feature):
    EXPECTED = ("places on receipts", "unknown copies on receipts", "own copies used", "others' copies used")

    def start(self):
        self._numbers, self._made = count(), defaultdict(list)
        # For each chat, the places and notes that its receipt must have, and those that it may have.
        self._must, self._may = defaultdict(set), defaultdict(set)
        connection = {"provider": "bedrock", "region": "ap-northeast-1"}
        self.product.deploy(connections=self.product.settings["connections"] | {_BEDROCK: connection})
        for _ in range(2):
            self.converse()
            self.start_conversation()
            self.start_background_response()

    def _call(self, chat, client, connection, send, *, leaves=None, call=None):
        if connection in self.model.out_of_reach or chat.has_lapsed:
            return
        # A handle that the app opens now, since an older one may not know the connection.
        handle = copy.copy(chat.handle)
        handle._stores = self.world.stores
        self._may[chat].add(leaves)
        work = lambda: send(tracked(client, handle, connection=connection))  # noqa: E731
        call = self.sim.attempt(work, call, refusals=(NotRecorded,))
        require(call.returned or call.disturbed, f"a call for {chat} was not recorded, with no fault")
        if call.returned and leaves:
            self._must[chat].add(leaves)

    def _storing(self, chat, kind, remote_id):
        """The copy enters the model with its pointer. Without one, the app is told by `NotRecorded`."""

        def stored(_):
            thing = Thing("copy", chat.account, remote_id, chat, call.started, chat.user, chat, CONNECTION)
            thing.copy_kind = kind
            self.sim.own(self.model.add(thing), ("provider", remote_id))
            self.world.provider.copies.add(remote_id)
            self._made[kind].append(thing)

        call = Call(commits=lambda change: writes_pointer(change, remote_id), effect=stored)
        return call

    def _pick_use(self, kind):
        """A copy, and the chat that uses it: its own, or another of the account."""
        used = self.rng.choice(self._made[kind])
        chat = self.rng.choice([used.owner, self.pick("chat", account=used.account)])
        self.counts["own copies used" if chat is used.owner else "others' copies used"] += 1
        return used, chat

    def _points_from(self, chat, remote_id):
        return lambda one: writes_pointer(one, remote_id) and self.product.is_owner(chat, one.after["path"])

    @step(3)
    def converse(self):
        (profile, region), place = self.rng.choice(list(_PLACES.items()))
        asked = {"modelId": f"{profile}anthropic.claude-fable-5", "system": [{"text": SECRET}]}
        send = lambda client: client.converse(**asked)  # noqa: E731
        self._call(self.pick("chat"), _bedrock(region), _BEDROCK, send, leaves=place)

    @step(1)
    def make_unknown_call(self):
        send = lambda client: client.moderations.create(input=SECRET, **_answering())  # noqa: E731
        self._call(self.pick("chat"), _openai(), CONNECTION, send, leaves=_UNKNOWN)

    def _create(self, kind, resource, **asked):
        chat, remote_id = self.pick("chat"), f"{kind}_made{next(self._numbers)}"
        send = lambda client: getattr(client, resource).create(**asked, **_answering(id=remote_id))  # noqa: E731
        self._call(chat, _openai(), CONNECTION, send, call=self._storing(chat, kind, remote_id))

    @step(1)
    def start_conversation(self):
        self._create("conversation", "conversations", metadata={"title": SECRET})

    @step(1)
    def start_background_response(self):
        self._create("response", "responses", model="gpt-5", input=SECRET, background=True)

    # No claim can stop a delete that is already on its way.
    @step(2, meanwhile=0)
    def add_to_conversation(self):
        """The chat's content is in it then, so the chat becomes one of its owners, or its receipt says so."""
        if not self._made["conversation"]:
            return
        used, chat = self._pick_use("conversation")

        def added(changes):
            if not changes and chat is not used.owner:
                self._must[chat].add(_UNKNOWN)
            elif changes and used.id in self.world.provider.copies:
                self.sim.sharing.add_owner(chat, "conversation", used.id, call.started)

        call = Call(commits=self._points_from(chat, used.id), effect=added)
        for one in (chat, used.owner) if chat is not used.owner else ():
            self._may[one].add(_UNKNOWN)
        asked = {"items": [{"role": "user", "content": SECRET}], **_answering(data=[])}
        send = lambda client: client.conversations.items.create(used.id, **asked)  # noqa: E731
        self._call(chat, _openai(), CONNECTION, send, call=call)

    @step(2)
    def fetch_background_response(self):
        """Only the response's own chat may claim the file that it has made."""
        if not self._made["response"]:
            return
        (used, chat), file = self._pick_use("response"), f"file_made{next(self._numbers)}"
        output = [{"type": "message", "content": [{"annotations": [{"type": "file_path", "file_id": file}]}]}]
        answer = _answering(background=True, model="gpt-5", output=output)
        call, leaves = self._storing(chat, "file", file), None
        if chat is not used.owner:
            call, leaves = Call(commits=self._points_from(chat, file)), _UNKNOWN
            call.effect = lambda changes: require(not changes, f"nothing else: {chat} claimed of {used}")
        send = lambda client: client.responses.retrieve(used.id, **answer)  # noqa: E731
        self._call(chat, _openai(), CONNECTION, send, leaves=leaves, call=call)

    def record_lapsed(self, row):
        """A late copy gives the chat a new receipt, which cannot know what the lapsed one listed."""
        for chat in self._must:
            if chat.has_lapsed:
                self._must[chat].clear()

    def check_drained(self, owed):
        for chat, may in self._may.items():
            receipt = chat.recorded and self.product.receipt(chat.account, "chat", chat.id)
            if not receipt or receipt["state"] != "confirmed":
                continue
            lines = [one for one in receipt["remaining_copies"] if not one["assumed"]]
            said = {one["place"] for one in lines} & set(_PLACES.values())
            said |= {one["note"] for one in lines if one["lapses_at"] is None} & {_UNKNOWN}
            require(
                self._must[chat] <= said,
                f"false receipt: that of {chat} leaves out {self._must[chat] - said}",
            )
            require(said <= may, f"false receipt: that of {chat} has another's {said - may}")
            self.counts["places on receipts"] += len(said - {_UNKNOWN})
            self.counts["unknown copies on receipts"] += _UNKNOWN in said
