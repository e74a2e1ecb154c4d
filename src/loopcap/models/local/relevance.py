"""Which tools and examples a request is about, judged by meaning and not by the model."""

import functools
import re
import sys
import threading
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loopcap.errors import ModelError
from loopcap.models.examples import Example
from loopcap.models.local.cues import rules_out, stems, words
from loopcap.models.local.request import Request, Tool

MAX_TOOLS = 6  # With more, only the nearest are shown.
_ALIKE = 0.45  # An example at least this near speaks for the request.
_RIVAL = 0.1  # So does anything within this much of the nearest.
_STILL_WANTED = 0.3
_EMPTY = {"get", "set", "list", "find", "look", "fetc", "read", "chec", "the", "and", "for"}
_SMALL_TALK = (
    *("Hello", "Hi there, how are you?", "Good morning", "Good evening", "Goodbye"),
    *("Thanks", "Great, thank you", "Thanks, that is all", "Thanks, bye"),
    *("Who are you?", "What can you do?", "Can you help me?"),
)
_THANKS = re.compile(r"(many )?(thanks|thank you)( a lot| so much| very much)?\W*", re.IGNORECASE)
_MAX_REMEMBERED = 8192

_remembered: dict[str, NDArray[np.float32]] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Shortlist:
    tools: list[Tool]
    examples: list[Example]
    vouched: bool = False  # Examples like the request all call a tool.


def shortlist(request: Request) -> Shortlist:
    """The tools worth showing, in their given order, and the examples worth reading."""
    text, tools = request.current.request, request.tools
    names = {tool["name"] for tool in tools}
    usable = [e for e in request.examples if e.tool in names or not (e.tool or request.must_call)]
    if not usable and len(tools) <= MAX_TOOLS:
        return Shortlist(tools, [])
    fits = {tool["name"]: fit(text, tool) for tool in tools}
    ranked = _ranked(text, usable)
    if not ranked or ranked[0][0] < _ALIKE:
        for nearness, example in ranked:
            if example.tool:
                fits[example.tool] = max(fits[example.tool], nearness)
        nearest = sorted(fits, key=lambda name: -fits[name])[:MAX_TOOLS]
        return Shortlist([tool for tool in tools if tool["name"] in nearest], [])
    floor = ranked[0][0] - _RIVAL
    alike = [example for nearness, example in ranked[:5] if nearness >= floor]
    wanted = {example.tool for example in alike} | {name for name in fits if fits[name] >= floor}
    return Shortlist(
        [tool for tool in tools if tool["name"] in wanted],
        [example for example in alike if example.tool][:2][::-1],
        vouched=None not in wanted,
    )


def model_answers(request: Request) -> list[Example]:
    """The nearest example that was answered in the position that the request is in now."""
    used = {step.call.name for step in request.current.steps}
    usable = [
        example
        for example in request.examples
        if example.answer
        and (example.tool in used and example.result if used else not example.tool)
    ]
    ranked = _ranked(request.current.request, usable)[:1]
    return [example for nearness, example in ranked if used or nearness >= _ALIKE]


def still_wanted(request: Request) -> list[Tool]:
    """Unused tools that fit a part of the request which the used ones do not account for."""
    text, names = request.current.request, {step.call.name for step in request.current.steps}
    used = [tool for tool in request.tools if tool["name"] in names]
    unused = [
        tool for tool in request.tools if not (tool["name"] in names or rules_out(text, tool))
    ]
    if not unused:
        return []
    rest = _vectors([text])[0]
    for vector in _vectors([_summary(tool) for tool in used]):
        rest = rest - vector * (rest @ vector)
    unexplained = stems(text) - _EMPTY - stems(" ".join(map(_summary, used)))
    scores = _vectors([_summary(tool) for tool in unused]) @ rest
    return [
        tool
        for tool, score in zip(unused, scores, strict=True)
        if score >= _STILL_WANTED or unexplained & stems(tool["name"])
    ][:MAX_TOOLS]


def fit(text: str, tool: Tool) -> float:
    """The cosine between the tool and the request, or its nearest sentence."""
    sentences = re.split(r"(?<=[.?!])\s+", text[-4000:])[-8:]
    vectors = _vectors([_summary(tool), text, *sentences])
    return float((vectors[1:] @ vectors[0]).max())


def is_small_talk(text: str) -> bool:
    if len(text.split()) > 8 or any(map(str.isdigit, text)):
        return False
    return bool(_THANKS.fullmatch(text)) or means_the_same(text, _SMALL_TALK, 0.7)


def means_the_same(text: str, others: Sequence[str], nearness: float = 0.55) -> bool:
    vectors = _vectors([text, *others])
    return bool((vectors[1:] @ vectors[0]).max(initial=0) >= nearness)


def warm_up() -> None:
    with _lock:
        _has_embeddings()


def _summary(tool: Tool) -> str:
    return f"{' '.join(words(tool['name']))}: {tool['description']}"


def _ranked(text: str, examples: Sequence[Example]) -> list[tuple[float, Example]]:
    if not examples:
        return []
    vectors = _vectors([text, *(example.request for example in examples)])
    scores = (vectors[1:] @ vectors[0]).tolist()
    return sorted(zip(scores, examples, strict=True), key=lambda pair: -pair[0])


def _vectors(texts: Sequence[str]) -> NDArray[np.float32]:
    from loopcap.models.embeddings import embed

    with _lock:
        if len(_remembered) > _MAX_REMEMBERED:
            _remembered.clear()
        if new := [text for text in dict.fromkeys(texts) if text not in _remembered]:
            vectors = embed(new) if _has_embeddings() else map(_word_vector, new)
            _remembered.update(zip(new, vectors, strict=True))
        return np.array([_remembered[text] for text in texts], np.float32)


@functools.cache
def _has_embeddings() -> bool:
    """A GGUF of the user's own must work on a computer that has never been online."""
    from loopcap.models.embeddings import embed

    try:
        embed([""])
    except ModelError as error:
        print(f"{error} Until then, tools are matched by words alone.", file=sys.stderr)
        return False
    return True


def _word_vector(text: str) -> NDArray[np.float32]:
    vector = np.zeros(1024, np.float32)
    vector[[zlib.crc32(stem.encode(errors="replace")) % 1024 for stem in stems(text)]] = 1
    return vector / np.float32(max(float(np.linalg.norm(vector)), 1))
