"""All that the naming rule needs to know of a model. `bitface train` measures it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bitface.recognition.metrics import Floats

from .cohort import Cohort
from .confidence import Limits
from .sketch import Sketcher, overlap

RATES = (0.03, 0.003, 0.0003)
"""The shares of strangers named at which a model's bars are measured."""
_ALIKE = 0.5
"""Pictures that differ by less than this share of the `usual_spread` may be from one camera."""


@dataclass(frozen=True)
class Calibration:
    """A *bar* is the score that lets some share of strangers through.

    A model in format 1 has only the first four fields.
    """

    people: int
    """So many were held out to measure it."""
    sizes: Sequence[int] = ()
    bars: Sequence[Sequence[float]] = ()
    """`bars[i][j]` lets `RATES[j]` of strangers through with `sizes[i]` people enrolled."""
    floor: float = -1.0
    """If too few people were held out, the cosine itself must reach this. Any bars, cohort and
    sketcher are then those of the model that this one was fine-tuned from."""
    bars_of_several: Sequence[Sequence[float]] = ()
    """As `bars`, for a person enrolled from varied pictures. It may end at a smaller size."""
    usual_spread: float = 1.0
    """The median spread of the people on whom those were measured. A person's *spread* is 1 less
    the mean cosine between their pictures. With no `bars_of_several`, it is next to nothing."""
    pooling_gain: float = 0.0
    """So much higher does a stranger score against several pictures from the stranger's own camera
    than against one: pooling takes out their noise, and leaves what the camera gives every face."""
    rivals_share: float = 0.1
    """So much of each rival's score is added to the bar."""
    overlap_share: float = 0.0
    """So much of the overlap of a face's and a person's sketches is added to the bar for one."""
    cohort: Cohort | None = None
    sketcher: Sketcher | None = None
    limits: Limits = field(default_factory=Limits)

    @property
    def warning(self) -> str | None:
        if self.floor <= -1:
            return None
        return (
            f"this model had too few people to calibrate a stranger rate ({self.people} held out), "
            f"so it names a face only at a similarity of {self.floor:.2f} or more"
        )

    def bar(self, enrolled: int, rate: float, *, several: bool = False) -> float:
        """Interpolated on log scales. Beyond the measurements, it goes on as it ended."""
        rows = self.bars_of_several if several and self.bars_of_several else self.bars
        if not rows:
            return -math.inf
        at_rate = [_extend(-math.log(rate), -np.log(RATES), row) for row in rows]
        return _extend(math.log(enrolled), np.log(self.sizes[: len(rows)]), at_rate)

    def own_bars(self, enrolled: int, rate: float, spreads: Floats) -> Floats:
        """The bars of people whose pictures have these `spreads`.

        Copies count as one picture. Pictures that differ a little may share a camera with a
        stranger's, and need the `pooling_gain` on top. Only the bar for one enrolled gets it: in a
        larger gallery, it comes with the rivals' scores. The more the pictures differ beyond that,
        the nearer the bar is to that of several, if that was measured.
        """
        one = self.bar(enrolled, rate)
        alike = one + self.pooling_gain if enrolled == 1 else one
        varied = self.bar(enrolled, rate, several=True) if self.bars_of_several else alike
        bars: Floats = np.interp(spreads / self.usual_spread, (0, _ALIKE, 1), (one, alike, varied))
        return bars

    def for_overlap(self, sketches: Floats, others: Floats) -> Floats:
        """So much is added to the bar for one, between pictures with these sketches."""
        return self.overlap_share * overlap(sketches, others)


def _extend(x: float, xs: Floats, ys: Sequence[float]) -> float:
    """Linear interpolation that goes on beyond both ends, but never falls beyond the last."""
    inside = float(np.interp(x, xs, ys))
    if x < xs[0]:
        return inside + float((x - xs[0]) * (ys[1] - ys[0]) / (xs[1] - xs[0]))
    return inside + float(max(0, x - xs[-1]) * max(0, ys[-1] - ys[-2]) / (xs[-1] - xs[-2]))
