"""From the faces in each frame to a report for each visit.

A face is followed from frame to frame by its place and its embedding. Its latest frames are pooled
and judged again at each new one, so it is named as soon as it is seen well enough.
"""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bitface.recognition.answers import Match, Visit
from bitface.recognition.metrics import Floats, unit
from bitface.recognition.rule.impression import Impression
from bitface.vision.faces import Box

CHANCES = 10
"""A stranger who lingers is judged many times, so each time at the stranger rate over this."""
POOLED, FEWEST = 8, 3
"""So many of a face's latest frames are pooled. With fewer than `FEWEST`, it is not reported."""

_PATIENCE_SECONDS = 1.5
"""A visit that has no name after so long is reported without one."""
_GONE_SECONDS, _GONE_FRAMES = 2.0, 2
"""A visit ends when it has been missed for both so long and so many frames."""
_LOST_SECONDS = 10.0
"""It also ends if no frame comes for so long."""
SAME_HERE, SAME_ELSEWHERE = 0.45, 0.6
"""The cosines at which a face continues a visit: at its last place, and anywhere else. On ORL, 98
in 100 pairs of two people are below the first, and as many pairs of one person above it."""


class Sighting(NamedTuple):
    box: Box
    impression: Impression | None
    """None if the face was refused, or is not worth another look. It only keeps a visit going."""


@dataclass(eq=False)
class _Track:
    """One face, as it has been followed."""

    began: float
    box: Box
    total: Floats
    """The sum of all its embeddings."""
    seen: float = 0.0
    missed: int = 0
    latest: deque[Impression] = field(default_factory=lambda: deque(maxlen=POOLED))
    match: Match | None = None
    number: int = 0
    """Its visit's, once that has been reported."""
    names: set[str] = field(default_factory=set)

    def affinity(self, sighting: Sighting) -> float:
        """0 or more if the sighting may be of this face, and the more the likelier."""
        here = self.box.overlaps(sighting.box)
        if sighting.impression is None:
            return 0 if here else -1
        known = unit([self.total, *(each.embedding for each in self.latest)])
        likeness = float(np.max(known @ unit(sighting.impression.embedding)))
        return likeness - (SAME_HERE if here else SAME_ELSEWHERE)

    def is_gone(self, seconds: float) -> bool:
        limit = _GONE_SECONDS if self.missed >= _GONE_FRAMES else _LOST_SECONDS
        return seconds - self.seen > limit


class Doorway:
    """Give it each frame's faces, in order. `judge` says whose a pool of frames is."""

    def __init__(self, judge: Callable[[Impression], Match]) -> None:
        self._judge = judge
        self._tracks: list[_Track] = []
        self._numbers = itertools.count(1)

    def frame(self, seconds: float, sightings: Sequence[Sighting]) -> list[Visit]:
        """The reports that are due with this frame."""
        visits = self._report_strangers([t for t in self._tracks if t.is_gone(seconds)])
        self._tracks = [track for track in self._tracks if not track.is_gone(seconds)]

        for track in self._tracks:
            track.missed += 1
        for track, (box, impression) in self._follow(seconds, sightings):
            track.box, track.seen, track.missed = box, seconds, 0
            if impression is not None:
                track.total = track.total + impression.embedding
                track.latest.append(impression)
                visits += self._report_name(track, seconds)

        waited = [track for track in self._tracks if seconds - track.began >= _PATIENCE_SECONDS]
        return sorted(visits + self._report_strangers(waited), key=lambda visit: visit.seconds)

    def close(self) -> list[Visit]:
        """The reports that are due because the video has ended."""
        return self._report_strangers(self._tracks)

    def _follow(
        self, seconds: float, sightings: Sequence[Sighting]
    ) -> list[tuple[_Track, Sighting]]:
        """Pair tracks and sightings, the likeliest first. A new face gets a new track."""
        affinities = {
            (track, place): track.affinity(sighting)
            for track in self._tracks
            for place, sighting in enumerate(sightings)
        }
        followed: dict[int, _Track] = {}
        for track, place in sorted(affinities, key=affinities.__getitem__, reverse=True):
            both_free = place not in followed and track not in followed.values()
            if both_free and affinities[track, place] >= 0:
                followed[place] = track
        for place, (box, impression) in enumerate(sightings):
            if place not in followed and impression is not None:
                followed[place] = _Track(seconds, box, np.zeros_like(impression.embedding))
                self._tracks.append(followed[place])
        return [(track, sightings[place]) for place, track in followed.items()]

    def _report_name(self, track: _Track, seconds: float) -> list[Visit]:
        if len(track.latest) < FEWEST:
            return []
        track.match = self._judge(Impression.stack(track.latest).pooled())
        name = track.match.name
        if not name or name in track.names:
            return []
        if track.names:  # Somebody else, who looks alike, has stepped into the same place.
            track.began, track.number = seconds, 0
        is_news = not any(name in other.names for other in self._tracks)
        track.names.add(name)
        return [self._report(track)] if is_news else []

    def _report_strangers(self, tracks: list[_Track]) -> list[Visit]:
        return [self._report(t) for t in tracks if t.match and not t.number and not t.names]

    def _report(self, track: _Track) -> Visit:
        assert track.match and track.match.similarity is not None
        track.number = track.number or next(self._numbers)
        name, similarity = track.match.name, track.match.similarity
        return Visit(track.began, name, similarity, len(track.latest), track.number)
