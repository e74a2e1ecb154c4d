"""Quoting the shop's own policies."""

import threading

from loopcap.agents.docs.passages import Passage
from loopcap.agents.docs.retriever import Retriever
from loopcap.agents.support.shop import sql
from loopcap.errors import ToolError
from loopcap.store.database import Database

NOT_COVERED = "I can't find that in our policies."


class Policies:
    def __init__(self, db: Database, shop: str) -> None:
        self._db, self._shop = db, shop
        self._retriever = Retriever()
        self._indexed: dict[str, str] = {}
        self._indexing = threading.Lock()

    def quote(self, question: str, passages: int = 1) -> str:
        with self._indexing:
            for name, text in sql.policies(self._db, self._shop).items() - self._indexed.items():
                self._retriever.add(name, text)
                self._indexed[name] = text
        found = self._retriever.search(question, passages) if self._indexed else []
        if not found:
            raise ToolError(f"{NOT_COVERED} If you like, ask me for a person.")
        return "\n".join(map(_quoted, found))


def _quoted(passage: Passage) -> str:
    place = ", ".join(filter(None, (passage.name, passage.heading.rpartition(" > ")[2])))
    return f'Our policy says: "{" ".join(passage.text.split())}" ({place})'
