"""What a thread keeps of its graph: the latest checkpoint, and what its open step has done.

The rows change in memory, and go to the database with the run's next commit. So they are fenced
like the ledger, and never behind it.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ormsgpack
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata, PendingWrite
from langgraph.checkpoint.serde.types import _DeltaSnapshot

from loopcap.graphs.own.packing import MessageShelf, numbers_in

# A row's key is its kind and then a namespace, as LangGraph writes one: `node:task|node:task`.
_CHECKPOINT, _WRITES, _NOTES, _MESSAGE = "checkpoint ", "writes ", "notes ", "message "
_STEP = "step "


class Memory:
    def __init__(self, stored: Mapping[str, bytes]) -> None:
        rows = {key: ormsgpack.unpackb(body) for key, body in stored.items()}
        messages = [key for key in rows if key.startswith(_MESSAGE)]
        self._shelf = MessageShelf({int(k.removeprefix(_MESSAGE)): rows.pop(k) for k in messages})
        self._rows: dict[str, Any] = {}
        self._groups: dict[str, dict[str, Any]] = {}  # so that no lookup reads every row
        self._stored, self._changed = set(stored), set[str]()
        for key, row in rows.items():
            self._set(key, row)
        self._changed.clear()
        self._lock = threading.RLock()  # Nodes run in threads.

    @property
    def turn(self) -> str | None:
        """The mark of the input that the graph last took."""
        return self._rows.get(_CHECKPOINT, {}).get("turn")  # type: ignore[no-any-return]

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    def metadata(self, namespace: str) -> CheckpointMetadata | None:
        return self._rows.get(_CHECKPOINT + namespace, {}).get("metadata")  # type: ignore[no-any-return]

    def checkpoint(self, namespace: str) -> tuple[Checkpoint, list[PendingWrite]] | None:
        with self._lock:
            if (row := self._rows.get(_CHECKPOINT + namespace)) is None:
                return None
            values = {key: self._shelf.unpack(packed) for key, packed in row["values"].items()}
            prefix = f"{_WRITES}{_inside(namespace)}:"
            writes = [
                (key.removeprefix(prefix), channel, self._shelf.unpack(packed))
                for key, written in self._groups.get(_STEP + namespace, {}).items()
                if key.startswith(prefix)
                for channel, packed in written
            ]
            frame = ormsgpack.unpackb(row["frame"])
            return Checkpoint(**frame, channel_values=values), writes  # type: ignore[typeddict-item]

    def put(
        self, namespace: str, checkpoint: Checkpoint, metadata: CheckpointMetadata, turn: str
    ) -> None:
        """Keep a checkpoint in place of the last, and forget the step that led to it."""
        frame = {key: value for key, value in checkpoint.items() if key != "channel_values"}
        about = {key: metadata.get(key) for key in ("source", "step", "parents")}
        with self._lock:
            values = {
                key: self._shelf.pack(value.value if type(value) is _DeltaSnapshot else value, key)
                for key, value in checkpoint["channel_values"].items()
            }
            for key in list(self._groups.get(_STEP + namespace, ())):
                self._set(key, None)
            row = {"frame": ormsgpack.packb(frame), "values": values, "metadata": about}
            self._set(_CHECKPOINT + namespace, {**row, "turn": turn})

    def put_writes(self, namespace: str, task_id: str, writes: Sequence[tuple[str, Any]]) -> None:
        """A task's results replace its earlier ones. Its answers and interrupts stay."""
        key = f"{_WRITES}{_inside(namespace)}:{task_id}"
        kept = WRITES_IDX_MAP.keys() - {channel for channel, _ in writes}
        with self._lock:
            written = [[channel, self._shelf.pack(value, channel)] for channel, value in writes]
            before = self._rows.get(key, ())
            self._set(key, [*(old for old in before if old[0] in kept), *written])
            if "__resume__" not in kept:
                for asked in self._interrupts(before) - self._interrupts(written):
                    self.note(key.removeprefix(_WRITES), asked, {"answered": asked})

    def _interrupts(self, writes: Sequence[Any]) -> set[str]:
        found = (packed for channel, packed in writes if channel == "__interrupt__")
        return {each.id for packed in found for each in self._shelf.unpack(packed)}

    def notes(self, task: str | None = None) -> list[dict[str, Any]]:
        """Return what the guards noted for a task, or for all, in the open step."""
        with self._lock:
            return list(self._groups.get(_NOTES + (task or ""), {}).values())

    def note(self, task: str, name: str, note: dict[str, Any]) -> None:
        with self._lock:
            self._set(f"{_NOTES}{task}#{name}", {**note, "name": name})

    def change_messages(self, change: Callable[[str, list[Any]], list[Any]]) -> None:
        """Rewrite each list of messages. `change` gets its key, after its subgraph's namespace."""
        with self._lock:
            for key in [key for key in self._rows if key.startswith(_CHECKPOINT)]:
                values = self._rows[key]["values"]
                for channel, value in [(c, self._shelf.unpack(p)) for c, p in values.items()]:
                    if type(value) is list and any(isinstance(v, BaseMessage) for v in value):
                        path = _inside(key.removeprefix(_CHECKPOINT)) + channel
                        values[channel] = self._shelf.pack(change(path, value), channel)
                        self._changed.add(key)

    def drop_unused_messages(self) -> None:
        with self._lock:
            values = []
            for key, row in self._rows.items():
                if key.startswith(_CHECKPOINT):
                    values += row["values"].values()
                elif key.startswith(_WRITES):
                    values += [packed for _, packed in row]
            self._shelf.keep_only({number for packed in values for number in numbers_in(packed)})

    def take_changes(self) -> dict[str, bytes | None]:
        """Return the rows to write, and None for those to delete."""
        with self._lock:
            rows = {key: self._rows.get(key) for key in self._changed}
            rows |= {f"{_MESSAGE}{number}": row for number, row in self._shelf.changed.items()}
            self._changed, self._shelf.changed = set(), {}
            gone = {key for key, row in rows.items() if row is None}
            changes: dict[str, bytes | None] = dict.fromkeys(gone & self._stored)
            changes |= {key: ormsgpack.packb(rows[key]) for key in rows.keys() - gone}
            self._stored.update(rows)
            self._stored -= gone
            return changes

    def _set(self, key: str, row: Any) -> None:
        for rows in (self._rows, *(self._groups.setdefault(name, {}) for name in _groups_of(key))):
            if row is None:
                del rows[key]
            else:
                rows[key] = row
        self._changed.add(key)


def _inside(namespace: str) -> str:
    return namespace and f"{namespace}|"


def _groups_of(key: str) -> Iterator[str]:
    """Name the open step of each graph that a row lies under, and the task that a note is for.
    A subgraph with a memory of its own has no task in its name, so it outlasts the step."""
    parts = key.partition(" ")[2].split("|")
    yield from (_STEP + "|".join(parts[:index]) for index, part in enumerate(parts) if ":" in part)
    if key.startswith(_NOTES):
        yield from (_NOTES, key.rpartition("#")[0])
