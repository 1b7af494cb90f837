"""Open-set search: who is nearest, and is that near enough to say their name?

One camera, one group or one kind of damage makes everybody look alike, strangers too. So

    score = cosine - (typicality of the face + typicality of the person) / 2

and the best score, less the doubt that the two share, must clear a bar on top of a share of the
next five scores, and another on top of a share of their sketches' overlap. docs/naming.md has the
whole rule.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitface.defaults import STRANGER_RATE
from bitface.recognition.metrics import Floats, unit

from .calibration import Calibration
from .confidence import confidence, spread, with_confidence
from .impression import Impression
from .sketch import Sketchbook, Sketching

SHORTLIST = 6
"""Only so many people, the nearest by cosine, are scored: the best, and five rivals."""
DOUBT_WEIGHT = 0.5
TIE = 0.02
"""A face that scores this nearly as well with a second person gets neither's name."""
_FEW = 4
"""So many who share a stranger's camera or damage may be enrolled before the rivals show it."""
_TWINS = 0.75
_CHUNK = 2048


@dataclass(frozen=True)
class Faces:
    """What the rule asks of each of some faces, or of some people."""

    directions: Floats
    typicality: Floats
    doubt: Floats

    @classmethod
    def of(cls, embeddings: ArrayLike, calibration: Calibration) -> Self:
        doubt, cohort = calibration.limits.doubt(embeddings), calibration.cohort
        typicality = cohort.typicality(embeddings) if cohort else np.zeros_like(doubt)
        return cls(unit(embeddings), typicality, doubt)

    def __getitem__(self, chosen: NDArray[np.intp]) -> Self:
        return type(self)(self.directions[chosen], self.typicality[chosen], self.doubt[chosen])


class Ranking(NamedTuple):
    """For each face, how the person with the best score stands."""

    person: NDArray[np.intp]
    cosine: Floats
    score: Floats
    """The best score, less the doubt."""
    allowance: Floats
    """The rivals' share, by which the bar is raised."""
    lead: Floats
    """How far the best score is ahead of the second."""


def rank(faces: Faces, people: Faces, rivals_share: float) -> Ranking:
    cosines = (faces.directions @ people.directions.T).clip(-1, 1)
    shortlist = _shortlist(cosines)
    each = np.arange(len(cosines))
    typicality = (faces.typicality[:, None] + people.typicality[shortlist]) / 2
    scores = cosines[each[:, None], shortlist] - typicality
    person = shortlist[each, scores.argmax(1)]
    ordered = -np.sort(-scores, axis=1)
    best, rivals = ordered[:, 0], ordered[:, 1:]
    # Poor pictures resemble each other, and not good ones: so a doubt counts only if both have one.
    doubt = np.sqrt(faces.doubt * people.doubt[person])
    return Ranking(
        person,
        cosines[each, person],
        score=best - DOUBT_WEIGHT * doubt,
        allowance=rivals_share * rivals.sum(1),
        lead=best - rivals.max(1, initial=-np.inf),
    )


def _shortlist(cosines: Floats) -> NDArray[np.intp]:
    count = min(SHORTLIST, cosines.shape[1])
    return np.argpartition(cosines, -count, axis=1)[:, -count:]


class Verdicts(NamedTuple):
    """For each face: a person's place in `Index.names`, their cosine, and what it must reach."""

    person: NDArray[np.intp]
    similarity: Floats
    threshold: Floats

    @property
    def named(self) -> NDArray[np.bool_]:
        return self.similarity >= self.threshold


class Index:
    """Enrolled people, each the `pool` of their pictures. `names` has one for each embedding.

    Pictures below the model's limit for enrolment are left out, and `poor` says whose they were.
    `sketching` is not asked for a person's pictures until they are the nearest to some face.
    With `overwrite`, a float32 matrix of embeddings becomes the index's own, and is not copied.
    """

    def __init__(
        self,
        names: Sequence[str],
        embeddings: ArrayLike,
        calibration: Calibration,
        sketching: Sketching = lambda places: np.empty((len(places), 0)),
        *,
        overwrite: bool = False,
    ) -> None:
        self.calibration = calibration
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        owners = np.array([numbers[name] for name in names], np.intp)
        sums = (np.asarray if overwrite else np.array)(embeddings, np.float32, order="C")
        confidences = _add_up(owners, sums, calibration.limits.to_enrol)
        good = confidences >= calibration.limits.to_enrol
        pictures = np.bincount(owners, good)

        self.poor = list(itertools.compress(names, ~good))
        self.names = list(itertools.compress(numbers, pictures))
        matched = np.flatnonzero(pictures)
        self._several = pictures[matched] > 1
        totals = np.bincount(owners, confidences * good)[matched]
        squares = np.bincount(owners, np.square(confidences * good, dtype=float))[matched]
        self._confidence = totals / pictures[matched]
        of_sums = np.empty(len(matched))
        # In place, as a second copy would be 50 MB for 100,000 people.
        for start in range(0, len(matched), _CHUNK):
            some = matched[start : start + _CHUNK]
            of_sums[start : start + len(some)] = confidence(sums[some])
            sums[start : start + len(some)] = unit(sums[some])
        self._directions: Floats = sums[: len(matched)]
        self._spread = spread(of_sums, totals, squares)
        self._sketches = Sketchbook(sketching, numbers, np.where(good, owners, -1))

    @classmethod
    def of(cls, names: Sequence[str], pictures: Impression, calibration: Calibration) -> Self:
        return cls(names, pictures.embedding, calibration, lambda places: pictures.sketch[places])

    def with_person(self, name: str, pictures: Impression) -> "Index":
        """A new index, in which these are all of that person's pictures."""
        new = Index.of([name] * len(pictures), pictures, self.calibration)
        drawn = self._sketches.drawn | {name: new._sketches[name]}
        new._sketches = replace(self._sketches, drawn=drawn)
        old = [self.names.index(name)] if name in self.names else []
        new.names = [other for other in self.names if other != name] + new.names
        new.poor = [other for other in self.poor if other != name] + new.poor
        new._several = np.append(np.delete(self._several, old), new._several)
        new._spread = np.append(np.delete(self._spread, old), new._spread)
        new._confidence = np.append(np.delete(self._confidence, old), new._confidence)
        new._directions = np.vstack([np.delete(self._directions, old, 0), new._directions])
        return new

    def embedding(self, name: str) -> Floats:
        """A person's pictures, pooled."""
        person = self.names.index(name)
        return with_confidence(self._directions[person], self._confidence[person])

    def sketch(self, person: int) -> Floats:
        """The pooled sketch of the person at this place in `names`."""
        return self._sketches[self.names[person]]

    def has_several(self, name: str) -> bool:
        return bool(self._several[self.names.index(name)])

    def bars(self, people: NDArray[np.intp], enrolled: int, rate: float) -> Floats:
        """The own bars of the `people` at these places in `names`, if so many were `enrolled`."""
        return self.calibration.own_bars(enrolled, rate, self._spread[people])

    def least_bars(self, people: NDArray[np.intp], enrolled: int, rate: float) -> Floats:
        """Their bars whatever the rivals score: those for one, as a few people share the rate.

        The rivals say nothing of a person who is the only one of their kind, or in a mask.
        """
        if not self.calibration.cohort:
            return np.full(len(people), -np.inf)
        return self.bars(people, 1, rate / min(enrolled, _FEW))

    def search(self, faces: Impression, rate: float = STRANGER_RATE) -> Verdicts:
        """Who each of N faces is, if anybody."""
        near = np.unique(_shortlist(unit(faces.embedding) @ self._directions.T))
        return self._judge(faces, near, len(self.names), rate)

    def verify(self, name: str, faces: Impression, rate: float = STRANGER_RATE) -> Verdicts:
        """Whether each of N faces is that person, judged as if nobody else were enrolled."""
        claimed = np.array([self.names.index(name)])
        return self._judge(faces, claimed, 1, rate)

    def tied(self, embedding: ArrayLike) -> list[str]:
        """Two people whom a face is very like, and equally so: likely one, enrolled twice."""
        cosines = self._directions @ unit(embedding)
        two = np.argsort(-cosines)[:2]
        if len(two) == 2 and cosines[two[1]] >= max(cosines[two[0]] - TIE, _TWINS):
            return [self.names[person] for person in two]
        return []

    def _judge(
        self, faces: Impression, near: NDArray[np.intp], enrolled: int, rate: float
    ) -> Verdicts:
        """Only the people who are `near` have their typicality worked out."""
        if not len(near):  # There are no faces.
            return Verdicts(near, np.empty(0), np.empty(0))
        calibration = self.calibration
        pooled = with_confidence(self._directions[near], self._confidence[near])
        visitors, people = Faces.of(faces.embedding, calibration), Faces.of(pooled, calibration)
        ranking = rank(visitors, people, calibration.rivals_share)
        person = near[ranking.person]

        shared = calibration.for_overlap(faces.sketch, np.array([*map(self.sketch, person)]))
        needed = np.maximum(
            self.bars(person, enrolled, rate) + ranking.allowance,
            self.least_bars(person, enrolled, rate) + shared,
        )
        margin = np.minimum(ranking.score - needed, ranking.lead - TIE)
        threshold = np.maximum(ranking.cosine - margin, calibration.floor)
        return Verdicts(person, ranking.cosine, threshold)


def _add_up(owners: NDArray[np.intp], rows: Floats, least: float) -> Floats:
    """Make row n the sum of owner n's rows of `least` confidence. Returns every row's confidence.

    Owners are numbered as they first appear, so no sum lands on a row that is yet to be read.
    """
    confidences = np.empty(len(owners), np.float32)
    for start in range(0, len(owners), _CHUNK):
        part = slice(start, start + _CHUNK)
        confidences[part] = confidence(rows[part])
        good = rows[part] * (confidences[part, None] >= least)
        rows[part] = 0
        # One index for each number is many times as fast as one for each row.
        places = owners[part, None] * rows.shape[1] + np.arange(rows.shape[1])
        np.add.at(rows.reshape(-1), places.ravel(), good.ravel())
    return confidences
