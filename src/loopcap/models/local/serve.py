"""The child process that holds llama.cpp: settings come in on stdin, the address goes out.

Apart from its parent, llama.cpp cannot print over it, take its signals, delay its exit or
crash it. This file imports nothing of loopcap, so that it starts at once.
"""

import json
import os
import signal
import sys
from typing import Any


def parameters(settings: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["weights"]
    # llama.cpp repacks the weights for the CPU, so a mapped file would double the memory in use.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.n_ctx = settings["window"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    # A call can be cancelled only between batches, so a batch is a second or two of work.
    params.n_batch = params.n_ubatch = min(512, 32 * settings["threads"])
    # Four prompts share the window: with tools, without, to plan and to check.
    params.n_parallel, params.kv_unified, params.cache_idle_slots = 4, True, False
    params.cache_ram_mib = 0
    params.n_ctx_checkpoints = 2
    params.slot_save_path = settings["states"]
    params.hostnames, params.api_keys = ["127.0.0.1"], [settings["key"]]
    params.n_threads_http = 2
    params.ui = params.warmup = params.fit_params = False
    params.verbosity = 1  # Errors only.
    return params


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    address = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import xllamacpp

    server = xllamacpp.Server(parameters(json.loads(sys.stdin.readline())))
    print(server.listening_address, file=address, flush=True)
    sys.stdin.read()  # This ends when the parent does, even by SIGKILL.
    os._exit(0)


if __name__ == "__main__":
    main()
