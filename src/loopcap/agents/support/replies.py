"""The few things that code recognises in a customer's message without a model."""

import re

_YES = (
    r"y|yes+|yep|yeah?|yup|sure|confirm(ed)?|i confirm|correct|absolutely|definitely|go ahead|"
    r"do it|please do|proceed|agreed?|i agree|of course|sounds good|"
    r"that('?s| is) (right|correct)|sí|sì|si|oui|ja|sim|👍[🏻-🏿]?"
)
# Please and thanks, in each language in which code writes an offer.
_POLITE = (
    r"please|pls|thanks|por favor|gracias|s'il (vous|te) pla[iî]t|merci|bitte|danke|per favore|"
    r"grazie|obrigad[oa]"
)
# These may stand beside a yes. Alone, "thanks" or "that's fine" can as well be a polite no.
_COURTESY = (
    rf"{_POLITE}|thank you( (so|very) much)?|"
    r"(that('?s| is| would be|'d be) )?(great|perfect|fine|good)"
)
_OK = r"ok(ay)?"
_NO = (
    r"n|no+|nope|nah|don'?t|do not|stop|never ?mind|not now|not yet|keep (it|them)|leave it|"
    r"forget it|i changed my mind|i'?ll keep (it|them)|non|nein|não|👎"
)
_BESIDE_NO = rf"{_POLITE}|thank you|oh|well|actually|wait|sorry|just"
# No verb names more or less than was offered, and "cancel that" could mean the question.
_VERBS = {
    "return": r"return( it| them)?|start the return",
    "cancellation": r"cancel( it| them| (the|my|this|that) order)?",
}
# Words, with one comma, one full stop or exclamation marks between them. Nothing trails off.
_WORD = r"[\w'👍🏻-🏿]+"
_PLAINLY_WRITTEN = re.compile(rf"{_WORD}((\s+|(,|\.|!+)\s*){_WORD})*(\.| ?!+)?")
_LONGEST_REPLY = 80

_PERSON = (
    r"(a |an |the |your |some )?(real |live |actual |human |customer |support )*"
    r"(human( being)?|person|agent|representative|operator|manager|supervisor|someone|somebody)"
)
_WANTS_PERSON = re.compile(
    rf"^{_PERSON}( please)?$|\b((talk|speak|chat)(ing)? (to|with)|get me|"
    rf"(connect|transfer|pass|put) me( through)? (to|with)) {_PERSON}\b|"
    r"\b(want|need) an? (real |live )?(human|person)\b"
)
_REFUSES = re.compile(r"\b(don'?t|do not|no need to|rather not|without|am i|are you)\b")


def consent(text: str, kind: str) -> bool | None:
    """Return True for a plain yes, False for a plain no, and None for anything else.

    A yes must account for every word and every mark, so "ok wait" and "yes..." are neither.
    """
    if len(text) > _LONGEST_REPLY or "?" in text:
        return None
    words, verb = _words(text), _VERBS[kind]
    if _PLAINLY_WRITTEN.fullmatch(text.strip().replace("\u2019", "'")) and _is_yes(words, verb):
        return True
    if _made_of(words, rf"(don'?t|do not) ({verb}|do it)|{_NO}", _BESIDE_NO):
        return False
    return None


def _is_yes(words: str, verb: str) -> bool:
    if _made_of(words, _YES, f"{_OK}|{_COURTESY}|(?<= )and ({verb})|{verb}"):
        return True
    # "Ok" agrees, but "ok thanks" may only take note of the offer.
    return _made_of(words, _OK, f"please|{verb}")


def wants_person(text: str) -> bool:
    """The plainest ways to ask, which must work with any model or none."""
    words = _words(text[:1000])
    return bool(_WANTS_PERSON.search(words)) and not _REFUSES.search(words)


def _words(text: str) -> str:
    return " ".join(re.sub(r"[.,!?;:\"-]", " ", text.casefold().replace("\u2019", "'")).split())


def _made_of(words: str, needed: str, allowed: str) -> bool:
    """Tell whether the words are a run of these phrases, with at least one that is needed."""
    phrase = f"(({needed}|{allowed}) )"
    return bool(re.fullmatch(f"{phrase}*({needed}) {phrase}*", f"{words} "))
