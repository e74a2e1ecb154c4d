"""The options that every agent command takes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopcap.cli.options import AsJson, Db

if TYPE_CHECKING:
    from loopcap.store.records import Spec

Message = Annotated[str | None, typer.Argument(help="Leave it out to open a chat.")]


@dataclass
class ModelChoice:
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="local, groq:NAME, openai:NAME... [env: LOOPCAP_MODEL]"),
    ] = None
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The server of that model.")
    ] = None
    api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds its key.")
    ] = None
    price: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="IN OUT", help="Its price, in dollars for a million tokens."),
    ] = None
    temperature: Annotated[float | None, typer.Option(help="How freely it samples.")] = None
    max_reply_tokens: Annotated[int | None, typer.Option(help="Tokens for each reply.")] = None
    reasoning: Annotated[
        str | None,
        typer.Option(metavar="EFFORT", help="none, minimal, low, medium, high, xhigh or max."),
    ] = None

    def for_load_model(self) -> dict[str, Any]:
        from loopcap.models import settings

        effort: Any = self.reasoning
        return settings.Settings(self.temperature, self.max_reply_tokens, effort).chosen()


@dataclass
class ModelSettings(ModelChoice):
    max_cycles: Annotated[int | None, typer.Option(help="Model turns for each run.")] = None
    max_tool_calls: Annotated[int | None, typer.Option(help="Tool calls for each run.")] = None
    max_tokens: Annotated[int | None, typer.Option(help="Tokens for each run.")] = None
    max_steps: Annotated[int | None, typer.Option(help="Steps of your own graph.")] = None
    max_seconds: Annotated[float | None, typer.Option(help="Seconds for each run.")] = None
    max_cost: Annotated[float | None, typer.Option(help="Dollars for each run.")] = None
    mcp: Annotated[
        Path | None, typer.Option(metavar="CONFIG.json", help="Add the tools of these MCP servers.")
    ] = None
    db: Db = None

    def spec(self, source: str | None = None) -> "Spec":
        """What these options change in an agent."""
        from loopcap.store.records import Spec

        limits = {
            "cycles": self.max_cycles,
            "tool_calls": self.max_tool_calls,
            "tokens": self.max_tokens,
            "steps": self.max_steps,
            "seconds": self.max_seconds,
            "cost_usd": self.max_cost,
        }
        model = self.model
        if model and model.startswith("local:") and model.lower().endswith(".gguf"):
            file = Path(model.removeprefix("local:")).expanduser()
            model = f"local:{file.resolve()}" if file.exists() else model  # `resume` runs anywhere.
        return Spec(
            name=source or "",
            source=source,
            model=model,
            model_settings=self.for_load_model(),
            base_url=self.base_url,
            api_key_env=self.api_key_env,
            price=self.price,
            mcp=str(self.mcp.resolve()) if self.mcp else None,
            budget={name: limit for name, limit in limits.items() if limit is not None},
        )


@dataclass
class Settings(ModelSettings):
    thread: Annotated[
        str | None, typer.Option(metavar="ID", help="Start or go on with this thread.")
    ] = None
    owner: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Whose thread it is. Nobody else can write on it."),
    ] = None
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key gives the same run.")
    ] = None
    file: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Send an image or a PDF too.")
    ] = None
    as_json: AsJson = False


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Spread a command's `settings` parameter into one option for each of its fields."""
    own = dict(inspect.signature(command).parameters)
    kind = own.pop("settings").annotation
    shared = inspect.signature(kind).parameters

    @wraps(command)
    def spread(**given: object) -> None:
        command(settings=kind(**{name: given.pop(name) for name in shared}), **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *shared.values())]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
