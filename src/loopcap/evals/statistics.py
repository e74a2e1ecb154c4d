"""How sure a pass rate is, and whether a fall in it is more than chance."""

import math
from collections.abc import Iterable

Tally = tuple[int, int]  # tries that were right, and all tries
_Z = 1.959964


def wilson_interval(rate: float, cases: int) -> tuple[float, float]:
    """Return the 95% interval. Tries of one case are alike, so a case counts once."""
    spread = _Z**2 / cases
    half = _Z * math.sqrt((rate * (1 - rate) + spread / 4) / cases)
    middle = rate + spread / 2
    return max(0, (middle - half) / (1 + spread)), min(1, (middle + half) / (1 + spread))


def chance_of_fall(pairs: Iterable[tuple[Tally, Tally]]) -> float:
    """Return how often an unchanged agent would do this badly, from each case's before and after.

    This is the exact permutation test within cases: if nothing changed, a case's right tries
    could as well have fallen on either side. With one try a side, it is the sign test.
    """
    chances, observed = [1.0], 0
    for (right_before, before), (right_now, now) in pairs:
        right, tries = right_before + right_now, before + now
        least = max(0, right - before)
        ways = [
            math.comb(right, k) * math.comb(tries - right, now - k) / math.comb(tries, now)
            for k in range(least, min(right, now) + 1)
        ]
        if len(ways) > 1:
            chances, observed = _convolve(chances, ways), observed + right_now - least
    return min(1.0, sum(chances[: observed + 1]))


def _convolve(chances: list[float], ways: list[float]) -> list[float]:
    # Not NumPy's, which the slim install lacks.
    total = [0.0] * (len(chances) + len(ways) - 1)
    for shift, way in enumerate(ways):
        for position, chance in enumerate(chances, shift):
            total[position] += chance * way
    return total
