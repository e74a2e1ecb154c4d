"""What a model call costs."""

from dataclasses import dataclass


@dataclass
class Prices:
    """The user's price if there is one, or else the one that genai-prices lists."""

    provider: str | None
    model: str
    per_million: tuple[float, float] | None = None
    is_listed: bool = True

    def cost(self, read: int, written: int, cached: int = 0) -> float | None:
        if self.per_million is not None:
            return (read * self.per_million[0] + written * self.per_million[1]) / 1e6
        if not self.is_listed:
            return None
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=read, output_tokens=written, cache_read_tokens=min(cached, read)
        )
        try:
            priced = genai_prices.calc_price(usage, self.model, provider_id=self.provider)
        except LookupError:
            self.is_listed = False
            return None
        return float(priced.total_price)
