"""Score retrieval, and the docs agent's answers, on SQuAD questions over a folder of articles."""

import re
import string
from collections import Counter
from functools import cache

from benchmarks.cases import run_eval
from loopcap.agents import Retriever


def plain(text: object) -> str:
    """SQuAD's normal form."""
    letters = str(text).lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", letters).split())


def f1(given: str, gold: str) -> float:
    shared = sum((Counter(given.split()) & Counter(gold.split())).values())
    return 2 * shared / (len(given.split()) + len(gold.split()))


@cache
def retriever(documents):
    opened = Retriever(documents)
    opened.embed()
    return opened


def value_of(outcome):
    return plain((outcome.output or {}).get("value"))


def matches_exactly(outcome, gold):
    assert value_of(outcome) == plain(gold), f"{value_of(outcome)!r} is not {gold!r}"


def scores(outcome, gold, evidence, documents):
    value, wanted = value_of(outcome), plain(gold)
    found = {
        "F1": f1(value, wanted),
        "value contains the gold answer": f" {wanted} " in f" {value} ",
        "answer contains it": wanted in plain(outcome.answer),
    }
    for name, semantic in (("keywords", False), ("with embeddings", True)):
        for k in (1, 3):
            passages = retriever(documents).search(outcome.input, k, semantic=semantic)
            found[f"recall@{k}, {name}"] = any(
                p.text in evidence and gold in p.text for p in passages
            )
    return found


def case(row, folder):
    documents, gold = str(folder / "docs"), {"gold": row["answers"][0]}
    return {
        "name": row["id"],
        "tags": row["type"],
        "message": row["question"],
        "options": {"paths": documents},
        "decline_when": {"output": {"value": None}},
        "checks": [
            {"use": f"{__file__}:matches_exactly", **gold},
            {
                "use": f"{__file__}:scores",
                **gold,
                "evidence": row["evidence"],
                "documents": documents,
            },
        ],
    }


def indexed_case(row, folder):
    retriever(str(folder / "docs"))  # The agent finds the finished index in the cache.
    return case(row, folder)


if __name__ == "__main__":
    run_eval("docs", "lookup", "questions.jsonl", indexed_case)
