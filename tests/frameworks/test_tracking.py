"""The lines of docs/tracking.md with the real frameworks: what the mock stored is what was recorded."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import boto3
import openai
import pytest
from pydantic import BaseModel

import chatpurge
from chatpurge.store.model_calls.recording import tracked
from tests.provider_mock import KEYS, Answer, ProviderMock
from tests.providers.test_recording import Owner
from tests.simulation.memory_world import MemoryWorld

BEDROCK_MODEL = "global.anthropic.claude-opus-5"
SEEN_ON_BEDROCK = ("response", None, BEDROCK_MODEL)


class Verdict(BaseModel):
    """A verdict."""

    score: int = 0


class AnswersInJson(ProviderMock):
    """Its text is `{}` where a schema was asked for."""

    def _create(self, kind, body):
        answer = super()._create(kind, body)
        if "response_format" in body:
            answer.body["choices"][0]["message"]["content"] = "{}"
        elif "format" in (body.get("text") or {}):
            answer.body["output"][-1]["content"][0]["text"] = "{}"
        return answer


@pytest.fixture
def mock():
    with AnswersInJson() as mock:
        yield mock


@pytest.fixture
def aws():
    with ProviderMock("bedrock") as mock:
        yield mock


@pytest.fixture
def owner():
    return Owner()


@pytest.fixture
def track(owner):
    return lambda client: tracked(client, owner, connection="main")


def answer_only_together(mock, calls):
    all_sent, handle = threading.Barrier(calls), mock._handle
    mock._handle = lambda request: (all_sent.wait(60), handle(request))[1]


# LangChain


def chat_openai(mock, **options):
    from langchain_openai import ChatOpenAI

    # Or it would share a connection pool with other tests' event loops.
    http = openai.DefaultAsyncHttpxClient()
    return ChatOpenAI(model="m", api_key=mock.key, base_url=mock.base_url, http_async_client=http, **options)


def chat_bedrock(aws):
    from langchain_aws import ChatBedrockConverse

    return ChatBedrockConverse(
        model=BEDROCK_MODEL, region_name="ap-northeast-1", endpoint_url=aws.origin, **KEYS
    )


def call_in_every_way(model, track):
    """Gives the number of calls."""
    llm = track(model)
    assert type(llm) is type(model)
    with_tools, structured = llm.bind_tools([Verdict]), llm.with_structured_output(Verdict)
    assert llm.invoke("hi").text == "".join(chunk.text for chunk in llm.stream("hi")) == "Hello"
    llm.batch(["a", "b"])
    with_tools.invoke("hi")
    track(model.bind_tools([Verdict])).invoke("hi")
    assert structured.invoke("hi") == Verdict()

    async def awaited():
        assert (await llm.ainvoke("hi")).text == "Hello"
        assert "".join([chunk.text async for chunk in llm.astream("hi")]) == "Hello"
        await with_tools.ainvoke("hi")
        assert await structured.ainvoke("hi") == Verdict()

    asyncio.run(awaited())
    return 11


@pytest.mark.parametrize("responses", [False, True])
def test_chat_openai_is_tracked_however_it_is_called_and_the_original_is_not(mock, owner, track, responses):
    model = chat_openai(mock, use_responses_api=responses)
    calls = call_in_every_way(model, track)
    assert owner.ids == mock.stored("response" if responses else "completion")
    model.invoke("hi")
    assert (len(owner.copies), len(mock.stored())) == (calls, calls + 1)


def test_chat_bedrock_converse_is_tracked_however_it_is_called_and_the_original_is_not(aws, owner, track):
    model = chat_bedrock(aws)
    calls = call_in_every_way(model, track)
    model.invoke("hi")
    assert (owner.copies, len(aws.requests)) == ([SEEN_ON_BEDROCK] * calls, calls + 1)


def test_langchains_embeddings_are_tracked(mock, aws, owner, track):
    from langchain_aws import BedrockEmbeddings
    from langchain_openai import OpenAIEmbeddings

    login = {"api_key": mock.key, "base_url": mock.base_url}
    embeddings = track(OpenAIEmbeddings(model="m", check_embedding_ctx_length=False, **login))
    embeddings.embed_query("hi")
    asyncio.run(embeddings.aembed_query("hi"))
    track(BedrockEmbeddings(model_id="amazon.titan-embed-text-v2:0", client=aws.runtime())).embed_query("hi")
    assert [model for _, _, model in owner.copies] == ["m", "m", "amazon.titan-embed-text-v2:0"]


def test_a_chain_that_cannot_be_followed_is_refused(mock, track):
    with pytest.raises(
        chatpurge.InvalidInput, match=r"not RunnableSequence\. Track a client or a model first"
    ):
        track(chat_openai(mock).with_structured_output(Verdict))


def test_two_chats_share_a_langchain_model_at_once_and_only_the_deleted_ones_response_goes(mock):
    model = chat_openai(mock, use_responses_api=True)
    answer_only_together(mock, 2)
    with MemoryWorld() as world:
        chats = [world.account().create_chat(user="u1", chat_id=name) for name in ("c1", "c10")]
        one_at_a_time, models = threading.Lock(), []
        for chat in chats:
            # The stores in memory are for one thread.
            chat._track = lambda write=chat._track, **copy: _holding(one_at_a_time, write, copy)
            models.append(chatpurge.tracked(model, chat, connection="openai"))

        async def both():
            return await asyncio.gather(*(llm.ainvoke("hi") for llm in models))

        _, staying = (message.response_metadata["id"] for message in asyncio.run(both()))
        world.provider.copies |= mock.stored()
        chats[0].delete()
        world.run_for(hours=2)
        assert (len(mock.stored()), world.provider.copies) == (2, {staying})


def _holding(lock, write, copy):
    with lock:
        write(**copy)


# Strands


def strands_bedrock(aws, **options):
    from strands.models import BedrockModel

    session = boto3.Session(region_name="ap-northeast-1", **KEYS)
    return BedrockModel(model_id=BEDROCK_MODEL, boto_session=session, endpoint_url=aws.origin, **options)


def strands_agent(model):
    from strands import Agent

    return Agent(model=model, callback_handler=None)


@pytest.mark.parametrize("streaming", [False, True])
def test_a_strands_agent_on_bedrock_is_tracked_and_the_original_model_is_not(aws, owner, track, streaming):
    model = strands_bedrock(aws, streaming=streaming)
    agent = strands_agent(track(model))
    assert str(agent("hi")).strip() == str(asyncio.run(agent.invoke_async("hi"))).strip() == "Hello"
    assert owner.copies == [SEEN_ON_BEDROCK] * len(aws.requests) != []
    owner.copies.clear()
    agent.model.update_config(model_id="other")
    strands_agent(model)("hi")
    assert (owner.copies, model.config["model_id"]) == ([], BEDROCK_MODEL)


def test_strands_structured_output_is_tracked(aws, owner, track):
    use = {"toolUse": {"toolUseId": "t1", "name": "Verdict", "input": {"score": 1}}}
    counts = {"usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}, "metrics": {"latencyMs": 1}}
    message = {"role": "assistant", "content": [use]}
    aws.fail(
        Answer(200, {"output": {"message": message}, "stopReason": "tool_use", **counts}), path="/converse"
    )
    agent = strands_agent(track(strands_bedrock(aws, streaming=False)))
    assert agent("hi", structured_output_model=Verdict).structured_output == Verdict(score=1)
    assert owner.copies == [SEEN_ON_BEDROCK] * len(aws.requests)


def test_two_strands_agents_share_a_bedrock_model_at_once(aws):
    model, owners = strands_bedrock(aws), [Owner(), Owner()]
    answer_only_together(aws, 2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda owner: strands_agent(tracked(model, owner, connection="main"))("hi"), owners))
    assert [owner.copies for owner in owners] == [[SEEN_ON_BEDROCK]] * 2


def test_strands_other_models_take_a_tracked_client(mock, aws, owner, track):
    from strands.models.anthropic import AnthropicModel
    from strands.models.openai import OpenAIModel
    from strands.models.openai_responses import OpenAIResponsesModel

    async def main():
        async with (
            openai.AsyncOpenAI(api_key=mock.key, base_url=mock.base_url) as plain,
            anthropic.AsyncAnthropic(api_key="test", base_url=aws.origin) as claude,
        ):
            for model in (
                OpenAIModel(client=track(plain), model_id="m"),
                OpenAIResponsesModel(client=track(plain), model_id="m", stateful=True),
                AnthropicModel(client=track(claude), model_id="claude", max_tokens=9),
            ):
                assert str(await strands_agent(model).invoke_async("hi")).strip() == "Hello"

    asyncio.run(main())
    assert (owner.ids - {None}, len(mock.stored())) == (mock.stored(), 2)
    assert owner.copies[-1] == ("response", None, "claude")
    with pytest.raises(chatpurge.InvalidInput, match="not OpenAIModel"):
        track(OpenAIModel(client_args={"api_key": mock.key, "base_url": mock.base_url}, model_id="m"))


# OpenAI Agents SDK


def run_agents(mock, act):
    """`act` gets a function that gives an owner's client and run configuration."""
    from agents import OpenAIProvider, RunConfig

    async def main():
        async with openai.AsyncOpenAI(api_key=mock.key, base_url=mock.base_url) as plain:

            def set_up(owner, **options):
                client = tracked(plain, owner, connection="main")
                provider = OpenAIProvider(openai_client=client, **options)
                return client, RunConfig(model_provider=provider, tracing_disabled=True)

            return await act(set_up)

    return asyncio.run(main())


@pytest.mark.parametrize("responses", [False, True])
def test_an_agents_run_is_tracked_however_it_is_made(mock, owner, responses):
    from agents import Agent, Runner

    async def act(set_up):
        _, config = set_up(owner, use_responses=responses)
        await Runner.run(Agent("a", model="m"), "hi", run_config=config)
        await Runner.run(Agent("a", model="m", output_type=Verdict), "hi", run_config=config)
        streamed = Runner.run_streamed(Agent("a", model="m"), "hi", run_config=config)
        assert [event async for event in streamed.stream_events()]

    run_agents(mock, act)
    assert (owner.ids, len(owner.copies)) == (mock.stored(), 3)


def test_an_agent_that_is_anothers_tool_is_tracked(mock, owner):
    from agents import Agent, Runner

    call = {"type": "function_call", "call_id": "c", "name": "ask", "arguments": '{"input": "hi"}'}
    mock.fail(Answer(200, {"id": mock.add("response"), "output": [call]}))
    agent = Agent("a", model="m", tools=[Agent("b", model="inner").as_tool("ask", "Asks")])
    run_agents(mock, lambda set_up: Runner.run(agent, "hi", run_config=set_up(owner)[1]))
    assert (owner.ids, [model for _, _, model in owner.copies]) == (mock.stored(), ["m", "inner", "m"])


def test_the_conversation_of_an_agents_session_is_tracked(mock, owner):
    from agents import Agent, OpenAIConversationsSession, Runner

    async def act(set_up):
        client, config = set_up(owner)
        session = OpenAIConversationsSession(openai_client=client)
        await Runner.run(Agent("a", model="m"), "hi", run_config=config, session=session)

    mock.fail(Answer(200, {"data": []}), method="POST", path="/items", times=None)
    run_agents(mock, act)
    assert owner.ids - {None} == mock.stored() == {"conv_1", "resp_2"}


def test_two_chats_run_one_agent_at_once(mock):
    from agents import Agent, Runner

    agent, owners = Agent("a", model="m"), [Owner(), Owner()]
    answer_only_together(mock, 2)

    def act(set_up):
        return asyncio.gather(*(Runner.run(agent, "hi", run_config=set_up(owner)[1]) for owner in owners))

    results = run_agents(mock, act)
    assert [owner.ids for owner in owners] == [{result.last_response_id} for result in results]
    assert len(mock.stored()) == 2
