"""Which items of a list a request names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

_LABEL = 5  # words; a longer text shares some with any request


def named_among(items: Sequence[Any], request: str, *, alone: bool = True) -> list[Any]:
    """Return the items with a text that the request spells out: theirs `alone`, or not all's."""
    most = 1 if alone else len(items) - 1
    texts = [set(map(spaced, _texts(item))) for item in items]
    counts, said = Counter(text for own in texts for text in own), spaced(request)
    return [
        item
        for item, own in zip(items, texts, strict=True)
        if any(counts[text] <= most and len(text) > 3 and text in said for text in own)
    ]


def unheeded_word(items: Sequence[Any], request: str, script: str) -> str:
    """Return a word of the request that only some of the items bear, and that the script lacks."""
    labels = ([text for text in _texts(item) if len(text.split()) <= _LABEL] for item in items)
    borne = [set(spaced(" ".join(own)).split()) for own in labels]
    said = {word for word in spaced(request).split() if len(word) > 3 and word.isalpha()}
    telling = {word for word in said if 0 < sum(word in own for own in borne) < len(borne)}
    unheeded = {word for word in telling if word not in script.casefold()}
    return min(unheeded, default="") if any(telling.isdisjoint(own) for own in borne) else ""


def spaced(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _texts(item: Any) -> list[str]:
    values = item.values() if isinstance(item, dict) else [item]
    return [value for value in values if isinstance(value, str)]
