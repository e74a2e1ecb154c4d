"""What an agent asks of the server or the worker that hosts it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from loopcap.store import helpdesk
from loopcap.store.database import Database
from loopcap.store.records import RunRecord


@dataclass(frozen=True)
class Serving:
    """By default only operators reach an agent, and they decide on all that waits."""

    has_users: bool = False  # end users may talk to it, each on threads that they own
    owner_key: str | None = None  # the key of the context that must name the owner
    confirms: Collection[str] = ()  # tools that the owner approves, by replying yes or no
    questions: Collection[str] = ()  # tools whose questions the owner answers
    words_hand_offs: bool = False  # its answer to an escalation is written for end users
    title: str = "Assistant"
    greeting: str = "Write a message to begin."
    exchange: Callable[[sa.Connection, RunRecord], list[helpdesk.Message]] = helpdesk.exchange
    started: Callable[[Database], object] | None = None  # called when its host starts
    tests: Callable[..., dict[str, Any]] | None = None  # gives a page of the console's heat map
