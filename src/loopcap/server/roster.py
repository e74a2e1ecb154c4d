"""The agents that a server serves. They are fixed at its start: no run or request adds one."""

from collections.abc import Iterable, Iterator
from pathlib import PurePath

from loopcap.agents.support.agent import SupportProgram
from loopcap.errors import NotFoundError, UsageError
from loopcap.graphs.program import Program
from loopcap.store.records import RunRecord
from loopcap.text import brief


class Roster:
    def __init__(self, programs: Iterable[Program]) -> None:
        self._programs: dict[str, Program] = {}
        for program in programs:
            if self._programs.setdefault(program.name, program) is not program:
                raise UsageError(f"Two agents are called {program.name}. Rename one variable.")
            program.check()

    def __iter__(self) -> Iterator[Program]:
        return iter(self._programs.values())

    @property
    def names(self) -> list[str]:
        return list(self._programs)

    def named(self, name: str) -> Program:
        if name not in self._programs:
            served = ", ".join(self._programs)
            raise NotFoundError(f"There is no agent {brief(name, 200)!r}. Use one of: {served}.")
        return self._programs[name]

    def for_customers(self) -> list[SupportProgram]:
        return [program for program in self if isinstance(program, SupportProgram)]

    def serves(self, run: RunRecord) -> bool:
        """Whether the run is one of these agents', on the same data. A file may have moved."""
        spec, program = run.spec, self._programs.get(run.spec.name)
        if program is None:
            return False
        if program.source == program.name:  # a ready agent
            return (spec.source, spec.options) == (program.source, program.options)
        return PurePath(spec.source or "").name == PurePath(program.source or "").name

    def resolve(self, run: RunRecord) -> Program:
        if not self.serves(run):
            raise UsageError(not_served(run))
        return self._programs[run.spec.name]


def not_served(run: RunRecord) -> str:
    return (
        f"Thread {run.thread_id} was started with another agent or other data than this server "
        "has. Go on with it where it was started, or use a new thread."
    )
