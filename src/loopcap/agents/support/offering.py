"""Reading a message with a model that calls tools: its choices are this customer's own orders."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from loopcap import ModelRequest
from loopcap.agents.support import phrases, prompts
from loopcap.agents.support.shop import naming, wording
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.refunds import Proposal
from loopcap.agents.support.tools import ACTIONS, ESCALATE

DROP_OFFER = "drop_offer"
_OURS = (*ACTIONS, ESCALATE, "list_orders", "get_order", "track_delivery", "search_policy")
_LANGUAGE = {"type": "string", "description": "The customer's language, by its English name."}
_DROP_OFFER = {
    "name": DROP_OFFER,
    "description": "Withdraw the open offer.",
    "parameters": {"type": "object", "properties": {"language": _LANGUAGE}},
}


def narrowed(
    request: ModelRequest, orders: Sequence[Order], standing: Sequence[Proposal], news: str
) -> ModelRequest:
    told = [request.instructions, prompts.orders(map(wording.outline, orders))]
    tools = [_with_choices(offer, orders) for offer in request.tools]
    if standing:
        told.append(prompts.OFFER_STANDS.format(offer="\n".join(map(phrases.offer, standing))))
        tools.append({"type": "function", "function": _DROP_OFFER})
    if news:
        told.append(prompts.TEAM_WROTE.format(news=news))
    instructions, messages = "\n\n".join(told), _with_offers(request.messages)
    return replace(
        request, instructions=instructions, tools=tools, messages=messages, streams=False
    )


def taken_apart(reply: AIMessage) -> tuple[AIMessage, str | None, bool]:
    """Return the reply as the tools take it, its language, and whether it drops the offer."""
    named = [
        c["args"].get("language") for c in reply.tool_calls if c["name"] in (*_OURS, DROP_OFFER)
    ]
    calls = [
        {**call, "args": {k: v for k, v in call["args"].items() if k != "language"}}
        if call["name"] in _OURS
        else call
        for call in reply.tool_calls
        if call["name"] != DROP_OFFER
    ]
    language = next(map(phrases.language_of, filter(None, named)), None)
    return with_calls(reply, calls), language, len(calls) < len(reply.tool_calls)


def with_calls(reply: AIMessage, calls: Sequence[Any]) -> AIMessage:
    if calls == reply.tool_calls:
        return reply
    # The provider's own copy of the calls would be preferred to these.
    extra = {key: value for key, value in reply.additional_kwargs.items() if key != "tool_calls"}
    return reply.model_copy(update={"tool_calls": list(calls), "additional_kwargs": extra})


def _with_choices(offer: dict[str, Any], orders: Sequence[Order]) -> dict[str, Any]:
    function = offer["function"]
    if function["name"] not in _OURS:
        return offer
    fields = {**function["parameters"].get("properties", {}), "language": _LANGUAGE}
    if orders and "order" in fields:
        numbers = {"type": "string", "enum": [order.id for order in orders]}
        fields["order"] = {**numbers, "description": fields["order"]["description"]}
    if orders and "items" in fields:
        names = (name for order in orders for name in list(order.lines)[: naming.MAX_ITEMS])
        item = {"type": "string", "enum": list(dict.fromkeys(map(wording.label, names)))}
        quantity = {"type": "integer", "description": "Leave out for all of them."}
        units = {"type": "object", "properties": {"item": item, "quantity": quantity}}
        listed = {"type": "array", "items": {**units, "required": ["item"]}}
        fields["items"] = {**listed, "description": fields["items"]["description"]}
    parameters = {**function["parameters"], "properties": fields}
    return {**offer, "function": {**function, "parameters": parameters}}


def _with_offers(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Show an unanswered offer as one. Its stored answer only says that its run was stopped."""
    shown, was_offer = [], False
    for message in messages:
        is_answer = isinstance(message, AIMessage) and not message.tool_calls
        shown.append(AIMessage(prompts.UNANSWERED) if is_answer and was_offer else message)
        is_offer = message.name in ACTIONS and message.response_metadata.get("code") == "stopped"
        was_offer = message.type == "tool" and (was_offer or is_offer)
    return shown
