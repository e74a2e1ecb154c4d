"""Search over documents, by keywords and by meaning."""

import math
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from loopcap.agents.docs.index import VERSION, Index, context
from loopcap.agents.docs.passages import Part, Passage
from loopcap.agents.docs.readers import documents_in, file_parts, text_parts
from loopcap.agents.docs.vectors import Progress, Vectors
from loopcap.agents.docs.words import terms
from loopcap.errors import UsageError
from loopcap.files.indexes import index_path
from loopcap.text import storable

SAMPLE = Path(__file__).resolve().parent / "sample"
MAX_QUERY_TERMS = 64
_CANDIDATES = 40
_FILES_PER_COMMIT = 200
# A passage matches if its share of the query's words, by weight, and its cosine come to this.
_MIN_SHARE = 0.3
_MIN_COSINE = 0.4
_MIN_TOGETHER = 0.52


class Hit(NamedTuple):
    key: int  # Neighbours in a file have keys in a row.
    passage: Passage
    share: float
    cosine: float | None

    @property
    def fit(self) -> float:
        return self.share + (self.cosine or 0)

    @property
    def matches(self) -> bool:
        if self.cosine is None:
            return self.share >= _MIN_SHARE
        return self.cosine >= _MIN_COSINE or self.fit >= _MIN_TOGETHER


class Retriever:
    """Finds the passages that match a query.

    `Retriever("docs/", "report.pdf")` reads files and folders into a stored index, where only
    changed files are read again. `Retriever()` starts empty, in memory, and takes `add`.
    `progress(stage, done, total)` is called while indexing.
    """

    def __init__(self, *paths: str | os.PathLike[str], progress: Progress | None = None) -> None:
        self.skipped: dict[str, str] = {}
        self._roots = _name_roots(paths)
        self.paths = [root for root, _ in self._roots]
        self._progress = progress or (lambda stage, done, total: None)
        self._index = Index(index_path(self._roots, VERSION) if paths else None)
        self._vectors = Vectors(self._index, self._progress)
        self._scanning = threading.Lock()
        self._stamps: dict[str, str] = {}
        self._added: set[str] = set()
        self._next_scan = 0.0
        self.refresh()

    def __len__(self) -> int:
        """The number of passages."""
        return self._index.size()

    @property
    def warnings(self) -> list[str]:
        """What could not be read in the files that were not skipped, such as a scanned page."""
        return self._index.warnings()

    def add(self, name: str, text: str) -> "Retriever":
        """Add Markdown or plain text, in place of any earlier text of that name."""
        name = storable(name)
        with self._scanning:
            self._added.add(name)
            self._index.replace([(name, "", text_parts(name, text))])
        self._vectors.forget()
        return self

    def refresh(self) -> None:
        """Read new and changed files, and forget those that are gone. See also `skipped`."""
        with self._scanning:
            began = time.monotonic()
            files = {name: (path, _stamp(path)) for name, path in self._files()}
            # Looking at many files takes a while, so it is done less often.
            pause = max(1.0, (time.monotonic() - began) * 200)
            known = self._index.stamps()
            gone = known.keys() - files.keys() - self._added
            changed = [name for name, (_, stamp) in files.items() if known.get(name) != stamp]
            self._index.replace([(name, None, []) for name in gone])
            self.skipped = {}
            for start in range(0, len(changed), _FILES_PER_COMMIT):
                batch = enumerate(changed[start : start + _FILES_PER_COMMIT], start + 1)
                self._index.replace([self._read(n, *files[n], i, len(changed)) for i, n in batch])
            if (stamps := self._index.stamps()) != self._stamps:
                self._stamps = stamps
                self._vectors.forget()
            self._next_scan = time.monotonic() + pause

    def embed(self) -> None:
        """Finish the embeddings now. Otherwise the first search starts them."""
        self._vectors.build()

    def search(self, query: str, k: int = 3, *, semantic: bool = True) -> list[Passage]:
        """Return the best `k` passages, or none when nothing matches.

        With `semantic=False` only keywords count, and no model is loaded.
        """
        hits = self._hits(query, max(_CANDIDATES, k), semantic=semantic)
        return [hit.passage for hit in hits if hit.matches][:k]

    def _hits(self, query: str, limit: int = _CANDIDATES, *, semantic: bool = True) -> list[Hit]:
        """The nearest passages, best first, however far off they are."""
        self._keep_fresh()
        weights = self._weights(query)
        keyword = self._index.match(list(weights), limit)
        cosine = (
            self._vectors.similarities(query, [*keyword], limit) if semantic and weights else {}
        )
        top = max(keyword.values(), default=1)
        scores = {key: keyword.get(key, 0) / top + cosine.get(key, 0) for key in keyword | cosine}
        found = sorted(self._index.passages(list(scores)).items(), key=lambda p: -scores[p[0]])
        return [
            Hit(key, passage, share(weights, held_by(passage)), cosine.get(key))
            for key, passage in found
        ]

    def _keep_fresh(self) -> None:
        if self._roots and time.monotonic() > self._next_scan:
            self.refresh()

    def _candidates(self, wanted: Iterable[str], limit: int) -> list[Passage]:
        """The best passages that hold any of these terms, for a caller that judges them itself."""
        self._keep_fresh()
        ids = list(self._index.match(list(wanted), limit))
        passages = self._index.passages(ids)
        return [passages[key] for key in ids if key in passages]

    def _weights(self, query: str) -> dict[str, float]:
        """The terms of a query, each weighted by how rare it is."""
        size = self._index.size()
        wanted = list(dict.fromkeys(terms(storable(query[:4000]))))[:MAX_QUERY_TERMS]
        return {
            t: 1 + math.log((size + 1) / (max(self._index.frequency(t), 1) + 1) + 1) for t in wanted
        }

    def _files(self) -> Iterator[tuple[str, str]]:
        for root, shown in self._roots:
            if Path(root).is_dir():
                for path in documents_in(root):
                    inside = path[len(root) :].lstrip(os.sep).replace(os.sep, "/")
                    yield storable(f"{shown}/{inside}" if shown else inside), path
            elif Path(root).exists():
                yield storable(shown or Path(root).name), root

    def _read(
        self, name: str, path: str, stamp: str, number: int, total: int
    ) -> tuple[str, str | None, list[Part]]:
        try:
            return name, stamp, file_parts(Path(path), name)
        except UsageError as error:
            self.skipped[name] = str(error)
            return name, None, []
        finally:
            self._progress("Reading files", number, total)


def held_by(passage: Passage) -> set[str]:
    return {*terms(passage.text), *context(passage)}


def share(weights: dict[str, float], held: set[str]) -> float:
    """How much of a query, by weight, these terms hold."""
    return sum(w for term, w in weights.items() if term in held) / (sum(weights.values()) or 1)


def _name_roots(paths: tuple[str | os.PathLike[str], ...]) -> list[tuple[str, str]]:
    """Each full path, and what its files' names start with to tell them from the others'."""
    for path in paths:
        if not os.fspath(path) or not Path(path).expanduser().exists():
            raise UsageError(f"There is no file or folder {os.fspath(path)!r}. Check the path.")
    full = {Path(path).expanduser().resolve() for path in paths}
    roots = sorted(root for root in full if full.isdisjoint(root.parents))
    if len(roots) < 2:
        return [(str(root), "") for root in roots]
    if len({root.name for root in roots}) == len(roots):
        return [(str(root), root.name) for root in roots]
    return [(str(root), root.as_posix()) for root in roots]


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each of many files costs more than stat
    except OSError:
        return "unreadable"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
