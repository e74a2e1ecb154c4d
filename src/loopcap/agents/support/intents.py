"""What a message asks for, learnt from the worked examples by kernel ridge regression."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from loopcap.models.embeddings import embed
from loopcap.models.examples import Example

_SHARPNESS = 2.0
_SMOOTHING = 0.3

Matrix = NDArray[np.float32]


class Intents:
    """An intent is the name of an example's tool, or else its answer."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._requests = [example.request for example in examples]
        self._labels = [example.tool or example.answer or "" for example in examples]
        self._names = list(dict.fromkeys(self._labels))

    def scores(self, message: str) -> dict[str, float]:
        """Each intent's score, best first. They add up to about 1 for a familiar message."""
        known, weights = self._fitted
        found = (_kernel(embed([message]), known) @ weights)[0].tolist()
        return dict(sorted(zip(self._names, found, strict=True), key=lambda pair: -pair[1]))

    @cached_property
    def _fitted(self) -> tuple[Matrix, Matrix]:
        known = embed(self._requests)
        wanted = np.array([[label == name for name in self._names] for label in self._labels])
        smoothed = _kernel(known, known) + _SMOOTHING * np.eye(len(known))
        return known, np.linalg.solve(smoothed, wanted.astype(float)).astype(np.float32)


def _kernel(left: Matrix, right: Matrix) -> Matrix:
    return np.exp(_SHARPNESS * (left @ right.T - 1))
