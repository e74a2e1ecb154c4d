"""The reasons why the desk does not act."""

from typing import Literal

from loopcap.errors import ToolError

Code = Literal[
    "unknown_order",
    "unknown_item",
    "unclear",
    "quantity",
    "already_cancelled",
    "already_refunded",
    "already_returned",
    "status",
    "window_closed",
    "whole_order_only",
    "changed",
    "declined",
    "awaiting_approval",
    # These come with `NeedsPerson`.
    "sums",
    "partly_sent",
    "unconfirmed",
    "approval",
    "undo",
    "backend",
]


class Refusal(ToolError):
    """Nothing was done. `code` says why to a program, and the message says it to the customer."""

    def __init__(self, message: str, code: Code = "backend") -> None:
        super().__init__(message)
        self.code = code


class NeedsPerson(Refusal):
    """A person must decide. The message is for their ticket, not for the customer."""

    MARK = "A person must look at this."

    def __str__(self) -> str:
        return f"{self.MARK} {super().__str__()}"
