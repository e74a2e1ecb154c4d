"""What a model call may spend, and what it did."""

from typing import Any

from langchain_core.messages import AIMessage

from loopcap.models import window
from loopcap.models.prices import Prices
from loopcap.runtime.run import Run, StopRunError

_SHORTEST_REPLY = 16


def allowance(run: Run, prices: Prices, estimate: int) -> int:
    """How many tokens the reply may have. Raise if the request itself is past the budget."""
    if run.seconds_left <= 0:
        raise StopRunError("time")
    usage, budget = run.usage, run.budget
    tokens = budget.tokens - usage.input_tokens - usage.output_tokens - estimate
    if tokens < _SHORTEST_REPLY:
        raise StopRunError("tokens")
    if budget.cost_usd is None:
        return tokens
    dollars = budget.cost_usd - (usage.cost_usd or 0) - (prices.cost(estimate, 0) or 0)
    per_token = (prices.cost(0, 1000) or 0) / 1000
    if dollars < _SHORTEST_REPLY * per_token:
        raise StopRunError("cost")
    return min(tokens, int(dollars / per_token)) if per_token else tokens


def charge(run: Run, prices: Prices, reply: AIMessage, estimate: int) -> None:
    """Count a cycle. Where the server reports no usage, estimates stand in."""
    counted: Any = reply.usage_metadata or {}
    read = counted.get("input_tokens") or estimate
    written = counted.get("output_tokens") or int(window.size(reply) / window.CHARS_PER_TOKEN)
    cached = counted.get("input_token_details", {}).get("cache_read") or 0
    run.usage.cycles += 1
    run.usage.input_tokens += read
    run.usage.output_tokens += written
    if (cost := prices.cost(read, written, cached)) is not None:
        run.usage.cost_usd = round((run.usage.cost_usd or 0) + cost, 10)
