"""Taking a LangChain model out of `bind`, `with_retry` and `with_fallbacks`.

The guard then does what they ask for itself, so that each attempt is budgeted, priced and streamed.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.retry import RunnableRetry


@dataclass(frozen=True)
class Unwrapped:
    model: Any
    kwargs: dict[str, Any] = field(default_factory=dict)
    config: RunnableConfig | None = None
    retry: RunnableRetry[Any, Any] | None = None
    gives_way_on: tuple[type[BaseException], ...] = (BaseException,)

    @property
    def is_wrapped(self) -> bool:
        return (
            bool(self.kwargs or self.config or self.retry) or BaseException not in self.gives_way_on
        )

    def attempts_for(self, error: BaseException) -> int | None:
        """Return how many attempts `with_retry` asks for, if it covers this error."""
        if self.retry is None:
            return None
        covered: Any = self.retry.retry_exception_types
        is_covered = (
            isinstance(error, covered) if isinstance(covered, tuple | type) else covered(error)
        )
        return self.retry.max_attempt_number if is_covered else None


def unwrap(model: Any) -> list[Unwrapped]:
    """Return the models inside, in the order in which they are to be tried."""
    if isinstance(model, Unwrapped):
        return [model]
    if isinstance(model, RunnableWithFallbacks):
        *earlier, last = (unwrap(inner) for inner in model.runnables)
        handled = tuple(model.exceptions_to_handle)
        for group in earlier:
            group[-1] = replace(group[-1], gives_way_on=handled)
        return [inner for group in (*earlier, last) for inner in group]
    if not isinstance(model, RunnableBindingBase):
        return [Unwrapped(model)]
    config = merge_configs(model.config, *(make(model.config) for make in model.config_factories))
    return [
        replace(
            inner,
            kwargs={**inner.kwargs, **model.kwargs},
            config=merge_configs(inner.config, config)
            if model.config or model.config_factories
            else inner.config,
            retry=model if isinstance(model, RunnableRetry) else inner.retry,
        )
        for inner in unwrap(model.bound)
    ]
