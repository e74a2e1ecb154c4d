"""Building the agent under test, for one model and one case's options."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from langchain_core.language_models import BaseChatModel

from loopcap import catalog
from loopcap.agent import Agent
from loopcap.errors import LoopcapError, UsageError
from loopcap.evals.cases import Case
from loopcap.evals.matching import listed
from loopcap.graphs.program import Program
from loopcap.models.guard import ModelGuard
from loopcap.store.database import Database
from loopcap.store.records import Spec
from loopcap.text import error_text, map_leaves

AgentSource = Agent | Callable[..., Agent] | str
_PATH_OPTIONS = ("paths", "reports", "tools")


@dataclass
class Subject:
    """An agent, a function that builds one, a ready agent's name, or FILE.py:NAME."""

    agent: AgentSource
    spec: Spec  # the model, the limits and the MCP servers that replace the agent's own
    model: BaseChatModel | None = None
    options: dict[str, Any] = field(default_factory=dict)  # under those of each case
    db: str | None = None  # where a ready agent reads imported tests or orders
    _built: dict[str, Program] = field(default_factory=dict)

    def options_for(self, case: Case) -> dict[str, Any]:
        # Lists and dicts are copied, since live tools may change them. Other objects are shared.
        options: dict[str, Any] = map_leaves(lambda leaf: leaf, case.options)
        if self.agent in [*catalog.READY]:
            for name in options.keys() & _PATH_OPTIONS:
                options[name] = [_beside(case, path) for path in listed(options[name])]
            if isinstance(options.get("backend"), str):
                options["backend"] = _beside(case, options["backend"])
        return self.options | options

    def program(self, case: Case, scratch: Database) -> Program:
        """Return the agent for a try. A user's function builds a fresh one each time."""
        source, options = self.agent, self.options_for(case)
        if isinstance(source, str) and source not in catalog.READY:
            source = _loaded(source)
        if isinstance(source, Agent):
            if options:
                problem = "`options` need a ready agent, or a function that builds the agent."
                raise case.mistake("options", problem)
        elif callable(source):
            return self._configured(_building(case, lambda: source(**options)))
        elif not isinstance(source, str):
            raise UsageError(_not_an_agent(source))
        if (key := repr(options)) not in self._built:
            agent = source if isinstance(source, Agent) else self._ready(source, case, scratch)
            self._built[key] = self._configured(agent)
        return self._built[key]

    def _ready(self, name: str, case: Case, scratch: Database) -> Agent:
        spec = Spec(name=name, source=name, options=self.options_for(case))
        known = inspect.signature(resolve_name(catalog.READY[name])).parameters
        for key in spec.options:
            if key not in known or key == "options":
                others = ", ".join(other for other in known if other != "options")
                problem = f"the {name} agent has no option `{key}`. Use: {others}."
                raise case.mistake("options", problem, key)
        db = scratch if catalog.has_own_data(spec) else self.db
        return _building(case, lambda: catalog.load_agent(spec, db))

    def _configured(self, agent: Agent) -> Program:
        program = catalog.configure(agent, self.spec)
        if self.model is not None:
            if program.loop.model.given is None:
                raise UsageError("A graph's nodes choose their own models. Leave out `model`.")
            return replace(program, loop=replace(program.loop, model=ModelGuard(self.model)))
        if self.spec.model:  # A score under this model's name must not be a fallback's.
            program.loop.model.fallback = None
        return program


def _loaded(reference: str) -> Any:
    if ":" not in reference:
        ready = ", ".join(catalog.READY)
        raise UsageError(f"{reference!r} is not an agent. Use {ready} or FILE.py:NAME.")
    found = catalog.load_object(reference)
    return found if callable(found) else catalog.as_agent(found, reference)


def _not_an_agent(found: object) -> str:
    return (
        f"A {type(found).__name__} is not an agent. Give an Agent, or a function that builds one."
    )


def _beside(case: Case, path: object) -> str:
    return str(case.folder / Path(str(path)).expanduser())


def _building(case: Case, build: Callable[[], Any]) -> Agent:
    try:
        agent = build()
    except LoopcapError:
        raise
    except Exception as error:
        cause = error_text(error)
        raise case.mistake("options", f"the agent cannot be built. {cause}") from error
    if not isinstance(agent, Agent):
        raise UsageError(_not_an_agent(agent))
    return agent
