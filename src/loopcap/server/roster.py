"""The agents that a server serves. They are fixed at its start: no run or request adds one."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath

from loopcap.errors import NotFoundError, UsageError
from loopcap.graphs.program import Program
from loopcap.graphs.serving import Serving
from loopcap.store.database import Database
from loopcap.store.records import RunRecord
from loopcap.text import brief


class Roster:
    def __init__(
        self,
        programs: Iterable[Program],
        chat: Collection[str] = (),
        ask_user: Collection[str] = (),
    ) -> None:
        """End users reach the agents in `chat`, and answer the questions of `ask_user`'s tools."""
        self._programs: dict[str, Program] = {}
        for program in programs:
            if self._programs.setdefault(program.name, program) is not program:
                raise UsageError(f"Two agents are called {program.name}. Rename one of them.")
            program.check()
        tools = {tool for name in chat for loop in self.named(name).loops() for tool in loop.tools}
        if unknown := set(ask_user) - tools - ({"interrupt"} if chat else set()):
            raise UsageError(
                f"No agent in the chat has the tool {min(unknown)}. Add its agent to the chat."
            )
        self._servings = {program.name: program.serving for program in self}
        self._chat = list(chat)
        for name in chat:
            serving = self.named(name).serving
            questions = (*serving.questions, *ask_user)
            self._servings[name] = replace(serving, has_users=True, questions=questions)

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

    def serving(self, name: str) -> Serving:
        return self._servings.get(name) or Serving()

    @property
    def for_users(self) -> list[str]:
        """The agents that end users may talk to. A message that names none goes to the first."""
        names = dict.fromkeys([*self._chat, *self.names])
        return [name for name in names if self.serving(name).has_users]

    def start(self, db: Database) -> None:
        for serving in self._servings.values():
            if serving.started:
                serving.started(db)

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
