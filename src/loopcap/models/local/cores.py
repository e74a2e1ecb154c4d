"""How many cores llama.cpp gets, and how its threads wait for each other."""

import contextlib
import math
import os
import time
from pathlib import Path

from loopcap.errors import UsageError
from loopcap.text import brief

# OpenMP's threads spin at each barrier, then sleep. With free cores, a short spin writes a quarter
# slower than a long one. Once another program wants a core, a long one is four times slower.
SHORT_SPIN, LONG_SPIN = "3000", "30000"
_LOOKS = 5


def setting(name: str, default: int, allowed: range) -> int:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and len(text) < 10 and int(text) in allowed):
        raise UsageError(
            f"{name} is {brief(text, 40)!r}. "
            f"Unset it, or give a whole number from {allowed[0]} to {allowed[-1]}."
        )
    return int(text) if text else default


def thread_count() -> int:
    """LOOPCAP_THREADS, or every core that this process and its container may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return setting("LOOPCAP_THREADS", min(cores, 512), range(1, 513))


def are_free(threads: int) -> bool:
    """Whether each thread would have a core of its own just now. Only Linux tells."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        for _ in range(_LOOKS):  # A task that runs for a moment is no rival.
            if _other_running_tasks() + threads <= (os.cpu_count() or 1):
                return True
            time.sleep(0.02)
    return False


def _other_running_tasks() -> int:
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
