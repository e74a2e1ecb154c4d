"""The checkpointer that a user's graph runs with. It also counts and bounds the graph's steps."""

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
from loopcap.graphs.own.visit import Visit
from loopcap.runtime.run import StopRun

_EDGE = "branch:to:"


class Saver(BaseCheckpointSaver[int]):
    def __init__(self, visit: Visit, turn: str) -> None:
        super().__init__()
        self.interrupts: dict[str, Interrupt] = {}
        self._visit, self._memory, self._turn = visit, visit.memory, turn
        self._at_tools: set[str] = set()  # the graphs whose open step has only ToolNodes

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
            self._visit.enter(self._visit.save)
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
        visit.save_soon()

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
            await self._visit.aenter(self._visit.save)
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
        """Take a checkpoint, unless its step is unfinished. Return whether to save it now."""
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
        # A ToolNode has no effect but through the ledger, whose commits take the checkpoint along.
        was_tools, due = namespace in self._at_tools, _due(checkpoint)
        is_tools = bool(due) and due <= visit.found.tool_nodes
        (self._at_tools.add if is_tools else self._at_tools.discard)(namespace)
        if was_tools or is_tools:
            visit.save_soon()
        return is_step and not (was_tools or is_tools)

    def _refuse(self, namespace: str) -> None:
        self._visit.leave_unfinished(namespace)
        raise GraphInterrupt


def _due(checkpoint: Checkpoint) -> set[str]:
    values = checkpoint["channel_values"]
    sent = {send.node for send in values.get("__pregel_tasks", ())}
    joins = {key for key in checkpoint["updated_channels"] or () if key.startswith("join:")}
    return sent | joins | {key.removeprefix(_EDGE) for key in values if key.startswith(_EDGE)}


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


def _at(config: RunnableConfig, checkpoint: Checkpoint) -> RunnableConfig:
    place = {"thread_id": config["configurable"]["thread_id"], "checkpoint_ns": _namespace(config)}
    return {"configurable": {**place, "checkpoint_id": checkpoint["id"]}}
