"""Enrol some people, and let everybody come to the door."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bitface.defaults import STRANGER_RATE
from bitface.recognition.metrics import Floats
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.confidence import confidence
from bitface.recognition.rule.impression import Impression
from bitface.recognition.rule.scoring import Index

SPLITS = 20

People: TypeAlias = Mapping[str, Sequence[Impression | None]]
"""Each person has an impression for each photo, or None for a refused one."""


@dataclass(frozen=True)
class OpenSet:
    """Over all splits, how far each visit was above its threshold.

    A refused photo, or a wrong nearest person, is infinitely far below.
    """

    enrolled: int
    known: Floats
    strangers: Floats

    @property
    def named_right(self) -> float | None:
        return float((self.known >= 0).mean()) if len(self.known) else None

    @property
    def strangers_named(self) -> float:
        return float((self.strangers >= 0).mean())


def open_set(
    people: People,
    calibration: Calibration,
    enrolled: int,
    photos: int,
    rate: float = STRANGER_RATE,
    *,
    visits: People | None = None,
    beside: Sequence[tuple[str, Impression]] = (),
) -> OpenSet | None:
    """In each split, `enrolled` people are enrolled from `photos` photos that enrolment accepts.

    People with more usable photos than that are chosen if there are enough of them, so that they
    have some left to be named by. `visits` has other versions of the same photos to come with, such
    as damaged ones. `beside` are pictures of other people, whom every split's gallery holds too.
    """
    usable = {name: _usable(own) for name, own in people.items()}
    least = calibration.limits.to_enrol
    fit = {
        name: {n for n in own if confidence(own[n].embedding) >= least}
        for name, own in usable.items()
    }
    enrollable = [name for name in people if fit[name]]
    enrolled = min(enrolled, len(enrollable), sum(map(bool, usable.values())) // 2)
    if not enrolled:
        return None
    choices = (
        [name for name in enrollable if len(usable[name]) > count and len(fit[name]) >= count]
        for count in (photos, 1, 0)
    )
    candidates = next(names for names in choices if len(names) >= enrolled)

    coming = [(name, n, e) for name, own in (visits or people).items() for n, e in enumerate(own)]
    owners = np.array([name for name, _, _ in coming])
    judged = np.array([face is not None for _, _, face in coming])
    seen = [face for _, _, face in coming if face is not None]
    faces = Impression.stack(seen) if seen else None

    known, strangers = [], []
    for split in range(SPLITS):
        rng = np.random.default_rng(split)
        given = {}
        for name in (candidates[i] for i in rng.choice(len(candidates), enrolled, replace=False)):
            shuffled = [n for n in rng.permutation(list(usable[name])) if n in fit[name]]
            for n in shuffled[: max(1, min(photos, len(usable[name]) - 1))]:
                given[name, n] = usable[name][n]
        names = [name for name, _ in [*given, *beside]]
        pictures = Impression.stack([*given.values(), *(picture for _, picture in beside)])
        index = Index.of(names, pictures, calibration)

        margins, right = np.full(len(coming), -np.inf), np.zeros(len(coming), bool)
        if faces:
            person, similarity, threshold = index.search(faces, rate)
            margins[judged] = similarity - threshold
            right[judged] = np.array(index.names)[person] == owners[judged]
        stranger = ~np.isin(owners, names)
        new = np.array([(name, n) not in given for name, n, _ in coming])
        known.append(np.where(right, margins, -np.inf)[~stranger & new])
        strangers.append(margins[stranger])
    return OpenSet(enrolled, np.concatenate(known), np.concatenate(strangers))


def _usable(photos: Sequence[Impression | None]) -> dict[int, Impression]:
    return {number: photo for number, photo in enumerate(photos) if photo is not None}
