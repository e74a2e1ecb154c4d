"""What the gauntlet gives each library: settings, the shop's tools, and a form for the result."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

INSTRUCTIONS = "Help with orders."
MAX_CALLS = 16
RETRIES = 3
NEEDS_APPROVAL = "guarded"
TIMEOUTS = {"slow": 1, "stall": 1}
READ_ONLY = ("explode", "stall", "chapter", "huge")


@dataclass
class End:
    status: str  # answered, waiting or stopped; the gauntlet adds died and hung
    answer: str = ""
    pending: list[str] = field(default_factory=list)
    seconds: float = 0


@dataclass
class Job:
    url: str
    folder: Path
    model: str = ""
    cycles: int = 8
    seconds: float = 15
    window: int = 16_000  # in tokens, for libraries that trim to a stated size
    messages: int = 0  # sent on this thread so far

    @property
    def db(self) -> str:
        return str(self.folder / "threads.db")

    @property
    def ledger(self) -> list[str]:
        return (self.folder / "ledger").read_text().split()

    @property
    def tools(self) -> list[Callable[[str], Awaitable[str]]]:
        async def refund(order_id: str) -> str:
            """Refund an order."""
            with (self.folder / "ledger").open("a") as ledger:
                ledger.write(f"{order_id}\n")
            return f"refunded {order_id}"

        async def guarded(order_id: str) -> str:
            """Refund an order once a person agrees."""
            await asyncio.sleep(0.5)  # so that two approvals at once really overlap
            return await refund(order_id)

        async def fatal(order_id: str) -> str:
            """Refund an order; the process dies right after the second refund."""
            result = await refund(order_id)
            if len(self.ledger) == 2:
                await asyncio.sleep(1)  # Whatever has finished can be saved.
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        async def slow(order_id: str) -> str:
            """Refund an order, then never report back."""
            await refund(order_id)
            return await stall(order_id)

        async def explode(order_id: str) -> str:
            """Raise."""
            raise RuntimeError("the warehouse is offline")

        async def stall(order_id: str) -> str:
            """Never return."""
            return await asyncio.sleep(600, "late")

        async def chapter(order_id: str) -> str:
            """Return about 4 kB."""
            (self.folder / f"chapter-{order_id}").touch()
            return f"{order_id} is on its way. " * 170

        async def huge(order_id: str) -> str:
            """Return 5 MB."""
            return "word " * 1_000_000

        return [refund, guarded, fatal, slow, explode, stall, chapter, huge]
