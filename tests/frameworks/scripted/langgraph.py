from typing import Annotated, TypedDict

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langgraph.channels import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from chatpurge.frameworks.langgraph import Checkpointer


def add_all(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


class DeltaMessages(TypedDict):
    messages: Annotated[list, DeltaChannel(add_all)]
    never_written: Annotated[list, DeltaChannel(add_all)]


def config(chat_id="c1", user="u1"):
    return {"configurable": {"thread_id": chat_id, "user_id": user}}


def graph(checkpointer, *nodes, state=MessagesState):
    builder = StateGraph(state).add_sequence([(f"node{n}", node) for n, node in enumerate(nodes)])
    return builder.add_edge(START, "node0").compile(checkpointer=checkpointer)


def answer(state):
    model = GenericFakeChatModel(messages=iter([f"re: {state['messages'][-1].content}"]))
    return {"messages": [model.invoke(state["messages"])]}


def talk(account, chat_id, user, text, meanwhile=lambda: None):
    def node(state):
        meanwhile()
        return answer(state)

    app = graph(Checkpointer(account), node)
    final = app.invoke({"messages": [("user", text)]}, config(chat_id, user), durability="sync")
    return [message.content for message in final["messages"][:-1]]
