"""Words, as the index and everything that reads its results compare them."""

import functools
import re
import unicodedata
from collections.abc import Iterator

from loopcap.text import storable

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
WORD = re.compile(
    rf"[{_CJK}]+|per cent\b|[^\W\d_{_CJK}]+(?:[-\u2010\u2011]?\d+(?:\.\d+)?[a-z]?\b|['\u2019]s\b)?"
    r"|\d+(?:,\d{3})*(?:\.\d+)?|%"
)
_COMMON = """a about according after all also am an and any are as at be been before being between
both but by can could did do does doing during each for from had has have he her his how i if in
into is it its many me much my of on or our per please s she should so tell than that the their them
then there these they this those to us was we were what when where which while who whom whose why
will with would you your"""
STOPWORDS = frozenset(_COMMON.split())
_IRREGULAR = """sold:sell bought:buy paid:pay spent:spend built:build made:make won:win lost:lose
born:birth died:die death:die began:begin begun:begin wrote:write written:write held:hold
grew:grow grown:grow rose:rise fell:fall took:take taken:take gave:give given:give ran:run
came:come went:go led:lead feet:foot children:child men:man women:woman %:percent
percentage:percent pct:percent avg:average beginning:begin"""
_BASE = dict(pair.split(":") for pair in _IRREGULAR.split())
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|vs|Co|Jr)\.)(?<!\b(?:Mrs|Inc|Vol|Fig|Ltd)\.)"
    r"[\"'\u201d)]?\s+(?=[\"'\u201c(]?[A-Z\d\u00c0-\u00de\u0410-\u042f])"
    r"|(?<=[\d)%])\n(?=[A-Z])|\n(?=[-*\u2022] |[A-Z][\w -]{0,40}: )|(?<=\u3002)"
)
_PLAINER = dict.fromkeys(map(ord, "\ufeff\u200b\u00ad\x1a")) | {
    wide: chr(wide - 0xFEE0) for wide in (0xFF05, 0xFF0D, 0xFF0E, *range(0xFF10, 0xFF1A))
}


def clean(text: str) -> str:
    """One spelling for line ends, accents and digits, and no invisible characters."""
    text = storable(text).replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_PLAINER))


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    return [term for word in WORD.findall(clean(text)) for term in word_terms(word)]


@functools.lru_cache(maxsize=100_000)
def word_terms(word: str) -> tuple[str, ...]:
    if word == "US":
        return ("us",)
    if re.match(f"[{_CJK}]", word):  # These scripts have no spaces, so index pairs of characters.
        return tuple(word[i : i + 2] for i in range(max(1, len(word) - 1)))
    letters = unicodedata.normalize("NFKD", re.sub(r"['\u2019]s$", "", word).casefold())
    plain = "".join(c for c in letters if not unicodedata.combining(c) and c not in ", ")
    if plain in STOPWORDS or not plain:
        return ()
    if fiscal := re.fullmatch(r"fy-?(?:20)?(\d\d)", plain):
        return (f"20{fiscal[1]}",)
    if name := re.fullmatch(r"([^\W\d]+)\W?(\d.*)", plain):
        # GPT-3 is a kind of GPT, but is not GPT-4.
        return (_stem(name[1]), name[1] + name[2]) if len(name[1]) > 1 else (name[1] + name[2],)
    return (_stem(_BASE.get(plain, plain)),)


def _stem(word: str) -> str:
    import snowballstemmer

    # A stemmer holds state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word[:60]))


def sentences(text: str) -> Iterator[tuple[int, str]]:
    """Yield each sentence with its offset."""
    start = 0
    for end in [*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]:
        if sentence := text[start:end].rstrip():
            yield start, sentence
        start = end
