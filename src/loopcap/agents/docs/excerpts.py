"""Choosing the few sentences that a small model has time to read."""

import math
from collections import Counter
from collections.abc import Sequence

from loopcap.agents.docs.asking import read_query
from loopcap.agents.docs.figures import YEAR, figures
from loopcap.agents.docs.index import context
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.words import sentences, terms


def best_sentences(query: str, passages: Sequence[Passage]) -> list[Passage]:
    """The sentences and table rows of ranked passages, those nearest the query first."""
    asking, wanted = read_query(query), set(terms(query))
    pieces = [
        (rank, passage.part(offset, text), set(terms(text)))
        for rank, passage in enumerate(passages)
        for offset, text in (
            [(0, passage.text)] if " | " in passage.text else sentences(passage.text)
        )
    ]
    spread = Counter(term for _, _, held in pieces for term in held)
    weights = {term: math.log(2 + len(pieces) / (spread[term] + 1)) for term in wanted}
    total = sum(weights.values()) or 1

    def score(index: int) -> float:
        rank, piece, held = pieces[index]
        before = pieces[index - 1][2] if index and pieces[index - 1][0] == rank else set()
        found = (
            w * max(asking.closeness(t, held), 0.3 * (t in before)) for t, w in weights.items()
        )
        kinds = {figure.kind for figure in figures(piece.text)}
        return sum(found) / total + 0.15 * (rank == 0) + 0.15 * (asking.kind in kinds)

    return [pieces[index][1] for index in sorted(range(len(pieces)), key=score, reverse=True)]


def is_about(query: str, passages: Sequence[Passage]) -> bool:
    """Whether passages hold what a query names: GPT-4's date does not answer for GPT-5."""
    held = {term for passage in passages for term in (*terms(passage.text), *context(passage))}
    names = read_query(query).names
    years = {name for name in names if YEAR.fullmatch(name)}
    models = {name for name in names - years if not name.isalpha()}
    plain = names - years - models
    starts = {term[:4] for term in held}  # People misspell names.
    is_named = not plain or any(name[:4] in starts for name in plain)
    return bool(passages) and models <= held and is_named and (not years or bool(years & held))
