"""The search index: one SQLite file of passages, their FTS5 terms and vectors, and tables.

It is a cache that can be made again, so it is apart from the database of threads.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from loopcap.agents.docs.passages import Cell, Part, Passage, Table, Unread
from loopcap.agents.docs.words import terms
from loopcap.errors import StoreError
from loopcap.files.cells import Merged, Number

# Part of the file's name. Raise it when the schema, the readers or the terms change.
VERSION = 3
_KINDS = (Merged, Number)
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, stamp TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, body TEXT NOT NULL, vector BLOB
);
CREATE INDEX IF NOT EXISTS passages_by_name ON passages (name);
CREATE INDEX IF NOT EXISTS passages_to_embed ON passages (id) WHERE vector IS NULL;
CREATE TABLE IF NOT EXISTS warnings (name TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS warnings_by_name ON warnings (name);
CREATE TABLE IF NOT EXISTS tables (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, body TEXT NOT NULL, numbers TEXT
);
CREATE INDEX IF NOT EXISTS tables_by_name ON tables (name);
CREATE TABLE IF NOT EXISTS columns (
    owner INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE, position INTEGER NOT NULL,
    body TEXT NOT NULL, PRIMARY KEY (owner, position)
);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, context, tokenize="ascii tokenchars '.'");
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab(words, row);
COMMIT;
"""


class Index:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.RLock()
        with self._explained():
            try:
                self._db = self._connect()
            except sqlite3.DatabaseError as error:
                if not path or isinstance(error, sqlite3.OperationalError):
                    raise
                for damaged in path.parent.glob(f"{path.name}*"):
                    damaged.unlink()
                self._db = self._connect()

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(self._path or ":memory:", 60, check_same_thread=False)
        db.executescript(_SCHEMA)
        return db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"Cannot use the search index {self._path}: {error}. "
                "Delete it, or set LOOPCAP_CACHE to a writable folder."
            ) from error

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._db:
            yield self._db

    def stamps(self) -> dict[str, str]:
        with self._open() as db:
            return dict(db.execute("SELECT name, stamp FROM files"))

    def replace(self, files: Sequence[tuple[str, str | None, Sequence[Part]]]) -> None:
        """Store each (name, stamp, parts). A file with no stamp is forgotten."""
        with self._open() as db:
            for name, stamp, parts in files:
                old = "SELECT id FROM passages WHERE name = ?"
                db.execute(f"DELETE FROM words WHERE rowid IN ({old})", [name])
                for kind in ("passages", "tables", "warnings", "files"):
                    db.execute(f"DELETE FROM {kind} WHERE name = ?", [name])
                if stamp is not None:
                    db.execute("INSERT INTO files VALUES (?, ?)", [name, stamp])
                for part in parts:
                    if isinstance(part, Unread):
                        db.execute("INSERT INTO warnings VALUES (?, ?)", [name, str(part)])
                    elif isinstance(part, Table):
                        _insert_table(db, name, part)
                    else:
                        _insert_passage(db, name, part)

    def warnings(self) -> list[str]:
        with self._open() as db:
            return [
                text for (text,) in db.execute("SELECT text FROM warnings ORDER BY name, rowid")
            ]

    def tables(self) -> dict[int, Table]:
        """List the tables by id, without their cells."""
        with self._open() as db:
            rows = db.execute("SELECT id, body FROM tables ORDER BY name, id").fetchall()
        bodies = ((key, json.loads(body)) for key, body in rows)
        return {key: Table(_passage(where), *rest) for key, (where, *rest) in bodies}

    def load(self, key: int) -> tuple[list[int], list[list[str]]] | None:
        """Give a table's row numbers and its columns, or None if its file has been read again."""
        both = """SELECT -1, numbers FROM tables WHERE id = ?1
            UNION ALL SELECT position, body FROM columns WHERE owner = ?1 ORDER BY 1"""
        with self._open() as db:
            bodies = [body for _, body in db.execute(both, [key])]
        return (json.loads(bodies[0]), list(map(_column, bodies[1:]))) if bodies else None

    def match(self, wanted: Sequence[str], limit: int) -> dict[int, float]:
        """The BM25 scores of the best passages that hold any of the terms."""
        query = " OR ".join('"{}"'.format(term.replace('"', '""')) for term in wanted)
        best = "SELECT rowid, -bm25(words, 1, 0.5) FROM words(?) ORDER BY 2 DESC, 1 LIMIT ?"
        with self._open() as db:
            return dict(db.execute(best, [query, limit])) if wanted else {}

    def frequency(self, term: str) -> int:
        with self._open() as db:
            row = db.execute("SELECT doc FROM vocabulary WHERE term = ?", [term]).fetchone()
        return int(row[0]) if row else 0

    def size(self) -> int:
        with self._open() as db:
            return int(db.execute("SELECT count(*) FROM passages").fetchone()[0])

    def passages(self, ids: Sequence[int]) -> dict[int, Passage]:
        chosen = "SELECT id, body FROM passages WHERE id IN (SELECT value FROM json_each(?))"
        with self._open() as db:
            return {key: _passage(body) for key, body in db.execute(chosen, [json.dumps(ids)])}

    def in_file(self, name: str, limit: int) -> list[Passage]:
        chosen = "SELECT body FROM passages WHERE name = ? ORDER BY id LIMIT ?"
        with self._open() as db:
            return [_passage(body) for (body,) in db.execute(chosen, [name, limit])]

    def unembedded(self, limit: int = -1) -> list[int]:
        with self._open() as db:
            rows = db.execute("SELECT id FROM passages WHERE vector IS NULL LIMIT ?", [limit])
            return [key for (key,) in rows]

    def set_vectors(self, vectors: dict[int, bytes]) -> None:
        with self._open() as db:
            db.executemany("UPDATE passages SET vector = ?2 WHERE id = ?1", vectors.items())

    def vectors(self) -> dict[int, bytes]:
        with self._open() as db:
            return dict(db.execute("SELECT id, vector FROM passages WHERE vector IS NOT NULL"))


def context(passage: Passage) -> list[str]:
    """The terms that a passage gets from its headings and its file's name."""
    return list(dict.fromkeys(terms(f"{Path(passage.name).stem} {passage.heading}")))


def _insert_passage(db: sqlite3.Connection, name: str, passage: Passage) -> None:
    row = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, NULL)", [name, _body(passage)])
    db.execute(
        "INSERT INTO words (rowid, text, context) VALUES (?, ?, ?)",
        [row.lastrowid, " ".join(terms(passage.text)), " ".join(context(passage))],
    )


def _insert_table(db: sqlite3.Connection, name: str, table: Table) -> None:
    about = [_body(table.where), table.columns, table.size, table.decimal_mark, table.overflow]
    values = [name, json.dumps(about), json.dumps(table.numbers)]
    key = db.execute("INSERT INTO tables VALUES (NULL, ?, ?, ?)", values).lastrowid
    for position, cells in enumerate(table.cells):
        marked = [[i for i, cell in enumerate(cells) if type(cell) is kind] for kind in _KINDS]
        body = json.dumps([cells, *marked])
        db.execute("INSERT INTO columns VALUES (?, ?, ?)", [key, position, body])


def _column(body: str) -> list[str]:
    cells, *marked = json.loads(body)
    for kind, indexes in zip(_KINDS, marked, strict=True):
        for index in indexes:
            cells[index] = kind(cells[index])
    return list(cells)


def _body(passage: Passage) -> str:
    return json.dumps({key: value for key, value in vars(passage).items() if value})


def _passage(body: str) -> Passage:
    fields = json.loads(body)
    cells = tuple(Cell(*cell) for cell in fields.pop("cells", ()))
    return Passage(**{"name": "", "text": "", **fields}, cells=cells)
