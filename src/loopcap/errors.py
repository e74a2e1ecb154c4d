"""The errors that loopcap raises. Each message names the cause and the cure."""


class LoopcapError(Exception):
    """The base of every error that loopcap raises on purpose."""


class UsageError(LoopcapError, ValueError):
    """Bad usage or input. Nothing was changed."""


class NotFoundError(UsageError):
    """No thread, run or ticket has that id."""


class StoreError(LoopcapError):
    """The database cannot be read or written."""


class LockedError(StoreError):
    """Someone else holds a lock, which is worth waiting for up to `patience` seconds."""

    patience = 0.0


class ModelError(LoopcapError):
    """The model cannot be loaded or gave no usable reply."""


class PromptTooLongError(ModelError):
    """The prompt does not fit the model's window; a shorter one may."""


class ToolError(LoopcapError):
    """Raise this in a tool to tell the model that the call failed and that nothing happened."""


class Ask(Exception):
    """Raise this in a tool, before it has done anything, to make the run wait for an answer.

    `resume(answers={id: answer})` then gives the call its result.
    """

    def __init__(self, question: str) -> None:
        super().__init__(question)
        self.question = question


class Retry(Exception):
    """Raise or return this in `review_answer` to send the model back, with the reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
