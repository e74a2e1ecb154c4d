"""What a model call may spend, and what it did."""

from typing import Any

from langchain_core.messages import AIMessage

from loopcap.budget import Budget
from loopcap.models import window
from loopcap.models.prices import Prices
from loopcap.runtime.run import Run, StopRun

_SHORTEST_REPLY = 16
# Every request pays for the earlier exchanges again. So they get a sixth of the run's budget,
# and little once a third of it is spent: two sizes only, which keeps the provider's cache useful.
_HISTORY_AT_FIRST, _HISTORY_LATER, _LATER = 1 / 6, 1 / 48, 1 / 3


def most_history(budget: Budget, window_tokens: int) -> int:
    """Return how many characters of earlier exchanges a request could hold."""
    return int(min(budget.tokens * _HISTORY_AT_FIRST, window_tokens) * window.CHARS_PER_TOKEN)


def history_share(run: Run, prices: Prices) -> window.Share:
    """Return how much of this request the earlier exchanges may take."""
    usage, budget = run.usage, run.budget
    tokens: float = budget.tokens
    spent = (usage.input_tokens + usage.output_tokens) / tokens
    if budget.cost_usd and (per_token := (prices.cost(1000, 0) or 0) / 1000):
        tokens = min(tokens, budget.cost_usd / per_token)
        spent = max(spent, (usage.cost_usd or 0) / budget.cost_usd)
    chars = tokens * window.CHARS_PER_TOKEN
    usual = _HISTORY_AT_FIRST if spent < _LATER else _HISTORY_LATER
    return window.Share(int(chars * usual), int(chars * (1 - spent) / 2))


def allowance(run: Run, prices: Prices, estimate: int) -> int:
    """How many tokens the reply may have. Raise if the request itself is past the budget."""
    if run.seconds_left <= 0:
        raise StopRun("time")
    usage, budget = run.usage, run.budget
    tokens = budget.tokens - usage.input_tokens - usage.output_tokens - estimate
    if tokens < _SHORTEST_REPLY:
        raise StopRun("tokens")
    if budget.cost_usd is None:
        return tokens
    # Where a cache is written to, that can cost more than plain input.
    reading = max(prices.cost(estimate, 0, stored=stored) or 0 for stored in (0, estimate))
    dollars = budget.cost_usd - (usage.cost_usd or 0) - reading
    per_token = (prices.cost(0, 1000) or 0) / 1000
    if dollars < _SHORTEST_REPLY * per_token:
        raise StopRun("cost")
    return min(tokens, int(dollars / per_token)) if per_token else tokens


def charge(run: Run, prices: Prices, reply: AIMessage, estimate: int, cycles: int = 1) -> None:
    """Count a cycle. Where the server reports no usage, estimates stand in."""
    counted: Any = reply.usage_metadata or {}
    read = counted.get("input_tokens") or estimate
    written = counted.get("output_tokens") or int(window.size(reply) / window.CHARS_PER_TOKEN)
    run.usage.cycles += cycles
    run.usage.input_tokens += read
    run.usage.output_tokens += written
    if (cost := prices.cost_of(reply, read, written)) is not None:
        run.usage.cost_usd = round((run.usage.cost_usd or 0) + cost, 10)
