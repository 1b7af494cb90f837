"""Watching a video: its frames go through the finder and the device to a `Doorway`."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

from bitface.console import note
from bitface.errors import PictureError
from bitface.recognition.answers import Match, Visit
from bitface.recognition.embedder import Embedder
from bitface.recognition.rule.impression import Impression
from bitface.vision.camera.video import Video
from bitface.vision.faces import Face, find_faces
from bitface.vision.live import LiveFinder
from bitface.vision.pictures import Picture

from .doorway import POOLED, Doorway, Sighting

Frames: TypeAlias = Iterable[tuple[float, Picture]]
Footage: TypeAlias = str | int | os.PathLike[str] | Frames
"""A camera's number or device, a video file or a URL; or frames, each with its time in seconds."""

_QUIET_SECONDS = 10
"""What is refused is mentioned at most this often."""


def frames_of(source: Footage) -> Frames:
    return Video(source) if isinstance(source, str | int | os.PathLike) else source


def watch(
    embedder: Embedder, frames: Frames, judge: Callable[[Impression], Match]
) -> Iterator[Visit]:
    """Each report, as soon as it is due."""
    for visit in _reports(_Lookout(embedder), Doorway(judge), frames):
        time = frames.time_of(visit.seconds) if isinstance(frames, Video) else None
        yield replace(visit, time=time)


def _reports(lookout: "_Lookout", doorway: Doorway, frames: Frames) -> Iterator[Visit]:
    try:
        for seconds, picture in frames:
            yield from doorway.frame(seconds, lookout.sightings(seconds, picture))
    except Exception:  # Whoever was there when the source failed did come.
        yield from doorway.close()
        raise
    yield from doorway.close()


class _Lookout:
    """Turns one camera's frames into sightings."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self._finder = embedder, LiveFinder(cuts=POOLED)
        self._quiet_until = -math.inf

    def sightings(self, seconds: float, picture: Picture) -> list[Sighting]:
        faces = self._faces(seconds, picture)
        if not faces or self._finder.still_frames > POOLED:  # More looks would show nothing new.
            return [Sighting(face.box, None) for face in faces]

        (seen,) = self._embedder.see_faces([faces], every=True)
        assert not isinstance(seen, PictureError)
        sightings = []
        for face, template in seen:
            if isinstance(template, PictureError):
                self._mention(seconds, template)
                sightings.append(Sighting(face.box, None))
            else:
                sightings.append(Sighting(face.box, self._embedder.impression(face, template)))
        return sightings

    def _faces(self, seconds: float, picture: Picture) -> list[Face]:
        try:
            if self._embedder.aligned:
                return find_faces(picture, aligned=True)
            return self._finder.find(seconds, picture)
        except PictureError as error:
            self._mention(seconds, error)
            return []

    def _mention(self, seconds: float, refusal: PictureError) -> None:
        if seconds >= self._quiet_until:
            note(f"{seconds:8.1f} s  {refusal}")
            self._quiet_until = seconds + _QUIET_SECONDS
