"""What a query for a number asks: of which things, in which year, and of what kind."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass

from loopcap.agents.docs.figures import MONTH, SCALES, YEAR, figures
from loopcap.agents.docs.words import WORD, clean, terms, word_terms

# Words that say what kind of answer is wanted, or that documents often leave out.
_FILLER = """year date number amount value count figure total company group firm fiscal financial fy
ended ending period end get give find know long old large big first respectively overall"""
_APPEARING = """release introduce introduction publish publication launch debut appear announce
unveil invent invention create found establish open arrive come out follow propose build complete"""
_KINDRED = f"""{" ".join(_APPEARING.split())}
height tall high elevation altitude stands
length long distance stretches
depth deep
width wide
weight weigh mass heavy
speed fast velocity travels
population people inhabitants residents
price cost costs fee charge
revenue sales turnover sell
profit income earnings
expense expenditure spending spend cost
employees employ staff workers headcount
increase rise grow growth gain up
decrease fall decline drop down
begin start opening
end closing finish"""
_WANTS_YEAR = re.compile(
    r"(?i)^\W*(?:(?:in |the |what is the |what was the )?(?:what |which )?(?:year|date)\b(?! end)"
    r"|when\b)|\b(?:what|which) year\b"
    r"|\b(?:release|birth|launch|founding|publication) (?:year|date)"
    r"|(?<! a)(?<!per)(?<!the)(?<!fiscal)(?<!last)(?<!this)(?<!one)(?<!each)(?<!leap) year\W*$"
)
MOVEMENT = re.compile(r"(?i)\b(?:change|increase|decrease|grow|grew|decline|rose|fell|variance)")
_PLURAL = r"\b(?!(?:was|does|has|its|this|is|as)\b)([a-z]+s|people|feet|staff)\b"
_UNITS = [rf"(?i)(?:how many |number of |^){_PLURAL}", rf"\bin {_PLURAL}\W*$", _PLURAL]
_IN_SCALE = re.compile(rf"(?i)\(?\bin ({'|'.join(SCALES)})s\b\)?")


@dataclass(frozen=True)
class Asking:
    weights: dict[str, float]
    names: frozenset[str]  # Proper names and years, which the source must hold.
    words: frozenset[str]  # The other words that matter.
    verbs: frozenset[str]
    years: tuple[str, ...]
    numbers: frozenset[str]
    kind: str  # year, percent, money or ""
    unit: str
    scale: str
    movement: bool
    any_row: bool = False  # It names a table and a column, and means every row.

    def closeness(self, term: str, held: Collection[str]) -> float:
        """1 if the term is held, less if a word like it is, else 0."""
        return 1 if term in held else 0.7 if any(t in held for t in kindred(term)) else 0


def read_query(query: str) -> Asking:
    scale = _IN_SCALE.search(query)
    query = _IN_SCALE.sub("", clean(query[:1000]))
    kind = _kind(query)
    weak = {*terms(_FILLER), *(terms(_APPEARING) if kind == "year" else ())}
    weights: dict[str, float] = {}
    names, verbs = set(), set()
    for index, word in enumerate(WORD.findall(query)):
        proper = (
            word[0].isupper() and (index > 0 or not word.istitle()) and not re.match(MONTH, word)
        )
        named = proper or YEAR.fullmatch(word) or re.match(r"\D+\d", word)
        for term in word_terms(word)[-1:] if named else word_terms(word):
            weights[term] = 0.3 if term in weak else 2 if YEAR.fullmatch(term) else 1
            if named and term not in weak:
                names.add(term)
            elif term not in weak and re.fullmatch(r"\w+ed|born|won|began|fell", word):
                verbs.add(term)
    if kind == "year" and names:  # The "architecture" of "the Transformer architecture".
        weights |= dict.fromkeys(weights.keys() - names - verbs, 0.3)
    unit = next(filter(None, (re.search(pattern, query) for pattern in _UNITS)), None)
    return Asking(
        weights,
        frozenset(names),
        frozenset(t for t in weights if t not in names and t not in weak and not t.isdigit()),
        frozenset(verbs),
        tuple(term for term in terms(query) if YEAR.fullmatch(term)),
        frozenset(figure.value for figure in figures(query)),
        kind,
        "".join(terms(unit[1])) if unit else "",
        scale[1].lower() if scale else "",
        bool(MOVEMENT.search(query)),
    )


def _kind(query: str) -> str:
    if _WANTS_YEAR.search(query):
        return "year"
    if re.search(r"(?i)%|\b(?:percent|percentage|rate|margin)\b", query):
        return "percent"
    return "money" if re.search(r"(?i)\b(?:price|cost|revenue|sales|fee|salary)", query) else ""


@functools.cache
def _groups() -> list[frozenset[str]]:
    return [frozenset(terms(line)) for line in _KINDRED.split("\n")]


@functools.lru_cache(maxsize=1000)
def kindred(term: str) -> frozenset[str]:
    """The terms that documents use in place of this one."""
    return frozenset(other for group in _groups() if term in group for other in group)
