"""The English in which questions name periods and ask for calculations."""

import re

from loopcap.agents.docs.figures import MONTH, SPELLED, YEAR
from loopcap.agents.docs.words import terms

MAX_OPERANDS = 12
_YEAR = r"(?:FY ?)?(?<![\d$,.])(?:19|20)\d\d(?:/(?:20)?\d\d)?(?!\d|[,.]\d)|FY ?\d\d\b"
_PERIOD = re.compile(
    rf"(?:(?:[QH][1-4]|(?:\d\d? )?{MONTH}(?: \d\d?(?!\d))?),? ?(?:of |in )?)?(?:{_YEAR})"
    rf"|\b[QH][1-4]\b|\b(?!May\b){MONTH}(?: \d\d?\b)?"
)
PERCENT = r"(?:percent(?:age)?|%)"
MOVE = (
    r"(?:chang|increas|decreas|declin)(?:e[sd]?|ing)|differ(?:ence)?|grow(?:th|n)?|grew|rise|rose"
    r"|fall|fell|drop(?:ped)?"
)
OPERATIONS = re.compile(
    rf"(?i)(?P<move>\b(?:{MOVE})\b(?: ?/ ?\(?decrease\)?| \(decrease\)| or decrease)?)"
    r"|(?P<average>(?<!weighted[- ])\b(?:average|(?<=the )mean)\b)"
    r"|(?P<sum>\b(?:sum|combined|add up|altogether|together|in total)\b)"
)
RELATIVE = re.compile(
    rf"(?i){PERCENT}(?: \w+)? (?:{MOVE})\b|(?:as an?|in|what|how many) {PERCENT}|\(%\)"
    r"|growth rate|rate of (?:growth|change)"
)

# Each pattern names two things, `a` and `b`. What stands in `both` is said of each.
_A, _B, _BOTH = "(?P<a>.+?)", "(?P<b>.+)", "(?P<both>.*?)"
_SHARE = rf"{PERCENT}|proportion|share|fraction|portion"
_IS = "(?:is|was|are|were|does|did|do)"
_MAKES_UP = "(?:make up|represent|account for|constitute)"
_MORE = r"more|less|fewer|\w+er"
QUOTIENTS = [
    rf"{_A} (?:expressed )?as an? (?P<how>{_SHARE}|ratio) (?:of|to|over) {_B}",
    rf"(?P<how>{_SHARE}) {_IS} {_A} {_MAKES_UP}(?: out)?(?: of| in)? {_B}",
    rf"(?P<how>{_SHARE}) of (?P<b>.+?) (?:{_IS}|c[ao]mes? from|went to|consists? of) "
    rf"(?:made up of |from |attributable to )?{_A}(?: {_MAKES_UP}|$)",
    rf"(?P<how>{_SHARE}|ratio) (?:\w+ )?of {_A} (?:to|over|out of|against|among) {_B}",
    rf"(?P<how>{_SHARE}) (?:\w+ )?of {_A} (?:in|of) (?P<b>(?:the )?total.*)",
    rf"(?P<how>ratio) (?:between|of) {_A} and {_B}",
    rf"how many (?P<how>times) (?:{_MORE}|as \w+){_BOTH} {_IS} {_A} (?:have )?(?:than|as) {_B}",
    rf"{_A} (?P<how>divided) by {_B}",
]
DIFFERENCES = [
    rf"how (?:much|many) (?P<how>{_MORE}){_BOTH} {_IS} {_A} (?:have )?(?:than|compared \w+) {_B}",
    rf"how (?:much|many){_BOTH} {_IS} {_A} (?P<how>exceed) {_B}",
    rf"{_A} (?P<how>minus) {_B}",
]
INTERVALS = [
    rf"(?:years|how long|how much time)\b.*? (?:between|separated?|from) {_A} "
    rf"(?:and|to|from|until) {_B}",
    rf"(?:how many years|how long) (?:after|before) {_A} {_IS} (?!\w+ed {_IS} ){_B}",
    rf"how many years (?:older|younger|newer|earlier|later) {_IS} {_A} than {_B}",
    rf"how many years apart {_IS} {_A} and {_B}",
]
COUNTED = re.compile(r"(?<![\w$.,-])(?P<number>\d{1,3}(?:\.\d+)?) (?P<unit>[a-z]+s)\b")
PRICED = re.compile(r"(?i)\b(?:costs?|at most|at least|maximum|total|come to)\b")
BETWEEN = [rf"{_BOTH}\bbetween {_A} and {_B}"]
EXTREME = re.compile(
    r"(?i)\b(?:which|what) (?:fiscal )?year\b.*"
    r"\b(?P<how>(?:high|larg|great|bigg|low|small)e(?:r|st)|most|least)\b"
)
LAST_YEARS = re.compile(
    r"(?i)\b(?:the|all|these|both) (?:last |past )?"
    rf"(?:(\d\d?|{'|'.join(list(SPELLED)[2:13])})[- ])?(?:fiscal )?(?:years|year period)\b"
)
_FRAME = re.compile(
    r"(?i)\b(?:what|(?:by )?how (?:much|many)|calculate|compute|work out|find|compared (?:to|with)"
    r"|versus|vs|year[- ]o(?:n|ver)[- ]year|respectively|across|expressed|over|through|up to"
    r"|fiscal|proportion of)\b|[?!]"
)


def periods_in(text: str) -> list[str]:
    """The periods named. In "Q3 and Q4 2020" the year holds for both."""
    found = [period.strip() for period in _PERIOD.findall(text)]
    years = re.findall(_YEAR, text)
    dated = [p if re.search(_YEAR, p) or not years else f"{p} {years[-1]}" for p in found]
    return list(dict.fromkeys(re.sub(r"FY (?=\d\d\b)", "FY", period) for period in dated))


def periods_through(text: str) -> list[str]:
    """The periods named, with the years that a range passes over."""
    periods = periods_in(text)
    years = [int(year) for period in periods for year in terms(period) if YEAR.fullmatch(year)]
    ranged = re.search(r"\d ?(?:-|\u2013|to|through) ?\D{0,20}\d|\bbetween\b", text)
    if ranged and len(periods) == len(years) == 2 and 1 < abs(years[0] - years[1]) < MAX_OPERANDS:
        return [str(year) for year in range(min(years), max(years) + 1)]
    return periods


def latest_first(periods: list[str]) -> list[str]:
    def moment(period: str) -> tuple[list[str], int, list[str]]:
        month = re.search(MONTH, period)
        index = "JanFebMarAprMayJunJulAugSepOctNovDec".find(month[0][:3]) if month else 0
        return [t for t in terms(period) if YEAR.fullmatch(t)], index, re.findall(r"[QH]\d", period)

    return sorted(periods, key=moment, reverse=True)


def subject_of(text: str) -> str:
    """What is left without the periods, the question's frame and the small words at its ends."""
    words = _FRAME.sub(" ", _PERIOD.sub(" ", text)).split()
    kept = [i for i, word in enumerate(words) if terms(word)]
    return " ".join(words[kept[0] : kept[-1] + 1]) if kept else ""
