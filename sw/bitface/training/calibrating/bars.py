"""Measuring the naming rule's bars, on people whom the network has never seen.

A trial enrols some people of a *crowd*, and lets others of it come as strangers. A crowd is
everybody, or it is *narrow*: it stands for one group, one camera or one kind of damage. The worst
kind of crowd sets the bar. A person who is enrolled from varied photos has no one camera to share
with a stranger, so their bars come from everybody and from groups alone.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from bitface.recognition.metrics import Floats, unit
from bitface.recognition.rule.calibration import RATES, Calibration
from bitface.recognition.rule.confidence import confidence, spread
from bitface.recognition.rule.impression import Impression
from bitface.recognition.rule.scoring import Faces, rank

SIZES = (1, 2, 3, 4, 5, 6, 8, 12, 20, 50, 150, 400, 1000)
SEVERAL = 3
"""So many photos stand for several."""

_GROUP_SHARE = 0.2
"""So many of the people, those most like one of them, stand for a group."""
_NARROW_MARGIN = 2
"""A narrow crowd may have this many times the rate."""
_FEWEST_STRANGERS, _MOST_STRANGERS = 20, 100
_FEWEST_TRIALS, _ENROLMENTS = 200, 2000
_FEWEST_SCORES, _FEWEST_JUDGED = 2000, 100
_TAIL = 0.03
"""The share of strangers' scores that the tail is fitted to."""
_MEAN_EXCESS = 0.387
"""That share of a normal distribution lies, on average, so many deviations beyond its start."""
_MOST_RELIEF = 0.07
"""Varied pictures lower a bar by no more than this, as they may yet all be damaged alike."""
_LEAST_SPREAD, _MOST_SPREAD = 0.01, 0.9
"""The usual spread is 0 in a set whose photos are copies, and 1 if the network has learnt nothing.
Either would end in a division by 0."""


@dataclass(frozen=True)
class People:
    """Each person's photos. As a stranger, a person comes with the first."""

    photos: Sequence[Impression]
    thumbnails: Floats | None = None
    """Each first photo, so small that it shows pose and light but nobody in particular."""


def measure(
    everybody: People, damaged: Sequence[Sequence[People]], rule: Calibration
) -> Calibration:
    """`rule`, which has the cohort and the limits, with its bars.

    `damaged` has some crowds for each kind of damage.
    """
    rng = np.random.default_rng(0)
    of_one = _of_one(everybody, damaged, rule, rng)
    rule = dataclasses.replace(rule, sizes=SIZES[: len(of_one)], bars=of_one)

    several = [own for own in everybody.photos if len(_fit(own, rule)) >= SEVERAL]
    if len(several) < SIZES[1] + _FEWEST_STRANGERS:
        # Nothing shows what varied pictures are, so any that differ count as one camera's.
        return dataclasses.replace(rule, usual_spread=_LEAST_SPREAD)
    door = _Door(everybody, rule, SEVERAL, rng)
    spreads = [_spread(_fit(own, rule).embedding[:SEVERAL]) for own in several]
    usual = float(np.median(spreads).clip(_LEAST_SPREAD, _MOST_SPREAD))
    noise_to_signal = usual / (1 - usual)  # The more noise, the more there is for pooling to gain.
    of_several = [
        _highest([*_of_wide_crowds(door, size), np.array(row) - _MOST_RELIEF])
        for size, row in zip(door.sizes, of_one, strict=False)
    ]
    return dataclasses.replace(
        rule,
        bars_of_several=of_several,
        usual_spread=round(usual, 4),
        pooling_gain=round(rule.pooling_gain * max(noise_to_signal, 1), 4),
    )


def _of_one(
    everybody: People,
    damaged: Sequence[Sequence[People]],
    rule: Calibration,
    rng: np.random.Generator,
) -> list[list[float]]:
    """The bars for people whose pictures may share a camera, or its faults, with a stranger's."""
    door = _Door(everybody, rule, 1, rng)
    damaged_doors = [[_Door(crowd, rule, 1, rng) for crowd in crowds] for crowds in damaged]
    likenesses = [door.strangers.directions]  # One camera makes faces alike, and pictures too.
    if everybody.thumbnails is not None:
        likenesses.append(unit(everybody.thumbnails - everybody.thumbnails.mean(0)))

    rows = []
    for size in door.sizes:
        bars = _of_wide_crowds(door, size)
        bars += [_bars(door.among_alike(size, looks), _NARROW_MARGIN) for looks in likenesses]
        for doors in damaged_doors if size == 1 else ():  # That bar holds in every gallery.
            trials = (scores for each in doors for scores in each.in_turns())
            bars.append(_bars(trials, _NARROW_MARGIN))
        rows.append(_highest(bars))
    return rows if len(rows) > 1 else []


def _of_wide_crowds(door: "_Door", size: int) -> list[Floats]:
    """The bars that everybody needs, and that one group does."""
    one_group = door.among_alike(size, door.strangers.directions, _GROUP_SHARE)
    return [_bars(door.at_random(size)), _bars(one_group, _NARROW_MARGIN)]


def _highest(bars: Sequence[Floats]) -> list[float]:
    row: list[float] = np.max(bars, axis=0).astype(float).round(4).tolist()
    return row


def _bars(trials: Iterator[Floats], share_of_rate: float = 1) -> Floats:
    """A bar for each of `RATES`, from a normal tail that is fitted to the highest scores.

    The few scores beyond a rate's own quantile are those of a few pairs, and so are mostly luck.
    """
    scores = np.concatenate([np.empty(0), *trials])
    judged = np.sort(scores[np.isfinite(scores)])
    if len(judged) < _FEWEST_JUDGED:
        return np.full(len(RATES), -np.inf)
    count = math.ceil(_TAIL * len(judged))
    start = judged[-count - 1]
    deviation = (judged[-count:].mean() - start) / _MEAN_EXCESS
    # If enrolment refuses nearly all of a crowd, the worst of the few left must not set the bar.
    judged_share = len(judged) / max(len(scores), _FEWEST_SCORES)
    beyond = [min(rate * share_of_rate / judged_share, 0.5) for rate in RATES]
    bars: Floats = start + deviation * np.array([_z(share) - _z(_TAIL) for share in beyond])
    return bars


def _z(share: float) -> float:
    """How many deviations above its mean a normal distribution has this share left."""
    return NormalDist().inv_cdf(1 - share)


def _fit(photos: Impression, rule: Calibration) -> Impression:
    """Those that may be enrolled."""
    return photos[confidence(photos.embedding) >= rule.limits.to_enrol]


def _spread(photos: Floats) -> Floats:
    each = confidence(photos)
    return spread(confidence(photos.sum(0)), each.sum(), np.square(each).sum())


def _trials(size: int) -> int:
    return max(_FEWEST_TRIALS, _ENROLMENTS // size)


class _Door:
    """Gives strangers' scores, a trial at a time, less the rivals' share or the overlap's."""

    def __init__(
        self, people: People, rule: Calibration, photos: int, rng: np.random.Generator
    ) -> None:
        firsts = Impression.stack(own[0] for own in people.photos)
        self.strangers, self._rng = Faces.of(firsts.embedding, rule), rng
        self._rule = rule
        self._refused = confidence(firsts.embedding) < rule.limits.to_name
        good = [_fit(own, rule)[:photos] for own in people.photos]
        self._fit = np.array([len(own) == photos for own in good])
        self.enrollable = np.flatnonzero(self._fit)
        self.sizes = [size for size in SIZES if size + _FEWEST_STRANGERS <= len(self.enrollable)]
        pooled = Impression.stack(
            own.pooled() if own else first for own, first in zip(good, firsts, strict=True)
        )
        self._enrolled = Faces.of(pooled.embedding, rule)
        self._strangers_sketches, self._enrolled_sketches = firsts.sketch, pooled.sketch

    def at_random(self, size: int) -> Iterator[Floats]:
        for _ in range(_trials(size)):
            yield self._trial(np.arange(len(self._fit)), size)

    def among_alike(self, size: int, looks: Floats, share: float = 0) -> Iterator[Floats]:
        """Each crowd is those whose `looks` are most like one person's.

        They are that `share` of everybody, or as few more as will do.
        """
        for anchor in self._rng.choice(self.enrollable, _trials(size)):
            nearest = np.argsort(-(looks @ looks[anchor]))
            enough = int(np.flatnonzero(self._fit[nearest])[size - 1]) + 1 + _FEWEST_STRANGERS
            yield self._trial(nearest[: max(enough, int(share * len(looks)))], size)

    def in_turns(self) -> Iterator[Floats]:
        """Each person is enrolled alone."""
        for enrolled in self.enrollable[:, None]:
            yield self._scores(np.delete(np.arange(len(self._fit)), enrolled), enrolled)

    def _trial(self, crowd: NDArray[np.intp], size: int) -> Floats:
        crowd = self._rng.permutation(crowd)
        places = np.flatnonzero(self._fit[crowd])[:size]
        others = self._rng.permutation(np.delete(crowd, places))
        return self._scores(others[:_MOST_STRANGERS], crowd[places])

    def _scores(self, strangers: NDArray[np.intp], enrolled: NDArray[np.intp]) -> Floats:
        ranking = rank(self.strangers[strangers], self._enrolled[enrolled], self._rule.rivals_share)
        allowance = ranking.allowance
        if len(enrolled) == 1:
            sketches = self._strangers_sketches[strangers], self._enrolled_sketches[enrolled]
            allowance = self._rule.for_overlap(*sketches)
        return np.where(self._refused[strangers], -np.inf, ranking.score - allowance)
