"""Score the docs agent on TAT-QA questions, each over one excerpt of an annual report."""

import re
import string
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.cases import arguments
from loopcap.agents import Retriever, docs_agent


def plain(span: object) -> str | float:
    words = re.sub(r"\b(?:a|an|the)\b|[$%]|(?<=\d),(?=\d)", "", str(span).lower()).split()
    text = " ".join(words)
    try:
        return float(text)
    except ValueError:
        return text.strip(string.punctuation + " ")


def is_right(case: dict[str, Any], value: object) -> bool:
    if case["type"] == "span":
        return plain(value) == plain(case["answer"])
    return isinstance(value, int | float) and abs(value - case["answer"]) <= 0.01 + 1e-9


def main() -> None:
    data, model, cases = arguments(__doc__, "doc-math", "questions.jsonl")
    asked: Counter[str] = Counter()
    right: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            retriever = Retriever().add(case["doc"], (data / case["doc"]).read_text("utf-8"))
            agent = docs_agent(retriever, model=model, db=Path(folder) / "runs.db")
            outcome = agent.run(case["question"])
            value = (outcome.output or {}).get("value")
            by = "the model was asked" if outcome.usage.cycles else "code alone answered"
            asked.update(rows := ["all", case["type"], by])
            if is_right(case, value):
                right.update(rows)
            else:
                print(f"{case['question']} -> {value!r}, not {case['answer']!r}", file=sys.stderr)
    print("| Questions | Right |\n|---|---|")
    for row in sorted(asked):
        print(f"| {row} | {right[row]} of {asked[row]} |")


if __name__ == "__main__":
    main()
