"""Choosing the little that a slow model has time to read."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path

from loopcap.agents.docs.passages import Passage, Table
from loopcap.agents.docs.retriever import Hit, Retriever, share
from loopcap.agents.docs.tables.outlines import TableOutline, load_table, named_tables, outline
from loopcap.agents.docs.words import sentences, terms

_ROOM = 1100  # characters of prose, unless the best passage and its list need more
_OVERVIEW_ROOM = 1800
_SHORT = 200  # Passages as short as this, in a row, are read as a list.
_LIST_ITEMS = 20
_PASSAGES = 4
_ROWS = 6
_TABLES = 3
_COMPARED = 16  # tables, by the meaning of their headings
_LEAST_FIT = 0.2
_NEAR_THE_BEST = 0.6
_MARGIN = 0.2  # of fit, by which a table may trail the best table, or twice that the best text


def excerpt(retriever: Retriever, question: str) -> tuple[list[Passage], list[TableOutline]]:
    """Give the passages nearest a question, and outlines of the nearest tables.

    A row is shown only if the question names it, so that no figure comes from part of a table.
    """
    hits, asked = retriever._hits(question), set(terms(question))
    prose = [hit for hit in hits if not hit.passage.cells]
    tables = _tables(retriever, question, [hit for hit in hits if hit.passage.cells])
    best = max([*(hit.fit for hit in prose), *(fit for fit, *_ in tables)], default=0)
    least = best * _NEAR_THE_BEST
    near = [hit for hit in prose if hit.fit >= max(least, _LEAST_FIT)][:_PASSAGES]
    found, outlines = _prose(retriever, question, near), []
    for fit, name, rows in tables[:_TABLES]:
        if fit >= max(best - _MARGIN * 2, tables[0][0] - _MARGIN):
            outlines.append(outline(name, load_table(retriever, name), question))
            found += _named_rows(rows, asked)
    return found, outlines


def overview(retriever: Retriever, question: str) -> tuple[list[Passage], bool]:
    """Give the file or the section that a request is about, and whether that is all of it.

    What is too long is cut to the opening sentences of each paragraph.
    """
    hits = [hit for hit in retriever._hits(question) if hit.matches]
    names, asked = list(retriever._index.stamps()), set(terms(question))
    titled = max(names, key=lambda name: len(asked & {*terms(Path(name).stem)}), default="")
    if asked & {*terms(Path(titled).stem)}:
        names = [titled]
    elif hits:
        names = [hits[0].passage.name]
    passages = [p for name in names[:20] for p in retriever._index.in_file(name, 2000)]
    topic = asked - {*terms(Path(titled).stem)}
    passages = [p for p in passages if topic & {*terms(p.heading)}] or passages
    pieces = [
        (depth, number, piece)
        for number, passage in enumerate(passages)
        for depth, piece in enumerate(pieces_of([passage]))
    ]
    starts = {next(run)[0] for _, run in groupby(enumerate(passages), lambda p: p[1].heading)}
    kept, room = [], _OVERVIEW_ROOM
    for depth, number, piece in sorted(pieces, key=lambda p: (p[0], p[1] not in starts, p[1])):
        if len(piece.text) <= room:
            kept.append((number, depth, piece))
            room -= len(piece.text)
    is_whole = len(kept) == len(pieces) and len(names) <= 20
    return [piece for *_, piece in sorted(kept, key=lambda p: p[:2])], is_whole


def pieces_of(passages: Sequence[Passage]) -> Iterator[Passage]:
    """Yield each sentence, and each row of a table, with its own place."""
    for passage in passages:
        if passage.is_row:
            yield passage
        else:
            yield from (passage.part(*sentence) for sentence in sentences(passage.text))


def best_sentences(query: str, passages: Sequence[Passage]) -> list[Passage]:
    """The sentences and rows of ranked passages, those with most of the query's words first."""
    held = {piece: set(terms(piece.text)) for piece in pieces_of(passages)}
    spread = Counter(term for found in held.values() for term in found)
    weights = {term: math.log(2 + len(held) / (spread[term] + 1)) for term in terms(query)}
    first = set(pieces_of(passages[:1]))
    return sorted(held, key=lambda piece: -share(weights, held[piece]) - 0.15 * (piece in first))


def _prose(retriever: Retriever, question: str, hits: Sequence[Hit]) -> list[Passage]:
    chosen: dict[int, Passage] = {}
    for rank, hit in enumerate(hits):
        room = _ROOM - sum(len(passage.text) for passage in chosen.values())
        listed = {hit.key: hit.passage} | _beside(retriever, hit)
        if not rank or (rank < 2 and sum(len(p.text) for p in listed.values()) <= room):
            chosen |= listed
        elif len(hit.passage.text) <= min(room, 2 * _SHORT):
            chosen[hit.key] = hit.passage
        elif len((piece := best_sentences(question, [hit.passage])[0]).text) <= max(room, _SHORT):
            chosen.setdefault(hit.key, piece)
    return [chosen[key] for key in sorted(chosen)]


def _beside(retriever: Retriever, hit: Hit) -> dict[int, Passage]:
    """The short passages next to one in its section, which may be the rest of a list."""
    around = retriever._index.passages(list(range(hit.key - _LIST_ITEMS, hit.key + _LIST_ITEMS)))

    def is_item(key: int) -> bool:
        other, own = around.get(key), hit.passage
        if other is None or other.cells or len(other.text) > _SHORT:
            return False
        return (other.name, other.heading) == (own.name, own.heading)

    after = takewhile(is_item, range(hit.key + 1, hit.key + _LIST_ITEMS))
    before = takewhile(is_item, range(hit.key - 1, hit.key - _LIST_ITEMS, -1))
    found, room = {}, _ROOM
    for key in sorted([*after, *before], key=lambda key: abs(key - hit.key)):
        if (room := room - len(around[key].text)) >= 0:
            found[key] = around[key]
    return found


def _tables(
    retriever: Retriever, question: str, rows: Sequence[Hit]
) -> list[tuple[float, str, list[Hit]]]:
    """Rank the tables by how well their names, columns and nearest rows fit a question."""
    weights, ranked = retriever._weights(question), []
    for name, (_, table) in named_tables(retriever).items():
        own = [hit for hit in rows if _is_row_of(hit.passage, table)]
        words = [Path(name).stem, table.where.heading, table.where.group, *table.columns]
        about = ", ".join(filter(None, words)).replace("_", " ")
        held = set(terms(" ".join([about, *(hit.passage.text for hit in own)])))
        nearest = max((hit.cosine or 0 for hit in own), default=0)
        ranked.append((share(weights, held), nearest, name, about, own))
    ranked = sorted(ranked, key=lambda item: -item[0] - item[1])[:_COMPARED]
    cosines = retriever._vectors.cosines(question, [about for *_, about, _ in ranked])
    fits = [
        (words + max(nearest, cosine), name, own)
        for (words, nearest, name, _, own), cosine in zip(ranked, cosines, strict=True)
    ]
    return sorted(fits, key=lambda item: -item[0])


def _is_row_of(row: Passage, table: Table) -> bool:
    if (row.name, row.heading) != (table.where.name, table.where.heading):
        return False
    named = {cell.column for cell in row.cells if cell.column}
    return row.number >= table.where.number and named <= set(table.columns)


def _named_rows(rows: Sequence[Hit], asked: set[str]) -> list[Passage]:
    """The rows that a question picks out by a label which is theirs alone."""
    labels = Counter((hit.passage.row, hit.passage.group) for hit in rows)
    shares = {}
    for hit in rows:
        label = set(terms(hit.passage.row))
        words = {term for term in label if not term[0].isdigit()} - {"total"}
        is_named = label and (label <= asked or words & asked)
        if is_named and labels[hit.passage.row, hit.passage.group] == 1:
            shares[hit] = len(label & asked) / len(label)
    named = sorted(shares, key=lambda hit: -shares[hit])
    if len(named) > _ROWS:  # Keep only those that fit better than any that must go.
        named = [hit for hit in named if shares[hit] > shares[named[_ROWS]]]
    return [hit.passage for hit in sorted(named, key=lambda hit: hit.key)]
