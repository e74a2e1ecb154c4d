"""The fake provider, with one more behaviour: `two-calls` is `missing-ids` with its ids.

A library that cannot take a call without an id would otherwise fail a second case for it.
"""

from dataclasses import replace
from typing import Any

from tests.acceptance import fake_provider

_decide = fake_provider.decide


def decide(behaviour: str, *rest: Any) -> fake_provider.Reply:
    if behaviour != "two-calls":
        return _decide(behaviour, *rest)
    reply = _decide("missing-ids", *rest)
    calls = (replace(call, id=f"call_{n}") for n, call in enumerate(reply.calls))
    return replace(reply, calls=tuple(calls))


if __name__ == "__main__":
    fake_provider.BEHAVIOURS["two-calls"] = "two calls in one turn, then an answer"
    fake_provider.decide = decide
    fake_provider.main()
