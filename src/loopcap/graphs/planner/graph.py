"""The planner's graph: plan, then execute and verify until done, with a new plan after a failure.

Every node starts from `run.progress.plan`, so entering the graph again goes on where it left off.
"""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import wraps
from typing import Annotated, Any, TypedDict

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.graph import END, START, StateGraph

from loopcap.events import PlanMade
from loopcap.graphs.nodes import Node, append_messages
from loopcap.graphs.planner.executor import Executor
from loopcap.graphs.planner.planning import Planning
from loopcap.graphs.planner.progress import Growth, PlanProgress, call_of, result_of, to_verify
from loopcap.graphs.planner.steps import is_sentence, only_reads
from loopcap.graphs.transcript import Messages, closing
from loopcap.notes import is_request, request_index
from loopcap.outcome import Ending, Step
from loopcap.runtime import endings
from loopcap.runtime.run import Run, StopRun, current_run, running
from loopcap.store.records import Call, Progress

MAX_REPLANS = 2
REVIEW = "review_plan"
Work = Callable[[Run, Messages], Awaitable[Ending | None]]


class PlanState(TypedDict, total=False):
    messages: Annotated[list[BaseMessage], append_messages]
    task: str
    plan: list[str]
    current_step: int  # the index in `plan` of the first step that is not finished
    results: dict[int, str]  # by step number
    progress: dict[str, Any]
    calls: list[dict[str, Any]]  # the ledger, when a LangGraph saver stands in for the store
    ending: dict[str, Any] | None


class PlanNodes:
    """The work of each node."""

    def __init__(self, planning: Planning) -> None:
        self.planning = planning
        self.executor = Executor(planning)

    async def plan(self, run: Run, messages: Messages) -> None:
        if run.progress.plan is None:
            progress = run.state(PlanProgress)
            progress.review, progress.lists_actions = self.planning.review, True
            await self._adopt(run, [], await self.planning.first_plan(run, messages))

    async def execute(self, run: Run, messages: Messages) -> Ending | None:
        return await _await_review(run) or await self.executor.advance(run, messages)

    async def verify(self, run: Run, messages: Messages) -> None:
        for step in to_verify(run):
            result, is_good = step.result, self.executor.went_well(run, step)
            if is_sentence(step) and (objection := await self.planning.objection(run, step)):
                result, is_good = f"{result} (Not accepted: {objection})", False
            self.executor.finish(run, step, "done" if is_good else "failed", result)
        await run.commit()

    async def replan(self, run: Run, messages: Messages) -> None:
        progress = run.state(PlanProgress)
        past = [step for step in _steps(run) if step.status != "todo"]
        if run.state(Growth).is_open:
            return await self._adopt(run, past, await self.planning.more_steps(run, messages, past))
        if progress.replans == MAX_REPLANS:
            raise StopRun("plan_failed")
        steps = await self.planning.new_plan(run, messages, past)
        self.executor.reuse_finished(run, steps, past)
        if all(step.status == "done" for step in steps):
            raise StopRun("plan_failed")
        for step in _steps(run):
            is_action = step.tool and not only_reads(step, self.planning.tools)
            if is_action and step.status in ("todo", "failed") and not call_of(run, step):
                progress.dropped[str(step.tool)] = step.text
        for step in steps:
            progress.dropped.pop(str(step.tool), None)
        progress.replans, progress.failed = progress.replans + 1, False
        return await self._adopt(run, past, steps)

    async def answer(self, run: Run, messages: Messages) -> Ending:
        return await self.planning.report(run, messages, _steps(run))

    async def _adopt(self, run: Run, past: list[Step], steps: list[Step]) -> None:
        run.progress.plan, progress = past + steps, run.state(PlanProgress)
        if steps:
            run.emit(PlanMade(steps=[step.model_copy() for step in steps]))
        # Once a growing plan has been let begin, only its actions wait again.
        has_begun, tools = bool(past and run.state(Growth).turns), self.planning.tools
        review = []
        if progress.review and any(not (has_begun and only_reads(s, tools)) for s in steps):
            numbered = [f"{step.number}. {step.text}" for step in steps]
            review = [Call(REVIEW, {"plan": numbered}, "approval")]
            run.enter(review[0])
            progress.reviewed_in = review[0].id
        await run.commit(calls=review)


def plan_graph(planning: Planning) -> StateGraph[PlanState]:
    nodes = PlanNodes(planning)
    graph = StateGraph(PlanState)
    for name in ("plan", "execute", "verify", "replan", "answer"):
        graph.add_node(name, _node(planning, getattr(nodes, name), is_entry=name == "plan"))
    graph.add_edge(START, "plan")
    for source, targets in {
        "plan": ["execute"],
        "execute": ["verify"],
        "verify": ["execute", "replan", "answer"],
        "replan": ["execute"],
    }.items():
        graph.add_conditional_edges(source, _router(targets), [*targets, END])
    graph.add_edge("answer", END)
    return graph


def _router(targets: list[str]) -> Node:
    async def route(state: PlanState) -> str:
        if state["ending"]:
            return END
        if len(targets) == 1:
            return targets[0]
        states = state["progress"]["states"]
        if states.get(PlanProgress.__name__, {}).get("failed"):
            return "replan"
        if state["current_step"] < len(state["plan"]):
            return "execute"
        return "replan" if states.get(Growth.__name__, {}).get("is_open") else "answer"

    return Node(route)


def _node(planning: Planning, work: Work, *, is_entry: bool) -> Node:
    """Give `work` its run, turn a stop into an ending, and write the run back into the state."""

    @wraps(work)
    async def node(state: PlanState) -> PlanState:
        old = state.get("messages") or []
        new: list[BaseMessage] = []
        if is_entry and "task" in state and not (old and is_request(old[-1])):
            new.append(HumanMessage(state["task"]))
        messages = [*old, *new]
        run = current_run() or (Run(planning.budget) if is_entry else _restored(planning, state))
        try:
            with running(run):
                ending = await work(run, messages)
        except StopRun as stop:
            await endings.close_calls(run, list(run.calls.values()), stop)
            ending = endings.stopped(run)
        steps = _steps(run)
        return {
            "messages": new + (closing(run, [], ending) if ending else []),
            "task": messages[request_index(messages)].text,
            "plan": [step.text for step in steps],
            "current_step": next(
                (i for i, s in enumerate(steps) if s.status == "todo"), len(steps)
            ),
            "results": {s.number: result_of(run, s) for s in steps if s.status == "done"},
            "progress": run.snapshot(),
            "calls": [] if run.journal else [asdict(call) for call in run.calls.values()],
            "ending": ending.model_dump() if ending else None,
        }

    return Node(node)


def _restored(planning: Planning, state: PlanState) -> Run:
    progress = Progress.model_validate(state["progress"]).model_copy(deep=True)
    return Run(planning.budget, progress, {call["id"]: Call(**call) for call in state["calls"]})


def _steps(run: Run) -> list[Step]:
    return run.progress.plan or []


async def _await_review(run: Run) -> Ending | None:
    """The plan waits in the ledger like any call that needs approval."""
    call = run.calls.get(run.state(PlanProgress).reviewed_in)
    if call and call.state == "approval":
        answer = "\n".join(["This plan needs approval before it runs:", *call.args["plan"]])
        return Ending(status="waiting", answer=answer)
    if call and call.state == "rejected":
        raise StopRun("rejected")
    if call and call.state == "approved":
        call.settle("closed", "The plan was approved.", "reviewed")
        await run.commit(calls=[call])
    return None
