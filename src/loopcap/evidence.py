"""A hook that flags the figures and ids of an answer which no source backs."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from decimal import Context, Decimal

from loopcap.blocking import call_user
from loopcap.hooks import RunContext
from loopcap.notes import is_request, request_index

_NUMBER = r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?"
_NUMBERS = re.compile(_NUMBER, re.ASCII)
_WORDS = re.compile(r"[A-Za-z0-9_]+(?:(?:[-./:]|(?<=\d),(?=\d{3}(?!\d)))[A-Za-z0-9_]+)*")
_FIGURE = re.compile(rf"({_NUMBER})(?:st|nd|rd|th|[kmbxhsg]|ms|bn|kg|km|[kmg]b|-[a-z]+)?", re.I)
_RANGE = re.compile(rf"({_NUMBER})[-/]({_NUMBER})")
_LIST_MARKER = re.compile(r"^[ \t*#]*(?:step )?\d{1,2}[.):]\**\s", re.MULTILINE | re.IGNORECASE)
# A date is backed by a timestamp, so the `t` between them is no part of either.
_PARTS = re.compile(r"[a-z0-9]+?(?<=\d)(?=t\d\d:)|[a-z0-9]+|[^a-z0-9]")
_TIME = re.compile(r"(?<![\d:])(?:[01]?\d|2[0-3]):[0-5]\d")
_EXACT = Context(prec=200)
_LONGEST_NUMBER = 60
_MOST_PARTS = 64


class FlagFigures:
    is_default = True

    async def review_answer(self, ctx: RunContext, answer: str) -> str:
        if _NUMBERS.search(answer):
            ctx.unverified += await call_user(unverified, answer, sources(ctx))
        return answer


def sources(ctx: RunContext) -> list[str]:
    """Return what may back a claim: instructions, the user's words, results and decisions."""
    found = [ctx.instructions, *ctx.vouched]
    found += [m.text for m in ctx.messages if is_request(m) or m.type == "system"]
    ran = (call for call in ctx._run.ledger.values() if call.state in ("done", "failed"))
    # A sub-agent's answer is a model's word, and only its calls are evidence.
    delegations = {call.parent for call in ctx._run.ledger.values()} | set(_children(ctx))
    found += [t for c in ran if c.id not in delegations for t in (c.result, str(c.edited or ""))]
    earlier = (m for m in ctx.messages[: request_index(ctx.messages)] if m.type == "tool")
    return found + [m.text for m in earlier if m.response_metadata.get("state") != "closed"]


def unverified(answer: str, sources: Iterable[str]) -> list[str]:
    """List them in order. A figure is backed by the same number, or by one that rounds to it."""
    claims: dict[str, Decimal | None] = {}
    for word in _WORDS.findall(_LIST_MARKER.sub("", answer)):
        both = _RANGE.fullmatch(word)
        for claim in both.groups() if both else [word]:
            figure = _FIGURE.fullmatch(claim)
            if figure and len(claim) <= _LONGEST_NUMBER and not re.match(r"0\d", claim):
                claims[claim] = _value(figure[1])
            elif _NUMBERS.search(claim):
                claims[claim] = None
    text = "\n".join(sources) if claims else ""
    text += "".join(map(_on_other_clocks, set(_TIME.findall(text))))
    ids = {claim.lower() for claim, value in claims.items() if value is None}
    known = _ids_in(text.lower(), ids) if ids else set()
    numbers = _numbers_in(text) if any(value is not None for value in claims.values()) else []
    return [
        claim
        for claim, value in claims.items()
        if not (claim.lower() in known if value is None else _has_figure(numbers, value))
    ]


def _on_other_clocks(time: str) -> str:
    """14:15 backs 2:15, and 09:30 backs 9:30."""
    hour, minutes = int(time[:-3]), time[-2:]
    return f" {hour}:{minutes} {hour:02}:{minutes} {hour % 12 or 12}:{minutes}"


def _children(ctx: RunContext) -> Iterable[str]:
    return (key for each in ctx._run.shared.progress.with_children() for key in each.children)


def _value(written: str) -> Decimal:
    return Decimal(written.replace(",", ""))


def _numbers_in(text: str) -> list[Decimal]:
    written = set(_NUMBERS.findall(text))
    # In JSON, `[100,250]` is two numbers.
    written.update(part for number in list(written) if "," in number for part in number.split(","))
    return sorted(_value(number) for number in written if len(number) <= _LONGEST_NUMBER)


def _has_figure(numbers: list[Decimal], value: Decimal) -> bool:
    half = Decimal(5).scaleb(int(value.as_tuple().exponent) - 1)
    place = bisect_left(numbers, _EXACT.subtract(value, half))
    return place < len(numbers) and numbers[place] < _EXACT.add(value, half)


def _ids_in(text: str, ids: set[str]) -> set[str]:
    """Find whole ids in one pass, which follows a part only while it begins one of them."""
    prefixes: set[str] = set()
    for wanted in ids:
        parts = _PARTS.findall(wanted)[:_MOST_PARTS]
        prefixes.update("".join(parts[:end]) for end in range(1, len(parts) + 1))
    found = {wanted for wanted in ids - prefixes if wanted in text}  # too long to follow
    for word in set(_WORDS.findall(text)):
        parts = _PARTS.findall(word)
        for start in range(len(parts)):
            candidate, end = parts[start], start + 1
            while candidate in prefixes:
                found.add(candidate)
                if end == len(parts):
                    break
                candidate, end = candidate + parts[end], end + 1
    return found & ids
