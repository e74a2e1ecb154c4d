"""What a model call costs."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage

_PACKAGE = re.compile(r"langchain_(?!core)")


@dataclass
class Prices:
    """The user's price if there is one, or else the one that genai-prices lists."""

    provider: str | None
    model: str
    per_million: tuple[float, float] | None = None
    is_listed: bool = True

    def cost(
        self, read: int, written: int, cached: int = 0, stored: int = 0, stored_long: int = 0
    ) -> float | None:
        """Price a call. Of the tokens read, some came from the cache and some were stored in it."""
        if self.per_million is not None:
            return (read * self.per_million[0] + written * self.per_million[1]) / 1e6
        cached = min(cached, read)
        stored = min(stored, read - cached)
        counts = {"input": read, "output": written, "cache_read": cached}
        counts |= {"cache_write": stored, "cache_write_1h": min(stored_long, stored)}
        listed = self._look_up({f"{kind}_tokens": n for kind, n in counts.items() if n})
        return float(listed.total_price) if listed else None

    def cost_of(self, reply: AIMessage, read: int, written: int) -> float | None:
        """Price a reply. What the provider says that it charged is better than its list."""
        charged = reply.response_metadata.get("cost")
        if isinstance(charged, float) and charged >= 0 and self.per_million is None:
            return charged
        return self.cost(read, written, *cache_use(reply))

    @cached_property
    def window(self) -> int | None:
        listed = self._look_up({}) if self.provider else None
        return listed.model.context_window if listed else None

    def _look_up(self, counts: dict[str, int]) -> Any:
        if not self.is_listed:
            return None
        import genai_prices

        try:
            usage = genai_prices.Usage(**counts)
            return genai_prices.calc_price(usage, self.model, provider_id=self.provider)
        except LookupError:
            self.is_listed = False
            return None


def prices_of(name: str, model: Any, per_million: tuple[float, float] | None) -> Prices:
    """Find a model in the price list by its name, or by what LangChain says of its provider."""
    provider: str | None
    provider, colon, listed = name.partition(":")
    if not (colon and getattr(model, "name", None) == name):
        provider, listed = None, name
        if _PACKAGE.match(type(model).__module__):
            with suppress(AttributeError):
                told = model._get_ls_params()
                provider, listed = told.get("ls_provider"), told.get("ls_model_name") or name
    if provider in ("ollama", "local"):
        return Prices(None, listed, per_million or (0, 0))
    return Prices("azure" if provider == "azure_openai" else provider, listed, per_million)


def cache_use(reply: AIMessage) -> tuple[int, int, int]:
    """Return the tokens read from the cache, those stored, and of these the ones for an hour."""
    counted: Any = reply.usage_metadata or {}
    details = counted.get("input_token_details") or {}
    short, long = (details.get(f"ephemeral_{life}_input_tokens") or 0 for life in ("5m", "1h"))
    return details.get("cache_read") or 0, details.get("cache_creation") or short + long, long
