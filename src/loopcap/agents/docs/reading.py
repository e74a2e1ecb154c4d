"""What a small model is asked, once the passages are found. A grammar bounds each reply."""

import re
from collections.abc import Callable, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from loopcap.agents.docs.answers import NO_ANSWER
from loopcap.agents.docs.excerpts import scored_sentences
from loopcap.agents.docs.figures import YEAR, cell_figure, figures
from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.routing import can_quote
from loopcap.agents.docs.words import terms
from loopcap.graphs.loop import Loop
from loopcap.hooks import ModelRequest
from loopcap.runtime.run import Run
from loopcap.text import grammar_literal

_NOT_STATED = "(not stated)"
_CHARACTERS = 520  # Reading is the slow part.
_PIECES = 3
_NEARLY = 0.3  # A sentence that scores this much below the best only distracts.
_LONGEST = 4  # Words that an answer may spend before it says something new.
_TOKEN = re.compile(r"(?:(?<!\w)[-\u2212])?[$€£]?\w+(?:[-.,:/'\u2019]\w+)*%?")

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
_COMBINE = "Write the formula that answers the question, with the letters from the text."
_COMBINATIONS = [
    ("A is depth of Orta; B is depth of Como", "How much deeper is Orta than Como?", "A - B"),
    ("A is oaks; B is elms; C is firs", "Count oaks, elms and firs, and sum them.", "A + B + C"),
    ("A is start; B is end", "Get the start and end, and take the first from the second.", "B - A"),
    ("A is jars in a crate; B is price of a jar", "Find both and multiply.", "A * B"),
    ("A is age of Ann; B is age of Bo", "What is the mean of their ages?", "(A + B) / 2"),
]


def excerpt(question: str, passages: Sequence[Passage]) -> list[Passage]:
    """The sentences that may hold the answer, in the order of the documents."""
    scored = scored_sentences(question, passages, semantic=True)[:_PIECES]
    chosen = [scored[0][1]]
    for score, piece in scored[1:]:
        fits = sum(len(p.text) for p in chosen) + len(piece.text) <= _CHARACTERS
        if fits and score >= scored[0][0] - _NEARLY:
            chosen.append(piece)
    whole = "\n".join(passage.text for passage in passages)
    return sorted(chosen, key=lambda piece: whole.find(piece.text))


async def quote(loop: Loop, run: Run, question: str, pieces: Sequence[Passage]) -> str:
    """Have the model copy the answer from the pieces. It can write nothing else."""
    if not (pieces := [piece for piece in pieces if can_quote(question, piece)]):
        return NO_ANSWER
    reply = await loop.ask_model(
        run, _prompt(_QUOTE, _QUOTES, question, _shown(pieces), spans(question, pieces))
    )
    words = reply.text.strip()
    words += ")" * (words.count("(") > words.count(")"))
    return NO_ANSWER if words in ("", _NOT_STATED) else words


def spans(question: str, pieces: Sequence[Passage]) -> str:
    """A grammar for any run of words within a clause that says more than the question does.

    Rule `a` is a run that may stop after this word; rule `b` has yet to say something new.
    """
    asked, is_answer = set(terms(question)), _answer_test(question, pieces)
    rules, starts = [], []
    for number, piece in enumerate(pieces):
        text = _flat(piece)
        tokens = list(_TOKEN.finditer(text))
        reach = _LONGEST  # How far on the next word that can answer is.
        for i in reversed(range(len(tokens))):
            word, name = tokens[i], f"{number}x{i}"
            gap = text[word.end() : tokens[i + 1].start()] if i + 1 < len(tokens) else ";"
            joins = not re.search(r"[;|(]" if " | " in text else r"[;|\[\]\u2014]", gap)
            rules.append(
                f"a{name} ::= {grammar_literal(word[0])}"
                + (f" ({grammar_literal(gap)} a{number}x{i + 1})?" if joins else "")
            )
            if is_answer(word[0], asked):
                rules.append(f"b{name} ::= a{name}")
                reach = 0
            elif (reach := reach + 1 if joins else _LONGEST) < _LONGEST:
                rules.append(f"b{name} ::= {grammar_literal(word[0] + gap)} b{number}x{i + 1}")
            if reach < _LONGEST:
                starts.append(f"b{name}")
    return "\n".join([f"root ::= {' | '.join([*starts, grammar_literal(_NOT_STATED)])}", *rules])


def _answer_test(question: str, pieces: Sequence[Passage]) -> Callable[[str, set[str]], bool]:
    """What an answer must hold: a year for "when", a figure for "how many", else a new word."""

    def is_new(word: str, asked: set[str]) -> bool:
        return bool(set(terms(word)) - asked)

    def is_year(word: str, asked: set[str]) -> bool:
        return bool(YEAR.search(word)) and is_new(word, asked)

    def is_amount(word: str, asked: set[str]) -> bool:
        return any(figure.kind != "year" for figure in figures(word)) and is_new(word, asked)

    wanted = is_new
    if re.search(r"(?i)\b(?:what|which) year\b|\bwhen (?:did|was|were)\b", question):
        wanted = is_year
    elif re.search(r"(?i)\bhow many\b|\bwhat percent", question):
        wanted = is_amount
    words = [word for piece in pieces for word in _TOKEN.findall(piece.text)]
    return wanted if any(wanted(word, set(terms(question))) for word in words) else is_new


def calculating(question: str, pieces: Sequence[Passage]) -> ModelRequest:
    """Ask for arithmetic on the numbers of the pieces and of the question."""
    stated = [figure for figure in figures(question) if figure.kind != "year"]
    for piece in pieces:
        cells = re.findall(r": ([^;]+)", piece.text) if " | " in piece.text else []
        stated += filter(None, map(cell_figure, cells)) if cells else figures(piece.text)
    numbers = dict.fromkeys(f"{figure.number:f}" for figure in stated)
    return _prompt(_CALCULATE, _CALCULATIONS, question, _shown(pieces), _arithmetic([*numbers]))


def combining(task: str, named: dict[str, str]) -> ModelRequest:
    """Ask for arithmetic on the named results of steps that have yet to run."""
    shown = "; ".join(f"{letter} is {what}" for letter, what in named.items())
    numbers = [f"{figure.number:f}" for figure in figures(task) if figure.kind != "year"]
    return _prompt(_COMBINE, _COMBINATIONS, task, shown, _arithmetic([*named, *numbers]))


def _arithmetic(numbers: list[str]) -> str:
    return f"""root ::= term (sign term){{1,5}}
term ::= number | "(" number (sign number){{1,4}} ")"
sign ::= " + " | " - " | " * " | " / "
number ::= {" | ".join(map(grammar_literal, [*numbers, "2", "3", "100"]))}"""


def _prompt(
    task: str,
    worked: Sequence[tuple[str, str, str]],
    question: str,
    shown: str,
    grammar: str,
) -> ModelRequest:
    messages: list[BaseMessage] = []
    for text, asked, answer in worked:
        messages += [HumanMessage(f"Text: {text}\nQuestion: {asked}"), AIMessage(answer)]
    messages.append(HumanMessage(f"Text: {shown}\nQuestion: {question}"))
    return ModelRequest(task, messages, options={"grammar": grammar, "max_tokens": 48})


def _shown(pieces: Sequence[Passage]) -> str:
    return "\n".join(map(_flat, pieces))


def _flat(piece: Passage) -> str:
    return " ".join(piece.text.split())[:1200]
