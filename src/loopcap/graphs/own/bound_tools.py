"""The tools that a node bound to its model. Providers have forms of their own, and hooks one."""

from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.utils.function_calling import convert_to_openai_tool

from loopcap.graphs.own.ledgered import as_json


def offers_in(options: dict[str, Any]) -> list[dict[str, Any]]:
    """List a request's tools as chat completions does."""
    return [_offer(each) for each in options.get("tools") or ()]


def with_offers(
    model: BaseChatModel, options: dict[str, Any], offers: list[dict[str, Any]]
) -> dict[str, Any]:
    """Return a request's options, with the tools that the hooks have left or added."""
    if offers == (before := offers_in(options)):
        return options
    if not offers:
        return {name: value for name, value in options.items() if "tool" not in name}

    def in_its_form(offer: dict[str, Any]) -> Any:
        if offer in before:
            return options["tools"][before.index(offer)]
        return getattr(model.bind_tools([offer]), "kwargs", {}).get("tools", [offer])[0]

    return options | {"tools": [in_its_form(offer) for offer in offers]}


def _offer(tool: Any) -> dict[str, Any]:
    with suppress(ValueError, TypeError, KeyError):
        if "name" in (offer := as_json(convert_to_openai_tool(tool))).get("function", ()):
            return offer  # type: ignore[no-any-return]
    fields = as_json(tool)  # of a tool that the provider runs itself, such as its web search
    fields = fields if isinstance(fields, dict) else {"name": fields}
    name = fields.get("name") or fields.get("type") or next(iter(fields), "")
    return {"type": "function", "function": {**fields, "name": str(name)}}
