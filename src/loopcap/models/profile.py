"""The named facts about a model that switch loopcap's mechanisms on."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Profile:
    window: int | None = None  # input tokens, if known
    price: tuple[float, float] | None = None  # dollars for a million tokens, if not a listed one
    grammars: bool = False  # its reply can be held to a JSON schema or a grammar
    thinking: bool = False  # it can be asked to think for one turn, with `think=True`
    needs_grounding: bool = False  # it invents ids and figures, so code checks them
    picks_examples: bool = False  # it takes `examples`, and puts them in its prompt itself
    images: bool = True  # it can be shown images and PDFs
