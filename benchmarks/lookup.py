"""Score retrieval, and the docs agent's answers, on SQuAD questions over a folder of articles."""

import re
import string
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.cases import arguments
from loopcap.agents import Retriever, docs_agent


def plain(text: object) -> str:
    """SQuAD's normal form."""
    letters = str(text).lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", letters).split())


def f1(given: str, gold: str) -> float:
    shared = sum((Counter(given.split()) & Counter(gold.split())).values())
    return 2 * shared / (len(given.split()) + len(gold.split()))


def recall(retriever: Retriever, cases: list[dict[str, Any]], k: int, semantic: bool) -> float:
    return sum(
        any(
            passage.text in case["evidence"] and case["answers"][0] in passage.text
            for passage in retriever.search(case["question"], k, semantic=semantic)
        )
        for case in cases
    ) / len(cases)


def main() -> None:
    data, model, cases = arguments(__doc__, "lookup", "questions.jsonl")
    retriever = Retriever(data / "docs")
    retriever.embed()
    print(f"| {len(cases)} questions | |\n|---|---|")
    for name, semantic in (("keywords", False), ("keywords and embeddings", True)):
        first, three = (recall(retriever, cases, k, semantic) for k in (1, 3))
        print(f"| recall@1 / recall@3, {name} | {first:.0%} / {three:.0%} |", flush=True)
    scores: dict[str, float] = Counter()
    began, cpu = time.monotonic(), time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        agent = docs_agent(retriever, model=model, db=Path(folder) / "runs.db")
        for case in cases:
            outcome = agent.run(case["question"])
            value, gold = plain((outcome.output or {}).get("value")), plain(case["answers"][0])
            scores["`output.value` contains the gold answer"] += f" {gold} " in f" {value} "
            scores["the answer, with its quoted source, contains it"] += gold in plain(
                outcome.answer
            )
            scores["exact match of `output.value`"] += value == gold
            scores["F1 of `output.value`"] += f1(value, gold)
            if value != gold:
                print(f"{case['question']} -> {value!r}, not {gold!r}", file=sys.stderr)
    for name, total in scores.items():
        print(f"| {name} | {total / len(cases):.0%} |")
    seconds = (time.monotonic() - began) / len(cases), (time.process_time() - cpu) / len(cases)
    print("| seconds for a question, wall / CPU | {:.1f} / {:.1f} |".format(*seconds))


if __name__ == "__main__":
    main()
