"""Search by meaning. A large collection is embedded in the background, and stored as it goes."""

import atexit
import logging
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from loopcap.agents.docs.index import Index
from loopcap.errors import LoopcapError, ModelError
from loopcap.models.embeddings import WIDTH, embed

Progress = Callable[[str, int, int], None]

WAIT_FOR_PASSAGES = 200  # A search embeds this many itself, in a few seconds.
_BATCH = 32
_log = logging.getLogger("loopcap")


class Vectors:
    def __init__(self, index: Index, progress: Progress) -> None:
        self._index, self._progress = index, progress
        self._building, self._lock = threading.Lock(), threading.RLock()
        self._worker: threading.Thread | None = None
        self._exiting = False
        self._matrix: tuple[list[int], NDArray[np.float32]] | None = None
        self._unavailable = False

    def forget(self) -> None:
        with self._lock:
            self._matrix = None

    def build(self) -> None:
        """Embed every passage that has no vector yet."""
        with self._building:
            done, total = 0, len(self._index.unembedded())
            while not self._exiting and (ids := self._index.unembedded(_BATCH)):
                passages = self._index.passages(ids)
                rows = embed([f"{p.heading}\n{p.text}".strip() for p in passages.values()])
                packed = (row.astype(np.float16).tobytes() for row in rows)
                self._index.set_vectors(dict(zip(passages, packed, strict=True)))
                done += len(ids)
                self._progress("Embedding passages", done, max(done, total))

    def similarities(self, query: str, also: list[int], limit: int) -> dict[int, float]:
        """The cosines of the nearest passages and of `also`; none while vectors are missing."""
        if self._unavailable or (self._worker and self._worker.is_alive()):
            return {}
        try:
            if not (loaded := self._load()):
                return {}
            ids, matrix = loaded
            # einsum stays on this thread. BLAS would wake others, which costs more than it saves.
            scores = np.einsum("ij,j->i", matrix, embed([query])[0])
        except ModelError as error:
            self._give_up(error)
            return {}
        nearest = np.argpartition(-scores, min(limit, len(ids) - 1))[:limit]
        rows = [*nearest, *np.flatnonzero(np.isin(ids, also))]
        return {ids[row]: float(scores[row]) for row in rows}

    def cosines(self, query: str, texts: list[str]) -> list[float]:
        """The cosine of each of a few texts, or zeros if the model is missing."""
        if texts and not self._unavailable:
            try:
                asked, *rows = embed([query, *texts])
                return [float(asked @ row) for row in rows]
            except ModelError as error:
                self._give_up(error)
        return [0.0] * len(texts)

    def _load(self) -> tuple[list[int], NDArray[np.float32]] | None:
        with self._lock:
            if self._matrix is None:
                if len(self._index.unembedded(WAIT_FOR_PASSAGES + 1)) > WAIT_FOR_PASSAGES:
                    self._start()
                    return None
                self.build()
                stored = self._index.vectors()
                rows = np.frombuffer(b"".join(stored.values()), np.float16).reshape(-1, WIDTH)
                self._matrix = list(stored), rows.astype(np.float32)
            return self._matrix if self._matrix[0] else None

    def _start(self) -> None:
        if not (self._worker and self._worker.is_alive()):
            # A daemon, so that it cannot hold up exit; but onnxruntime aborts if left running.
            atexit.register(self._stop)
            self._worker = threading.Thread(target=self._work, name="loopcap-embed", daemon=True)
            self._worker.start()

    def _work(self) -> None:
        try:
            self.build()
        except LoopcapError as error:
            self._give_up(error)
        atexit.unregister(self._stop)

    def _stop(self) -> None:
        self._exiting = True
        if self._worker:
            with suppress(KeyboardInterrupt):
                self._worker.join(10)

    def _give_up(self, error: LoopcapError) -> None:
        self._unavailable = True
        _log.warning("Searching by keywords alone. %s", error)
