"""How following a script can go wrong. Any other ValueError is a slip in its code."""

from loopcap.models.local.request import Call
from loopcap.text import brief, call_text


class HaltError(Exception):
    """The script cannot go on, and writing it anew would not help. The text is for the answer."""


class PlainHaltError(HaltError):
    """Its text is the answer, if nothing was done. The model might promise instead."""

    def __init__(self, text: str = "I could not work that out.") -> None:
        super().__init__(text)


class DoubtError(Exception):
    """The model is to think. It is told the text, and `otherwise` holds if it cannot."""

    def __init__(
        self, text: str = "", otherwise: HaltError | None = None, about: Call | None = None
    ) -> None:
        super().__init__(text)
        self.otherwise, self.about = otherwise or PlainHaltError(), about


class SeveralError(PlainHaltError):
    """More than one item fits."""


class PretendedError(ValueError):
    """The script changes a result, as if that changed the thing itself."""


class HintError(ValueError):
    """A mistake that the model is told of, in a comment."""


class UnknownError(HintError):
    """The script needs something that no result so far holds."""


class FailedError(HintError):
    def __init__(self, call: Call, result: str) -> None:
        cause = brief(result.removeprefix("Error: "), 200)
        super().__init__(f"{brief(call_text(call.name, call.args), 200)} fails: {cause}")
        self.call = call

    def halt_if(self, acts: bool) -> None:
        if acts:
            raise HaltError("The rest was not done, as that call did not succeed.")
