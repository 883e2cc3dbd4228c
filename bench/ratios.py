"""Ratios of mean times, with their 95% confidence intervals."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness import Timing

# The 97.5th percentile of Student's t, by degrees of freedom. Others take the next entry down.
_STUDENT = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306}
_STUDENT |= {9: 2.262, 11: 2.201, 14: 2.145, 19: 2.093, 29: 2.045, 59: 2.001}


@dataclass(frozen=True)
class Ratio:
    value: float
    # Half the interval's width, in the ratio's logarithm. One turn gives none.
    margin: float | None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.margin is None:
            return None
        return self.value * math.exp(-self.margin), self.value * math.exp(self.margin)

    def __str__(self) -> str:
        return describe(self.value, self.interval)


def describe(value: float, interval: Sequence[float] | None) -> str:
    return f"{value:.2f}" + (" ({:.2f} to {:.2f})".format(*interval) if interval else "")


def ratio_of(theirs: Timing, ours: Timing) -> Ratio:
    """One mean time over another.

    Steps in a row are not independent, so each turn is one observation. The sides' turns are
    paired, which cancels whatever slowed both. The standard error is the delta method's.
    """
    their_mean, our_mean = theirs.mean, ours.mean
    gaps = [
        statistics.fmean(a) / their_mean - statistics.fmean(b) / our_mean
        for a, b in zip(theirs.turns, ours.turns)
    ]
    if len(gaps) < 2:
        return Ratio(their_mean / our_mean, None)
    factor = _STUDENT[max(freedom for freedom in _STUDENT if freedom < len(gaps))]
    return Ratio(their_mean / our_mean, factor * statistics.stdev(gaps) / math.sqrt(len(gaps)))


def geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    """Of ratios that were measured apart, so that their errors are independent."""
    margins = [ratio.margin for ratio in ratios if ratio.margin is not None]
    margin = math.hypot(*margins) / len(ratios) if len(margins) == len(ratios) else None
    return Ratio(statistics.geometric_mean(ratio.value for ratio in ratios), margin)
