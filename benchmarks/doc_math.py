"""Score the docs agent on TAT-QA questions, each over one excerpt of an annual report."""

import re
import string

from benchmarks.cases import run_eval


def plain(span: object) -> str | float:
    words = re.sub(r"\b(?:a|an|the)\b|[$%]|(?<=\d),(?=\d)", "", str(span).lower()).split()
    text = " ".join(words)
    try:
        return float(text)
    except ValueError:
        return text.strip(string.punctuation + " ")


def is_right(outcome, gold):
    value = (outcome.output or {}).get("value")
    if isinstance(gold, str):
        return plain(value) == plain(gold)
    return isinstance(value, int | float) and abs(value - gold) <= 0.01 + 1e-9


def scores(outcome, gold):
    by = "the model was asked" if outcome.usage.cycles else "code alone answered"
    return {
        "asked the model": outcome.usage.cycles > 0,
        f"right when {by}": is_right(outcome, gold),
    }


def has_value(outcome, gold):
    assert is_right(outcome, gold), f"{(outcome.output or {}).get('value')!r} is not {gold!r}"


def case(row, folder):
    gold = str(row["answer"]) if row["type"] == "span" else row["answer"]
    return {
        "name": row["id"],
        "tags": row["type"],
        "message": row["question"],
        "options": {"paths": str(folder / row["doc"])},
        "decline_when": {"output": {"value": None}},
        "checks": [
            {"use": f"{__file__}:{check}", "gold": gold} for check in ("has_value", "scores")
        ],
    }


if __name__ == "__main__":
    run_eval("docs", "doc-math", "questions.jsonl", case)
