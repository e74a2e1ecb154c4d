"""The checkpointer that a user's graph runs with. It also counts and bounds the graph's steps."""

import asyncio
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from loopcap.errors import UsageError
from loopcap.graphs.own.visit import Place, Visit
from loopcap.runtime.run import StopRun

# The next checkpoint usually follows a task's results at once, and takes them to disk with it.
_WRITES_WAIT_SECONDS = 0.05


class Saver(BaseCheckpointSaver[int]):
    def __init__(self, visit: Visit, turn: str) -> None:
        super().__init__()
        self.interrupts: dict[str, Interrupt] = {}
        self._visit, self._memory, self._turn = visit, visit.memory, turn

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if (saved := self._memory.checkpoint(_namespace(config))) is None:
            return None
        checkpoint, writes = saved
        metadata = self._memory.metadata(_namespace(config)) or {}
        return CheckpointTuple(_at(config, checkpoint), checkpoint, {**metadata}, None, writes)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if self._keep(_namespace(config), checkpoint, metadata):
            self._visit.enter(self._commit)
        return _at(config, checkpoint)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        visit = self._visit
        if task_id in visit.unfinished:
            writes = [write for write in writes if write[0] in WRITES_IDX_MAP]
        for channel, value in writes:
            if channel == "__interrupt__":
                self.interrupts.update((each.id, each) for each in value)
        try:
            self._memory.put_writes(_namespace(config), task_id, writes)
        except UsageError as error:
            visit.halt = visit.halt or error
        visit.soon(self._commit_later)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if self._keep(_namespace(config), checkpoint, metadata):
            await self._visit.aenter(self._commit)
        return _at(config, checkpoint)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self.put_writes(config, writes, task_id)

    def _keep(self, namespace: str, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> bool:
        """Take a checkpoint, unless its step is unfinished. Return whether a node led to it."""
        visit = self._visit
        if visit.is_closed or namespace in visit.unfinished:
            self._refuse(namespace)
        before = self._memory.metadata(namespace) or {}
        self._memory.put(namespace, checkpoint, metadata, self._turn)
        is_step = "input" not in (before.get("source"), metadata.get("source"))
        visit.progress.steps += is_step
        if not namespace:
            visit.progress.nodes.clear()
        if visit.progress.steps > visit.run.budget.steps:
            visit.halt = visit.halt or StopRun("steps")
        if visit.halt:
            self._refuse(namespace)
        return is_step

    def _refuse(self, namespace: str) -> None:
        self._visit.leave_unfinished(namespace)
        raise GraphInterrupt

    async def _commit(self, _: Place) -> None:
        await self._visit.run.commit()
        self._visit.run.stop_if_draining()

    def _commit_later(self) -> None:
        visit, steps = self._visit, self._visit.progress.steps

        def commit() -> None:
            if self._memory.has_changes and visit.progress.steps == steps and not visit.is_closed:
                visit.start(self._commit)

        asyncio.get_running_loop().call_later(_WRITES_WAIT_SECONDS, commit)


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


def _at(config: RunnableConfig, checkpoint: Checkpoint) -> RunnableConfig:
    place = {"thread_id": config["configurable"]["thread_id"], "checkpoint_ns": _namespace(config)}
    return {"configurable": {**place, "checkpoint_id": checkpoint["id"]}}
