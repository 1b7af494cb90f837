"""From pictures to templates: find the faces, refuse the poor ones, and run the rest."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitface.driver.runner import Device, Runner, Template
from bitface.errors import DeviceError, PictureError
from bitface.network.model import Pixels
from bitface.vision import quality
from bitface.vision.batch import Found, find_in_all
from bitface.vision.crops import Crop
from bitface.vision.faces import ANY_TURN, UPRIGHT, Face
from bitface.vision.pictures import Picture

from .metrics import Floats
from .profile import FaceProfile
from .rule.confidence import confidence
from .rule.impression import Impression

T = TypeVar("T")
Seen: TypeAlias = list[tuple[Face, Template | PictureError]] | PictureError
"""What became of a picture: its faces, each with a template or refused; or why it has none."""


class Portrait(NamedTuple):
    """A face that was not refused."""

    face: Face
    template: Template


class Embedder:
    """The half of a board that knows nobody. Threads may share it."""

    def __init__(self, runner: Runner, *, aligned: bool) -> None:
        self.model, self.inference, self.device = runner.model, runner.inference, runner.device
        self.runner = Runner(_InTurns(runner.device), runner.model, runner.inference)
        self.aligned = aligned

    @cached_property
    def profile(self) -> FaceProfile:
        return FaceProfile.of(self.model)

    def see(
        self,
        pictures: Iterable[Picture],
        *,
        every: bool = False,
        judge: bool = True,
        live: bool = False,
    ) -> Iterator[Seen]:
        """For each picture in order, its main face or `every` face, with their templates.

        `judge` refuses poor faces. `live` pictures are a camera's: they are upright, and at most
        one is read ahead. For others, all cores share the search.
        """
        down_to, turns = 0.0 if every else 1.0, UPRIGHT if live else ANY_TURN
        found = find_in_all(pictures, aligned=self.aligned, down_to=down_to, live=live, turns=turns)
        return self.see_faces(found, every=every, judge=judge, live=live)

    def main_faces(
        self, pictures: Iterable[Picture], *, judge: bool = True
    ) -> Iterator[Portrait | PictureError]:
        """As `see`, for the main face only."""
        return map(main_face, self.see(pictures, judge=judge))

    def subjects(
        self, pictures: Iterable[Picture], *, force: bool = False, live: bool = False
    ) -> Iterator[Portrait | PictureError]:
        """As `main_faces`, if they are good enough to enrol.

        Unless by `force`, a picture is refused if it is unclear which face is meant.
        """
        found = find_in_all(
            pictures,
            aligned=self.aligned,
            down_to=quality.RIVAL,
            live=live,
            turns=UPRIGHT if live else ANY_TURN,
            subject=not force,
        )
        unrivalled = found if force else map(_unless_rivalled, found)
        return map(main_face, self.see_faces(unrivalled, enrolling=True, live=live))

    def see_faces(
        self,
        found: Iterable[Found],
        *,
        every: bool = False,
        enrolling: bool = False,
        judge: bool = True,
        live: bool = False,
    ) -> Iterator[Seen]:
        """As `see`, for pictures whose faces have been found. `enrolling` asks more of a face."""

        def prepare(faces: Found) -> tuple[dict[Face, str | None] | PictureError, list[Pixels]]:
            """Each face with its fault, and the pixels of those that have none."""
            if isinstance(faces, PictureError):
                return faces, []
            faults = {f: quality.fault(f) if judge else None for f in faces[: None if every else 1]}
            return faults, [self.pixels(face.crop) for face, fault in faults.items() if not fault]

        def if_sure(face: Face, template: Template) -> Template | PictureError:
            limits = self.profile.limits
            least, purpose = (limits.to_enrol, "enrol") if enrolling else (limits.to_name, "judge")
            if judge and confidence(self.embedding(template)) < least:
                cause = quality.likely_cause(face)
                return PictureError(f"the face is too unclear to {purpose}: it may be {cause}")
            return template

        failures: list[Exception] = []
        work = map(prepare, _until_it_fails(found, failures))
        for faults, templates in self.runner.templates(work, 2 if live else None):
            if isinstance(faults, PictureError):
                yield faults
                continue
            yield [
                (face, PictureError(fault) if fault else if_sure(face, templates.pop(0)))
                for face, fault in faults.items()
            ]
        if failures:  # Only now, so that the pictures that were under way are not lost.
            raise failures[0]

    def pixels(self, crop: Crop) -> Pixels:
        return self.profile.pixels(self.model, crop)

    def embedding(self, templates: ArrayLike) -> Floats:
        """A template, or several, in the units that `Index`, `confidence` and `pool` take."""
        return self.profile.embeddings(self.model, templates, self.inference.passes)

    def impression(self, face: Face, template: Template) -> Impression:
        return Impression(self.embedding(template), self.profile.sketches(face.crop))


def main_face(seen: Seen) -> Portrait | PictureError:
    if isinstance(seen, PictureError):
        return seen
    face, template = seen[0]
    return template if isinstance(template, PictureError) else Portrait(face, template)


def _unless_rivalled(faces: Found) -> Found:
    if not isinstance(faces, PictureError) and (rivalry := quality.rivalry(faces)):
        return PictureError(rivalry)
    return faces


def _until_it_fails(items: Iterable[T], failures: list[Exception]) -> Iterator[T]:
    try:
        yield from items
    except Exception as error:
        failures.append(error)


class _InTurns:
    """A device that threads take turns with, a call at a time.

    So a thread that waits for its camera, or has left a stream half read, holds up no other.
    """

    def __init__(self, device: Device) -> None:
        self.name, self.depth = device.name, device.depth
        self._device, self._lock, self._closed = device, threading.RLock(), False

    def submit(self, pixels: Pixels) -> Callable[[], NDArray[np.int64]]:
        wait = self._in_turn(lambda: self._device.submit(pixels))
        return lambda: self._in_turn(wait)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._device.close()

    def _in_turn(self, call: Callable[[], T]) -> T:
        with self._lock:
            if self._closed:
                raise DeviceError("the board has been closed")
            return call()
