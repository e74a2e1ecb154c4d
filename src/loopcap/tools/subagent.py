"""An agent as another agent's tool, in the same run."""

from typing import Any

from langchain_core.messages import HumanMessage
from pydantic_core import to_json

from loopcap.errors import UsageError
from loopcap.runtime.run import Run, running
from loopcap.store.records import Call
from loopcap.tools.declare import tool
from loopcap.tools.tool import Tool


class SubAgent(Tool):
    """The call itself is never marked as running: the sub-agent's own calls carry that risk, so
    after a crash or a pause it is simply entered again, and goes on where it was."""

    program: Any  # the sub-agent's Program

    @classmethod
    def of(cls, program: Any, name: str, description: str) -> "SubAgent":
        def delegate(task: str) -> str:
            raise UsageError(f"{name} is a sub-agent, so only a loopcap agent can call it.")

        delegate.__name__, delegate.__doc__ = name, description
        plain = tool(delegate)
        return cls(**{key: getattr(plain, key) for key in Tool.model_fields}, program=program)

    def with_program(self, program: Any) -> "SubAgent":
        return self.model_copy(update={"program": program})

    async def delegate(self, run: Run, parent: Any, call: Call) -> None:
        """Run the sub-agent until it ends or waits. The call gets a result only if it ends."""
        child, program = run.child(call), self.program.under(parent)
        await run.commit(calls=[call])
        begun = run.journal.past.scopes.get(child.scope, []) if run.journal else []
        with running(child):
            task = await program.screened(child, str(call.final_args["task"]))
            ending = await program.execute(child, [HumanMessage(task), *begun])
        if ending.status == "answered":
            is_typed = child.output is not None
            call.settle("done", to_json(ending.output).decode() if is_typed else ending.answer)
        elif ending.status != "waiting":
            # Its actions stand, so this is no failure that invites the same call again.
            call.settle("dropped", ending.answer, ending.reason or ending.status)
