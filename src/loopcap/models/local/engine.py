"""One loaded model, which serves one call at a time."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopcap.errors import ModelError, PromptTooLongError
from loopcap.models.local import formats, weights
from loopcap.models.local.server import Server
from loopcap.models.local.states import States

Turn = dict[str, Any]  # A message in chat-completions form.
# llama.cpp's slots, each of which remembers its last prompt.
WITHOUT_TOOLS, WITH_TOOLS, SCRIPTING, CHECKING = range(4)
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
_TOKEN_LIKE = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{3,20}\]")
_REPEATED = 150  # Characters that an answer may not write three times.
_LIKELIEST = 30
_WORTH_SAVING, _SLOW_TO_READ = 200, 2000  # Characters of prefix.

_engines: dict[tuple[int, Path | str], "Engine"] = {}
_opening = threading.Lock()


class CancelledError(Exception):
    """Nobody is waiting for this call any more."""


def open_engine(source: Path | str) -> "Engine":
    """Return this process's engine for the weights, getting them first if need be."""
    process = os.getpid()  # A forked process must not share its parent's slots.
    if (process, source) not in _engines:
        path = weights.prepare(source).resolve()
        # SmolLM2 needs 200 kB for each token of its window, three times what SmolLM3 does.
        window = 4096 if source == weights.SMOLLM2 else 8192
        with _opening:
            if (process, path) not in _engines:
                _engines[process, path] = Engine(path, window)
            _engines[process, source] = _engines[process, path]
    return _engines[process, source]


class Engine:
    def __init__(self, path: Path, window: int) -> None:
        self.states = States(path)
        self._start = functools.partial(Server, path, window, self.states.folder)
        self.server = self._start()
        self.prefixes: dict[int, str] = {}
        self._lock = threading.Lock()
        self.is_control = functools.lru_cache(4096)(self._is_control)
        facts = self.server.ask("/props")
        self.window: int = facts["default_generation_settings"]["n_ctx"]
        self.max_input = self.window - min(512, self.window // 4)
        self.format = formats.of_template(facts["chat_template"], facts["chat_template_caps"])

    @contextlib.contextmanager
    def session(self, cancelled: threading.Event) -> Iterator["Session"]:
        while not self._lock.acquire(timeout=0.1):
            if cancelled.is_set():
                raise CancelledError
        try:
            if not self.server.alive or self.server.is_crowded:
                self.server.close()
                self.server, self.prefixes = self._start(), {}
            yield Session(self, cancelled)
        finally:
            self._lock.release()

    def tokens(self, text: str, *, control: bool = True) -> list[int]:
        body = {"content": text, "parse_special": control}
        return list(self.server.ask("/tokenize", body)["tokens"])

    def _is_control(self, text: str) -> bool:
        return self.tokens(text) != self.tokens(text, control=False)


@dataclass
class Completion:
    text: str = ""
    cut: bool = False
    tokens: int = 0
    stop: str = ""  # The stop text that ended it, if one did.


def _goes_in_circles(text: str) -> bool:
    """Greedy decoding never leaves a loop, and would take minutes to reach the limit."""
    return text.count(text[-_REPEATED:]) > 2 and len(text) > _REPEATED


class Session:
    """One call's use of the engine, and its count of tokens."""

    def __init__(self, engine: Engine, cancelled: threading.Event) -> None:
        self.engine = engine
        self._cancelled = cancelled
        self._prompt_sizes: dict[int, int] = {}
        self.read = self.written = 0

    @property
    def prompt_tokens(self) -> int:
        return sum(self._prompt_sizes.values())

    def begin(
        self, slot: int, turns: Sequence[Turn], shared: str = "", fixed: int = 0, **extra: Any
    ) -> str:
        """Return the turns in the model's own template, with their fixed start already read.

        `shared` is an opening that other fixed starts have too. The start holds the system's
        turn, and `fixed` more.
        """
        prompt = self._render(turns, extra)
        self._measure(slot, prompt)
        system = [turn for turn in turns[:1] if turn["role"] == "system"]
        other = self._render(
            [*turns[: len(system) + fixed], {"role": "user", "content": "\u00a7"}], extra
        )
        prefix = os.path.commonprefix([prompt, other])  # noqa: RUF071 - these are not paths
        before, found, _ = prefix.partition(shared) if shared else ("", "", "")
        self._recall(slot, prefix, before + found if found else "")
        return prompt

    def begin_text(self, slot: int, shared: str, fixed: str, rest: str) -> str:
        """Return a prompt in no template, with its first two parts already read."""
        prefix = shared + self.defused(fixed)
        prompt = str(prefix + self.defused(rest))
        self._measure(slot, prompt)
        self._recall(slot, prefix, shared if fixed else "")
        return prompt

    def fill(
        self,
        slot: int,
        prompt: str,
        max_tokens: int,
        emit: Callable[[str], None] | None = None,
        **options: Any,
    ) -> Completion:
        """Continue the prompt with a part of the reply. All its parts share `max_tokens`."""
        if self.written >= max_tokens:
            return Completion(cut=True)
        done = self.complete(slot, prompt, emit, n_predict=max_tokens - self.written, **options)
        self.written += done.tokens
        return done

    def complete(
        self,
        slot: int,
        prompt: str,
        emit: Callable[[str], None] | None = None,
        until: Callable[[str], bool] | None = None,
        **options: Any,
    ) -> Completion:
        until = until or (None if "grammar" in options else _goes_in_circles)
        done = Completion()
        for event in self.events("/completion", slot, {"prompt": prompt, **options}):
            if text := event.get("content"):
                done.text += text
                if emit:
                    emit(text)
            done.cut = event.get("stop_type") == "limit"
            done.stop = event.get("stopping_word", "")
            done.tokens = event.get("tokens_predicted", 0)
            if until and until(done.text):
                done.cut = True
                break
        return done

    def thought(self, slot: int, turns: Sequence[Turn], tokens: int, fixed: int = 0) -> str:
        """Return a prompt that ends in SmolLM3's thought, cut to whole sentences if it runs on."""
        system, *rest = turns
        opening = system | {"content": formats.THINKING + system["content"]}
        prompt = self.begin(slot, [opening, *rest], fixed=fixed) + "<think>\nOkay,"
        said = self.fill(slot, prompt, self.written + tokens, stop=["</think>"]).text
        return f"{prompt}{said.rpartition('.')[0]}.\n</think>\n"

    def odds(self, slot: int, prompt: str, one: str, other: str) -> float:
        """Return the logarithm of how much likelier one next token is than another."""
        body = {"prompt": prompt, "n_predict": 1, "n_probs": _LIKELIEST}
        events = self.events("/completion", slot, body)
        places = [place for event in events for place in event.get("completion_probabilities", ())]
        tokens = [token for place in places[:1] for token in reversed(place["top_logprobs"])]
        chances = {token["token"]: float(token["logprob"]) for token in tokens}
        least = min(chances.values(), default=0.0)
        return chances.get(one, least) - chances.get(other, least)

    def events(self, path: str, slot: int, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        timings = None
        body = {"temperature": 0, "samplers": ["temperature"], "id_slot": slot} | body
        self._check()
        with contextlib.closing(self.engine.server.stream(path, body)) as events:
            for event in events:
                self._check()
                timings = event.get("timings")
                yield event
        if not timings:
            self.engine.server.close()  # A process that is still dying would pass for alive.
            raise ModelError("llama.cpp stopped in the middle of a reply. Try again.")
        self.read += timings["prompt_n"]

    def defused(self, value: Any) -> Any:
        """Break up control tokens in other people's text, so that it cannot fake a turn."""
        if isinstance(value, str):
            return _TOKEN_LIKE.sub(self._broken_up, value)
        if isinstance(value, dict):
            return {key: self.defused(item) for key, item in value.items()}
        return [self.defused(item) for item in value] if isinstance(value, list) else value

    def _measure(self, slot: int, prompt: str) -> None:
        size, limit = len(prompt), self.engine.max_input
        if size <= limit * 64:
            size = len(self.engine.tokens(prompt))
        if size > limit:
            raise PromptTooLongError(
                f"The prompt is longer than the {limit:,} tokens that the embedded model reads. "
                "Shorten it, or raise LOOPCAP_CONTEXT."
            )
        self._prompt_sizes[slot] = size

    def _broken_up(self, found: re.Match[str]) -> str:
        text = found[0]
        return f"{text[0]} {text[1:]}" if self.engine.is_control(text) else text

    def _render(self, turns: Sequence[Turn], extra: dict[str, Any]) -> str:
        body = self.defused({"messages": list(turns), **extra}) | NO_THINKING
        if self.engine.format is formats.SMOLLM3:
            return formats.chatml(body["messages"])
        return str(self.engine.server.ask("/apply-template", body)["prompt"])

    def _recall(self, slot: int, prefix: str, opening: str = "") -> None:
        engine = self.engine
        held = engine.prefixes.pop(slot, "")
        wanted = held != prefix and len(prefix) >= _WORTH_SAVING
        if wanted and not engine.states.restore(engine.server, slot, prefix):
            if not held.startswith(opening):
                self._recall(slot, opening)
                del engine.prefixes[slot]
            if len(prefix) - len(opening) > _SLOW_TO_READ:
                weights.announce("Reading a long prompt for the first time. It can take minutes.")
            self.complete(slot, prefix, n_predict=1)
            engine.states.save(engine.server, slot, prefix)
        engine.prefixes[slot] = prefix

    def _check(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError
