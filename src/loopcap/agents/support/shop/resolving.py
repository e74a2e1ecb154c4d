"""Finding the order and the items that a customer means by "my last order" or "the mugs"."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from loopcap.agents.support.shop import wording
from loopcap.agents.support.shop.orders import Item, Order
from loopcap.errors import ToolError

MAX_CHARACTERS = 1000
WHICH_ORDER = "Which order do you mean?"
WHICH_ITEMS = "Which would you like to return?"
NO_ORDERS = "I can't find any orders on your account."


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TOKEN = re.compile(r"\d+\.\d+|[^\W_]+")
_ID = re.compile(r"[^\W_]+(?:[-_/.][^\W_]+)*")
_NOT_AN_ID = re.compile(
    r"\d+[.,]\d+|\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?([-/.]\d+)?|\d+-?(st|nd|rd|th|[a-z]{1,2}|days?)"
)
_NEWEST = re.compile(r"\b(last(?! (week|month|year|night|\w+day))|latest|newest|recent)\b")
_OLDEST = re.compile(r"\b(first order|oldest|earliest)\b")
_WHOLE = re.compile(r"\b(all|everything|whole|entire|both|order|rest)\b")
_BUT = re.compile(r"\b(?:except|but not|not the|keep|keeping|apart from|other than|all but)\b")
_REFERS_BACK = re.compile(r"\b(it|that|this|them|those|these|they)\b")
_AN_ORDER = "(?:order|one|parcel|package|item|purchase)s?"
_WHICH = rf"\b{_AN_ORDER} (?:that|which)\b"  # This "that" does not refer back.
_STATUS = re.compile(
    rf"\b(\w+)(?= {_AN_ORDER}\b)"
    rf"|{_WHICH}(?:'s| (?:is|was|has|got|been|still|already|just|you|i)\b)* (\w+)"
)
_OBJECT = re.compile(r"\b(?:cancel|return|track|where(?:'s| is| are)) (?:my|the) (\w+(?: \w+)?)")
_GENERAL = re.compile(
    r"ord|pack|parcel|deliver|ship|item|product|purchase|stuff|thing|good|box|last|latest|most|"
    r"new|old|first|earliest|recent|current|previous|open|pending|process|one|whole|entire|rest|"
    r"track|refund|return|money|all$|everything|both|it$|none|null|unknown"
)
_PLACES = {"first": 0, "1st": 0, "top": 0, "second": 1, "2nd": 1, "third": 2, "3rd": 2}
_SELECTING = _set_of(
    "about actually also both but everything except how instead just latest mean meant newest no "
    "number oldest only please recent most that them what yes"
)
_COUNTS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8}
_COUNTED = re.compile(
    rf"(?<![\w.#])(\d{{1,3}}|{'|'.join(_COUNTS)})(?: ?x| of (?:the|my|those))? (?=(\w+ ?\w*))"
)
_PRICE_OR_YEAR_NEXT = re.compile(
    r"([$€£]|\b(in|(jan|feb|mar|apr|may|ju|aug|sep|oct|nov|dec)[a-z]*) (\d+,? )?)$"
)
_FILLER = _set_of(
    "a all an and at back be by can do down for from get go i if in into is it me my no not now of "
    "off on one or out over so the to up us was we with x you your "
    "cancel delivery item last order package parcel return status track tracking"
)


class Unclear(ToolError):
    """The words fit several things. The message lists them and asks which."""


class Wanted(NamedTuple):
    """What was asked for: in the customer's own message, or in a model's arguments."""

    message: str = ""
    order: str = ""
    items: str = ""
    last_answer: str = ""  # what "it" may refer to

    @property
    def words(self) -> str:
        return ", ".join(filter(None, (self.order, self.items))) or self.message


def find_order(
    orders: Sequence[Order],
    wanted: Wanted,
    suits: Callable[[Order], bool] = lambda _: True,
) -> Order:
    """Pick from one customer's orders, newest first. `suits` only ever breaks a tie."""
    text = _plain(wanted.words)
    if not (found := named_orders(orders, text)):
        if stranger := unknown_number(orders, text):
            raise ToolError(f"I can't find order {stranger.upper()} on your account.")
        found = holding(orders, text)
    if not orders:
        raise ToolError(NO_ORDERS)
    if not found and _names_a_thing(text, wanted.order or wanted.items):
        raise Unclear(f"I can't find that in your orders. {WHICH_ORDER}\n{wording.listing(orders)}")
    refers_back = found or _REFERS_BACK.search(re.sub(_WHICH, "", text))
    discussed = named_orders(orders, wanted.last_answer) if refers_back else []
    found = found or list(orders)
    if _NEWEST.search(text):
        return found[0]
    if _OLDEST.search(text):
        return found[-1]
    described = {before or after for before, after in _STATUS.findall(text)}
    found = [order for order in found if order.status in described] or found
    found = [order for order in found if [order] == discussed] or found
    found = [order for order in found if suits(order)] or found
    if len(found) > 1:
        raise Unclear(f"{WHICH_ORDER}\n{wording.listing(found)}")
    return found[0]


def find_items(order: Order, asked: Wanted) -> list[Item]:
    """The units to return. With none named, that is the only item or the whole order."""
    text = _plain(asked.items or asked.words)
    wanted, *unwanted = _BUT.split(text, maxsplit=1)
    named = named_items(order, wanted)
    spared = [item for item in named_items(order, "".join(unwanted)) if item not in named]
    kept = [item for item in order.items if item.kept]
    if not named:
        is_whole = spared or _WHOLE.search(text) or named_orders([order], text)
        if _names_a_thing(wanted, asked.items) or (len(kept) > 1 and not is_whole):
            raise _which_items(order, kept)
        if rest := [_units(item, item.kept) for item in kept if item not in spared]:
            return rest
        raise _which_items(order, kept)
    if not (left := [item for item in named if item.kept]):
        raise ToolError(f"{named[0].name} from order {order.id} already has a return.")
    if _rivals(left, wanted) and not re.search(r"\b(all|both)\b", text):
        raise _which_items(order, left)
    return [_units(item, _count(order, item, wanted)) for item in left]


def selection(orders: Sequence[Order], message: str, last_answer: str) -> str | None:
    """Words for a tool, if the message does nothing but point at an order or an item."""
    text = _plain(message)
    said = [word for word in _TOKEN.findall(text) if word not in _SELECTING]
    if not text or len(said) > 8 or {"cancel", "return", "track", "tracking", "status"} & set(said):
        return None
    rest = _terms(" ".join(said))
    if len(rest) == 1 and rest[0] in _PLACES:
        listed = re.findall(r"^- (.+?)(?:: | at )", last_answer, re.MULTILINE)
        return next(iter(listed[_PLACES[rest[0]] :]), None)
    known = {word for order in orders for item in order.items for word in _shared(item, rest)}
    known |= {*_COUNTS, *(term for order in orders for term in _terms(order.status))}
    points = rest or _WHOLE.search(text) or _NEWEST.search(text) or _OLDEST.search(text)
    return message if points and all(w in known or re.search(r"\d", w) for w in rest) else None


def named_orders(orders: Sequence[Order], words: str) -> list[Order]:
    """The orders whose number or tracking number is in the words."""
    text = _plain(words)
    tokens = {_key(t) for t in _ID.findall(text) if not re.fullmatch(r"\d+\.\d\d", t)}
    # A number as short as a quantity counts only when it is marked as an order's.
    marked = set(re.findall(r"(?:#|\border |\bnumber |\bno\.? |^)(\w+)(?! x\b)", text))
    tokens = {token for token in tokens if len(token) > 2 or token in marked}
    exact = [
        order
        for order in orders
        if tokens & {_key(order.id), *(_key(parcel.tracking_id) for parcel in order.parcels)}
    ]
    digits = {token.lstrip("0") for token in tokens if len(token) > 2} - {""}
    return exact or [order for order in orders if re.sub(r"\D", "", order.id).lstrip("0") in digits]


def holding(orders: Sequence[Order], words: str) -> list[Order]:
    """The orders with the item that the words describe best."""
    said = _terms(words)
    scores = [max(len(_shared(item, said)) for item in order.items) for order in orders]
    best = max(scores, default=0)
    return [order for order, score in zip(orders, scores, strict=True) if score == best > 0]


def _names_a_thing(text: str, argument: str) -> bool:
    """Whether the words name a product, as "the laptop" does and "my parcel" does not."""
    is_name = 0 < len(argument.split()) <= 3
    found = _OBJECT.search(text)
    said = _TOKEN.findall(_plain(argument) if is_name else found[1] if found else "")
    is_general = any(_GENERAL.match(word) or re.search(r"\d", word) for word in said)
    return bool(_terms(" ".join(said))) and not is_general


def _plain(words: str) -> str:
    letters = unicodedata.normalize("NFKD", words[:MAX_CHARACTERS]).casefold()
    letters = re.sub(r"\b(order|no\.)(?=\d)", r"\1 ", letters.replace("\u2019", "'"))
    return " ".join("".join(c for c in letters if not unicodedata.combining(c)).split())


def _key(order_id: str) -> str:
    return re.sub(r"[\W_]+", "", _plain(order_id))


def unknown_number(orders: Sequence[Order], text: str) -> str | None:
    in_names = {term for order in orders for item in order.items for term in _terms(item.name)}
    for found in _ID.finditer(text):
        token, before = found[0], text[: found.start()]
        marked = re.search(r"(#|\border( number| no\.?| id)?:? )$", before) or token == text
        digits = sum(map(str.isdigit, token))
        if token in in_names or _NOT_AN_ID.fullmatch(token):
            continue
        if (marked and digits) or (digits > 3 and not _PRICE_OR_YEAR_NEXT.search(before)):
            return token
    return None


def _terms(text: str) -> list[str]:
    words = (word for word in _TOKEN.findall(_plain(text)) if word not in _FILLER)
    return [re.sub(r"(?<=\w{3})(?:(?<=[hsx])es|(?<!s)s)$", "", word) for word in words]


def _shared(item: Item, said: list[str]) -> set[str]:
    """The words said that are in the item's name, allowing for a slip in a long word."""
    shared = set()
    for term in _terms(item.name):
        if term in said and not (term.isdigit() and len(term) < 3):
            shared.add(term)
        elif len(term) > 5:
            shared.update(get_close_matches(term, [w for w in said if w[0] == term[0]], 1, 0.84))
    return shared


def named_items(order: Order, text: str) -> list[Item]:
    """The items named, less those whose words are all part of a better match."""
    said = _terms(text)
    matches = [(item, shared) for item in order.items if (shared := _shared(item, said))]
    matches = [(item, shared | ({f"{item.price:.2f}"} & set(said))) for item, shared in matches]
    whole = [shared for item, shared in matches if len(shared) >= len(set(_terms(item.name)))]
    return [
        item
        for item, shared in matches
        if not any(shared < other for _, other in matches)
        and (len(shared) >= len(set(_terms(item.name))) or shared not in whole)
    ]


def _rivals(items: list[Item], text: str) -> bool:
    """Whether the same words fit two of the items equally well."""
    said = _terms(text)
    fits = {frozenset(_shared(item, said) | ({f"{item.price:.2f}"} & set(said))) for item in items}
    return len(fits) < len(items)


def _count(order: Order, item: Item, text: str) -> int:
    """The number that stands before the item's name, or every unit that is left."""
    mine = _shared(item, _terms(text))
    for number, following in _COUNTED.findall(text):
        if mine & set(_terms(following)) and number not in (*_terms(item.name), _key(order.id)):
            count = _COUNTS.get(number) or int(number)
            if not 0 < count <= item.kept:
                raise ToolError(f"Order {order.id} has {item.kept} x {item.name} to return.")
            return count
    return item.kept


def _units(item: Item, quantity: int) -> Item:
    return Item(name=item.name, price=item.price, quantity=quantity)


def _which_items(order: Order, items: list[Item]) -> Unclear:
    choices = wording.priced([_units(item, item.kept) for item in items], order.currency)
    return Unclear(f'Order {order.id} has:\n{choices}\n{WHICH_ITEMS} You can also say "all".')
