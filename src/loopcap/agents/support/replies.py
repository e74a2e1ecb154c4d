"""The few things that code recognises in a customer's message without a model."""

import re

_YES = (
    r"y|ye[sp]+|yeah?|yup|ya|sure|ok(ay)?|confirm(ed)?|i confirm|correct|absolutely|definitely|"
    r"go ahead|go on|do it|please do|proceed|agreed?|i agree|of course|sounds good|"
    r"that'?s (right|correct|fine)|that is (right|correct|fine)|sí|si|oui|ja|sim|👍"
)
_NO = (
    r"n|no+|nope|nah|don'?t|do not|stop|never ?mind|not now|not yet|keep (it|them)|leave it|"
    r"forget it|i changed my mind|i'?ll keep (it|them)|non|nein|não|👎"
)
_POLITE = r"please|pls|thanks|thank you|great|perfect|oh|well|actually|wait|sorry|and|just"
_OBJECT = r"( (it|them|that|this|(the|my) (order|items?)))?"
_VERBS = {"return": rf"(return|start the return){_OBJECT}", "cancellation": rf"cancel{_OBJECT}"}
_GREETING = r"hi|hello|hey|good (morning|afternoon|evening)"
_THANKS = r"thanks?( you)?( a lot| so much| very much)?|thx|ok(ay)?|great|perfect|cheers|(good)?bye"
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
    """True for a plain yes, False for a plain no. "Yes, but only one" is neither."""
    if len(text) > _LONGEST_REPLY or "?" in text:
        return None
    words, verb = _words(text), _VERBS[kind]
    # Alone, "cancel" could mean the order or the question, so the verb needs a yes beside it.
    if _made_of(words, _YES, f"{_POLITE}|{verb}"):
        return True
    if _made_of(words, rf"(don'?t|do not) ({verb}|do it)|{_NO}", _POLITE):
        return False
    return None


def wants_person(text: str) -> bool:
    """The plainest ways to ask, which must work with any model or none."""
    words = _words(text[:1000])
    return bool(_WANTS_PERSON.search(words)) and not _REFUSES.search(words)


def is_pleasantry(text: str) -> bool:
    words = _words(text[: _LONGEST_REPLY + 1])
    return _made_of(words, f"{_GREETING}|{_THANKS}", r"there|again|no|that'?s all|got it")


def _words(text: str) -> str:
    return " ".join(re.sub(r"[.,!?;:\"-]", " ", text.casefold().replace("\u2019", "'")).split())


def _made_of(words: str, needed: str, allowed: str) -> bool:
    rest, found = re.subn(rf"(?<!\S)({needed})(?!\S)", "", words)
    return found > 0 and not re.sub(rf"(?<!\S)({allowed})(?!\S)", "", rest).strip()
