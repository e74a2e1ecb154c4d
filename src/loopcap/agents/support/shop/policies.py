"""Quoting the shop's own policies."""

import threading

from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.docs.words import terms
from loopcap.agents.support.shop import sql
from loopcap.errors import ToolError
from loopcap.store.database import Database

NOT_COVERED = "I can't find that in our policies."
_CANDIDATES = 3


class Policies:
    def __init__(self, db: Database, shop: str) -> None:
        self._db, self._shop = db, shop
        self._retriever = Retriever()
        self._indexed: dict[str, str] = {}
        self._indexing = threading.Lock()

    def quote(self, question: str, passages: int = 1) -> str:
        with self._indexing:
            if (current := sql.policies(self._db, self._shop)) != self._indexed:
                retriever = Retriever()
                for name, text in current.items():
                    retriever.add(name, text)
                self._retriever, self._indexed = retriever, current
        ranked = self._retriever.search(question, _CANDIDATES) if self._indexed else []
        found = ranked[:passages]
        if not any(_is_headed(passage, question) for passage in found):
            found += [passage for passage in ranked if _is_headed(passage, question)][:1]
        if not found:
            raise ToolError(f"{NOT_COVERED} If you like, ask me for a person.")
        return "\n".join(map(_quoted, found))


def _is_headed(passage: Passage, question: str) -> bool:
    """Whether the question names the passage's section, as "payment" or "warranty" does."""
    return not set(terms(_section(passage))).isdisjoint(terms(question))


def _section(passage: Passage) -> str:
    return passage.heading.rpartition(" > ")[2]


def _quoted(passage: Passage) -> str:
    place = ", ".join(filter(None, (passage.name, _section(passage))))
    return f'Our policy says: "{" ".join(passage.text.split())}" ({place})'
