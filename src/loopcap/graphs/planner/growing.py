"""A plan that grows: a small model sees each result before it plans the next calls."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage

from loopcap.graphs.planner.progress import Growth, PlanProgress, call_of
from loopcap.graphs.planner.steps import new_step
from loopcap.models.replies import calls_in, text_of
from loopcap.outcome import Step
from loopcap.runtime.run import Run
from loopcap.store.records import results_of


def turns(run: Run, past: Sequence[Step]) -> list[BaseMessage]:
    """Return the plan so far as the calls that the model made, and their results."""
    growth, steps = run.state(Growth), {step.number: step for step in past}
    told: list[BaseMessage] = []
    for numbers in growth.turns:
        calls = [call for n in numbers if n in steps and (call := call_of(run, steps[n]))]
        asked = [{"id": call.id, "name": call.tool, "args": call.args} for call in calls]
        told += [AIMessage("", tool_calls=asked, additional_kwargs=growth.kept), *results_of(calls)]
    return told


def steps_in(run: Run, reply: AIMessage, first: int) -> list[Step]:
    """Return the reply's calls as steps. If it has none, it is the answer."""
    growth, calls = run.state(Growth), calls_in(reply)[0]
    steps = [new_step(number, call.tool, call.args) for number, call in enumerate(calls, first)]
    growth.kept, growth.is_open = reply.additional_kwargs, bool(steps)
    growth.answer = "" if steps else text_of(reply)
    growth.turns += [[step.number for step in steps]] * bool(steps)
    # Each is a round of its own, so that one that fails does not stop the others.
    run.state(PlanProgress).rounds += [[step.number] for step in steps]
    return steps
