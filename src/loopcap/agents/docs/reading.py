"""What a small model is asked, once the passages are found. A grammar bounds each reply."""

import json
import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap.agents.docs.excerpts import best_sentences
from loopcap.agents.docs.figures import cell_figure, figures
from loopcap.agents.docs.passages import Passage
from loopcap.models.caller import Prompt

NOT_STATED = "(not stated)"
_CHARACTERS = 520  # Reading is the slow part.
_PIECES = 3
_TOKEN = re.compile(r"[$€£]?\w+(?:[-.,:/'\u2019]\w+)*%?")

_QUOTE = "Answer the question with a few words copied from the text."
_QUOTES = [
    (
        "The bridge was designed by Maria Okafor and opened in 1962, six years after work began.",
        "Who designed the bridge?",
        "Maria Okafor",
    ),
    (
        "Bees make wax in glands on the abdomen. A hive of 50,000 workers needs about 30 kg of "
        "honey to last the winter.",
        "How many workers live in a hive?",
        "50,000",
    ),
    (
        "After the flood of 1910 the library moved to Mill Street, where its rare maps are kept in "
        "a sealed vault.",
        "What protects the library's maps?",
        "a sealed vault",
    ),
]
_CALCULATE = "Write the arithmetic that answers the question. Use only numbers from the text."
_CALCULATIONS = [
    ("A crate holds 12 jars. A jar costs $4.", "What do 3 crates cost?", "3 * 12 * 4"),
    ("Pears | Before: 80; After: 60", "What is the percentage change?", "(60 - 80) / 80 * 100"),
    ("Oak | Trees: 7\nAsh | Trees: 9", "What do the two add up to?", "7 + 9"),
    ("Won | Games: 6\nPlayed | Games: 8", "What percentage were won?", "6 / 8 * 100"),
    ("Lyon | Depth: 15; Width: 40", "By how much does width exceed depth?", "40 - 15"),
]


def excerpt(question: str, passages: Sequence[Passage]) -> list[Passage]:
    """The best sentences that fit, in the order of the documents."""
    best, *others = best_sentences(question, passages)[:_PIECES]
    chosen = [best]
    for piece in others:
        if sum(len(p.text) for p in chosen) + len(piece.text) <= _CHARACTERS:
            chosen.append(piece)
    whole = "\n".join(passage.text for passage in passages)
    return sorted(chosen, key=lambda piece: whole.find(piece.text))


def quoting(question: str, pieces: Sequence[Passage]) -> Prompt:
    """Ask for a run of words from the pieces. The model can write nothing else."""
    rules, starts = [], []
    for number, piece in enumerate(pieces):
        text = _flat(piece)
        tokens = list(_TOKEN.finditer(text))
        for i, (token, following) in enumerate(zip(tokens, [*tokens[1:], None], strict=True)):
            gap = text[token.end() : following.start()] if following else ""
            closing = ' ")"?' if text[token.end() :].startswith(")") else ""
            more = f" ({_literal(gap)} w{number}x{i + 1}{' |' + closing[:-1] if closing else ''})?"
            rules.append(f"w{number}x{i} ::= {_literal(token[0])}{more if following else closing}")
            starts.append(f"w{number}x{i}")
    root = f"root ::= {' | '.join([*starts, _literal(NOT_STATED)])}"
    return _prompt(_QUOTE, _QUOTES, question, pieces, "\n".join([root, *rules]))


def calculating(question: str, pieces: Sequence[Passage]) -> Prompt:
    """Ask for arithmetic on the numbers of the pieces and of the question."""
    stated = [figure for figure in figures(question) if figure.kind != "year"]
    for piece in pieces:
        cells = re.findall(r": ([^;]+)", piece.text) if " | " in piece.text else []
        stated += filter(None, map(cell_figure, cells)) if cells else figures(piece.text)
    numbers = dict.fromkeys(f"{figure.number:f}" for figure in stated)
    grammar = f"""root ::= term (sign term){{1,5}}
term ::= number | "(" number (sign number){{1,4}} ")"
sign ::= " + " | " - " | " * " | " / "
number ::= {" | ".join(map(_literal, [*numbers, "2", "3", "100"]))}"""
    return _prompt(_CALCULATE, _CALCULATIONS, question, pieces, grammar)


def _prompt(
    task: str,
    worked: Sequence[tuple[str, str, str]],
    question: str,
    pieces: Sequence[Passage],
    grammar: str,
) -> Prompt:
    messages: list[BaseMessage] = []
    for text, asked, answer in worked:
        messages += [HumanMessage(f"Text: {text}\nQuestion: {asked}"), AIMessage(answer)]
    shown = "\n".join(map(_flat, pieces))
    messages.append(HumanMessage(f"Text: {shown}\nQuestion: {question}"))
    return Prompt(task, messages, options={"grammar": grammar, "max_tokens": 48})


def _flat(piece: Passage) -> str:
    return " ".join(piece.text.split())[:1200]


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
