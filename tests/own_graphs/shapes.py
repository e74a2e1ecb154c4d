"""Ordinary graphs, and a model that does as the message says."""

import os
from typing import Annotated, Any

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool as langchain_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import SkipValidation

from loopcap.models.native import NativeModel
from loopcap.testing.scripted import check_history


class Obedient(NativeModel):
    """Takes "look:1 pay:1+pay:2" as two turns, the second with two calls. Then it answers."""

    prompts: Annotated[list[Any], SkipValidation]
    _llm_type = "obedient"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        check_history(messages)
        self.prompts.append(messages)
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        turns = [word for word in messages[start].text.split() if ":" in word]
        taken = sum(message.type == "ai" for message in messages[start:])
        reply = AIMessage("Done.")
        if taken < len(turns):
            pairs = [asked.split(":") for asked in turns[taken].split("+")]
            calls = [
                {"id": os.urandom(6).hex(), "name": name, "args": {"item": item} if item else {}}
                for name, item in pairs
            ]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class World:
    def __init__(self):
        self.paid, self.model = [], Obedient(prompts=[])

        @langchain_tool
        def look(item: str) -> str:
            """Look at an item."""
            return f"{item} is fine."

        @langchain_tool
        def pay(item: str) -> str:
            """Pay for an item."""
            self.paid.append(item)
            if item == "lost":
                raise ConnectionError("no reply")
            return f"Paid for {item}."

        self.look, self.pay = look, pay

    def loop(self, agent, tools):
        graph = StateGraph(MessagesState).add_node("agent", agent).add_node("tools", tools)
        graph.add_edge(START, "agent").add_edge("tools", "agent")
        return graph.add_conditional_edges("agent", tools_condition)

    def textbook(self, *more, **options):
        def agent(state):
            return {"messages": [self.model.invoke(state["messages"])]}

        return self.loop(agent, ToolNode([self.look, self.pay, *more], **options))

    def asynchronous(self, *more):
        async def agent(state):
            return {"messages": [await self.model.ainvoke(state["messages"])]}

        return self.loop(agent, ToolNode([self.look, self.pay, *more]))

    def blocking_in_async(self, *more):
        tools = ToolNode([self.look, self.pay, *more])

        async def agent(state):
            return {"messages": [*self.model.stream(state["messages"])]}

        async def act(state):
            return tools.invoke(state)

        return self.loop(agent, act)

    def swallowing(self, *more):
        tools = ToolNode([self.look, self.pay, *more], handle_tool_errors=True)

        def agent(state):
            try:
                return {"messages": [self.model.invoke(state["messages"])]}
            except Exception:
                return {"messages": [AIMessage("Sorry.")]}

        def act(state):
            try:
                return tools.invoke(state)
            except Exception:
                return {"messages": [AIMessage("Sorry.")]}

        return self.loop(agent, act)

    def nested(self, *more):
        inner = self.textbook(*more).compile()
        return StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")

    def unsaved(self, *more):
        inner = self.textbook(*more).compile(checkpointer=False)

        def outer(state):
            return inner.invoke(state)

        return StateGraph(MessagesState).add_node(outer).add_edge(START, "outer")

    def prebuilt(self, *more, **options):
        from langchain.agents import create_agent

        return create_agent(self.model, [self.look, self.pay, *more], **options)


SHAPES = ["textbook", "asynchronous", "blocking_in_async", "swallowing", "nested", "unsaved"]
SHAPES += ["prebuilt"]


def one_node(node, state=MessagesState):
    return StateGraph(state).add_node("node", node).add_edge(START, "node")
