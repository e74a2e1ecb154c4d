"""The embedded model's tokens a second, as a share of llama.cpp's alone on the same weights."""

import argparse
import asyncio
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import xllamacpp

import loopcap
from loopcap.models.local import EmbeddedModel, weights
from loopcap.models.local.cores import thread_count

Chat = Callable[[str, int], tuple[int, int]]  # Prompt and limit, to tokens read and written.
_PASSAGE = "The ferry left at dawn, and the harbour was quiet until it came back. " * 10


def bare(path: Path) -> Chat:
    """xllamacpp in this process with its own defaults, on as many threads."""
    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.verbosity = str(path), 4096, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = thread_count()
    params.api_keys = [os.urandom(16).hex()]
    server = xllamacpp.Server(params)

    def chat(prompt: str, limit: int) -> tuple[int, int]:
        messages = [{"role": "user", "content": prompt}]
        body = {"messages": messages, "max_tokens": limit, "temperature": 0}
        timings = server.handle_chat_completions(body)["timings"]
        return timings["prompt_n"], timings["predicted_n"]

    return chat


def ours(model: EmbeddedModel) -> Chat:
    def chat(prompt: str, limit: int) -> tuple[int, int]:
        usage = model.invoke(prompt, max_tokens=limit).usage_metadata
        assert usage
        read = usage["input_tokens"] - usage["input_token_details"]["cache_read"]
        return read, usage["output_tokens"]

    return chat


def rates(chat: Chat, round_number: int) -> tuple[float, float]:
    """Tokens read and written in each second of the caller's own clock."""
    start = time.perf_counter()
    read, _ = chat(f"{round_number}. {_PASSAGE}", 1)
    middle = time.perf_counter()
    _, written = chat("Tell a long story.", 64)
    return read / (middle - start), written / (time.perf_counter() - middle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    model = loopcap.load_model(options.model)
    if not isinstance(model, EmbeddedModel) or options.rounds < 1:
        parser.error("give a local model and at least one round")
    asyncio.run(model.warm_up())
    chats = [ours(model), bare(weights.prepare(weights.resolve(model.source)))]
    for chat in chats:
        chat("Hello.", 2)
    # The two take turns, so that other load on the machine falls on both.
    rounds = [[rates(chat, number) for chat in chats] for number in range(options.rounds)]

    print("| Tokens a second | loopcap | llama.cpp alone | Share |\n|---|---|---|---|")
    for column, work in enumerate(["reading", "writing"]):
        mine, alone = (statistics.median(r[who][column] for r in rounds) for who in (0, 1))
        share = statistics.median(r[0][column] / r[1][column] for r in rounds)
        print(f"| {work} | {mine:.1f} | {alone:.1f} | {share:.0%} |")
    print(f"\n{options.model}: {thread_count()} threads, median of {options.rounds} rounds")


if __name__ == "__main__":
    main()
