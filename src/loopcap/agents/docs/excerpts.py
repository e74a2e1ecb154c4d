"""Choosing the few sentences that a small model has time to read."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter

from loopcap.agents.docs.asking import read_query
from loopcap.agents.docs.figures import YEAR, figures
from loopcap.agents.docs.index import context
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.words import sentences, terms
from loopcap.errors import ModelError
from loopcap.models.embeddings import embed

_EMBEDDED = 8


def best_sentences(query: str, passages: Sequence[Passage]) -> list[Passage]:
    """The sentences and table rows of ranked passages, those nearest the query first."""
    return [piece for _, piece in scored_sentences(query, passages)]


def scored_sentences(
    query: str, passages: Sequence[Passage], *, semantic: bool = False
) -> list[tuple[float, Passage]]:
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

    scored = [(score(index), piece) for index, (_, piece, _) in enumerate(pieces)]
    scored.sort(key=itemgetter(0), reverse=True)
    if semantic and len(scored := scored[:_EMBEDDED]) > 1:
        with suppress(ModelError):  # The retriever has said that the model is missing.
            asked, *rows = embed([query, *(piece.text for _, piece in scored)])
            scored = [(s + float(asked @ row), p) for (s, p), row in zip(scored, rows, strict=True)]
    return sorted(scored, key=itemgetter(0), reverse=True)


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
