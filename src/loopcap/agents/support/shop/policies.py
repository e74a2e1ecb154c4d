"""Quoting the shop's own policies."""

import threading

from loopcap.agents import Retriever
from loopcap.agents.support.shop import sql
from loopcap.agents.support.shop.naming import words
from loopcap.errors import ToolError
from loopcap.store.database import Database

NOT_COVERED = "I can't find that in our policies."
_CANDIDATES = 3
_WORDINGS = 3


class Policies:
    def __init__(self, db: Database, shop: str) -> None:
        self._db, self._shop = db, shop
        self._retriever = Retriever()
        self._indexed: dict[str, str] = {}
        self._indexing = threading.Lock()

    def quote(self, question: str, passages: int = 1) -> str:
        """Quote what fits the question. Each of its lines is another wording, tried in turn."""
        with self._indexing:
            if (current := sql.policies(self._db, self._shop)) != self._indexed:
                retriever = Retriever()
                for name, text in current.items():
                    retriever.add(name, text)
                self._retriever, self._indexed = retriever, current
        wordings = question.splitlines()[:_WORDINGS] if self._indexed else []
        ranked = next(filter(None, (self._retriever.search(w, _CANDIDATES) for w in wordings)), [])
        if not ranked:
            raise ToolError(f"{NOT_COVERED} If you like, ask me for a person.")
        # A question that names a section, as "payment" or "warranty" does, gets that one too.
        asked = {word for word in words(question) if len(word) > 4}
        headed = [hit for hit in ranked if asked & words(hit.heading.rpartition(" > ")[2])]
        found = dict.fromkeys(hit.text for hit in [*ranked[:passages], *headed[:1]])
        return "\n".join(f'Our policy says: "{" ".join(text.split())}"' for text in found)
