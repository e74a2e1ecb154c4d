"""The embedded model as a LangChain chat model. Each call runs on a thread of its own."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import PrivateAttr

from loopcap.models.local import weights
from loopcap.models.local.engine import SCRIPTING, Engine, open_engine
from loopcap.models.local.reply import reply
from loopcap.models.local.request import Request
from loopcap.models.local.scripts import primers
from loopcap.models.native import NativeModel
from loopcap.models.profile import Profile
from loopcap.models.settings import Reasoning

Job = Callable[[Callable[[AIMessageChunk], None], threading.Event], None]
_Item = AIMessageChunk | Exception | None


class EmbeddedModel(NativeModel):
    """`source` is PATH.gguf, OWNER/REPO or OWNER/REPO/FILE.gguf, or empty for the default."""

    source: str = ""
    temperature: float = 0  # for answers; tools are always chosen at 0
    max_tokens: int | None = None
    reasoning: Reasoning | None = None
    _weights: Path | str = PrivateAttr()
    _warm: bool = PrivateAttr(False)
    _has_read: bool = PrivateAttr(False)

    def __init__(self, source: str = "", **fields: Any) -> None:
        super().__init__(**{"source": source, **fields})
        self._weights = weights.resolve(source)

    @property
    def _llm_type(self) -> str:
        return "loopcap-embedded"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": str(self._weights)}

    def describe(self) -> Profile:
        is_small = weights.is_small(self._weights)
        return replace(
            super().describe(),
            price=(0, 0),
            grammars=True,
            thinking="smollm3" in str(self._weights).lower() and self.reasoning != "none",
            needs_grounding=is_small,
            picks_examples=is_small,
            images=False,
        )

    async def warm_up(self) -> None:
        if not self._warm:
            async for _ in _in_thread(self._load):
                pass
            self._warm = True

    async def read_ahead(self, options: Mapping[str, Any]) -> None:
        if options.get("think") and not self._has_read:
            async for _ in _in_thread(self._read_primers):
                pass
            self._has_read = True

    def _read_primers(self, _: object, cancelled: threading.Event) -> None:
        """On a slow computer, this takes much of a run's time. After that they load from disk."""
        with self._engine().session(cancelled) as session:
            session.begin_text(SCRIPTING, primers.SCRIPTS, "", "")

    def _load(self, *_: object) -> None:
        self._engine()

    def _engine(self) -> Engine:
        engine = open_engine(self._weights)
        self.profile = {"max_input_tokens": engine.max_input, "tool_calling": True}
        return engine

    def _request(
        self, messages: list[BaseMessage], stop: list[str] | None, options: dict[str, Any]
    ) -> Request:
        own = {"temperature": self.temperature, "think": self.reasoning not in (None, "none")}
        if self.max_tokens:
            limit = min(self.max_tokens, options.get("max_tokens") or self.max_tokens)
            options = options | {"max_tokens": limit}
        return Request.of(messages, stop, own | options)

    def _reply(
        self, request: Request, emit: Callable[[AIMessageChunk], None], cancelled: threading.Event
    ) -> None:
        with self._engine().session(cancelled) as session:
            emit(reply(session, request, lambda text: emit(AIMessageChunk(content=text))))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        items: queue.SimpleQueue[_Item] = queue.SimpleQueue()
        with _running(partial(self._reply, self._request(messages, stop, kwargs)), items.put):
            while (item := items.get()) is not None:
                yield _chunk(item)

    def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncGenerator[ChatGenerationChunk]:
        return _in_thread(partial(self._reply, self._request(messages, stop, kwargs)))

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages, stop, **kwargs))


async def _in_thread(job: Job) -> AsyncGenerator[ChatGenerationChunk]:
    items: asyncio.Queue[_Item] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(item: _Item) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(items.put_nowait, item)

    with _running(job, put):
        while (item := await items.get()) is not None:
            yield _chunk(item)


@contextlib.contextmanager
def _running(job: Job, put: Callable[[_Item], None]) -> Iterator[None]:
    """Run the job until the block is left. Unlike a pool's, its thread never delays an exit."""
    cancelled = threading.Event()

    def run() -> None:
        try:
            job(put, cancelled)
        except Exception as error:
            put(error)
        finally:
            put(None)

    try:
        threading.Thread(target=run, name="loopcap-model", daemon=True).start()
        yield
    finally:
        cancelled.set()


def _chunk(item: AIMessageChunk | Exception) -> ChatGenerationChunk:
    if isinstance(item, Exception):
        raise item
    return ChatGenerationChunk(message=item)
