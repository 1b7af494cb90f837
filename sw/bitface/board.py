"""A device, a model and a gallery together: what `bitface.open` returns."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from . import quality
from .batch import find_in_all
from .crops import SIDE
from .errors import BitfaceError, DeviceError, GalleryError, ModelError, PictureError
from .faces import Box, Face
from .gallery import Gallery, check_name
from .model import Inference, Model
from .pictures import Picture
from .scoring import Index, check_rate

T = TypeVar("T")
Template: TypeAlias = NDArray[np.int64]
Seen: TypeAlias = list[tuple[Face, Template | PictureError]] | PictureError
"""What became of a picture: its faces, each with a template or refused; or why it has none."""

_CACHE_EVERY = 64


class Device(Protocol):
    name: str
    depth: int
    """How many pictures should be submitted before the first is waited for."""

    def submit(self, pixels: NDArray[np.int8]) -> Callable[[], NDArray[np.int64]]: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Match:
    """Who a face is. `name` is None for a stranger, and if `error` says why nobody can be judged.

    `similarity` is the cosine to the nearest enrolled person; it had to reach `threshold`.
    """

    name: str | None = None
    similarity: float | None = None
    threshold: float | None = None
    box: Box | None = None
    error: str | None = None

    def __str__(self) -> str:
        if self.error:
            return self.error
        return f"{self.name or 'unknown'} ({self.similarity:.2f}, needs {self.threshold:.2f})"


class Board:
    """Enrols people and names them. Use it from one thread at a time."""

    def __init__(
        self,
        connect: Callable[[], Device],
        model: Model,
        inference: Inference,
        gallery: Gallery,
        *,
        aligned: bool,
        stranger_rate: float,
    ) -> None:
        self.model, self.inference, self.gallery = model, inference, gallery
        self.aligned, self.stranger_rate = aligned, check_rate(stranger_rate)
        draws = f"seed {inference.seed}" if inference.sample else "thresholded"
        self._key = f"{model.identity[:32]} x{inference.passes} {draws}"
        self._index: tuple[object, Index] | None = None
        self.device, self._closed = connect(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self.device.close()
        self.gallery.close()

    def enroll(self, name: str, pictures: Picture | Iterable[Picture]) -> None:
        """Add pictures to a person, who may be new. If one cannot be used, none is added."""
        check_name(name)
        single = isinstance(pictures, str | bytes | os.PathLike | Image.Image) or (
            isinstance(pictures, np.ndarray)
            and (pictures.ndim < 3 or (pictures.ndim == 3 and pictures.shape[2] <= 4))
        )
        listed: list[Picture] = [pictures] if single else list(pictures)  # type: ignore[list-item, arg-type]
        if not listed:
            raise PictureError(f"no pictures were given for {name!r}")
        faces = []
        for index, (picture, found) in enumerate(
            zip(listed, self.main_faces(listed, alone=True), strict=True)
        ):
            if isinstance(found, PictureError):
                label = (
                    os.fspath(picture)
                    if isinstance(picture, str | os.PathLike)
                    else f"picture {index}"
                )
                raise type(found)(f"{label}: {found}")
            faces.append(found)
        self.store(name, faces)

    def identify(self, picture: Picture) -> Match:
        """Name the main face. A picture that cannot be judged raises `PictureError`."""
        self.index()
        return self.match(*_or_raise(next(self.main_faces([picture]))))

    def identify_all(self, picture: Picture) -> list[Match]:
        """Name every face, the main one first. One that cannot be judged gets an `error`."""
        self.index()
        return [self.match(*face) for face in _or_raise(next(self.see([picture], every=True)))]

    def stream(self, frames: Iterable[Picture]) -> Iterator[Match]:
        """A `Match` for each frame, in order. The next is on its way while one is computed."""
        self.index()
        for seen in self.see(frames, live=True):
            yield Match(error=str(seen)) if isinstance(seen, PictureError) else self.match(*seen[0])

    def embed(self, picture: Picture) -> Template:
        """The main face's template, whatever its quality."""
        return _or_raise(next(self.main_faces([picture], judge=False)))[1]

    def run(self, array: ArrayLike) -> NDArray[np.float64]:
        """The network's outputs, averaged over the passes, for one input or a batch of them."""
        side, inputs = self.model.architecture.side, np.asarray(array, np.float32)
        if inputs.shape[-2:] != (side, side) or inputs.shape[1:-2] not in ((), (1,)):
            raise ModelError(
                f"the model takes {side} x {side}, or N or N x 1 of that, not {inputs.shape}"
            )
        if not np.isfinite(inputs).all():
            raise ModelError("the input holds NaN or infinity")
        work = ((None, [pixels]) for pixels in self.model.quantise(inputs).reshape(-1, side, side))
        outputs = np.array([found[0] for _, found in self._compute(work)]).reshape(
            -1, self.model.outputs
        )
        scores: NDArray[np.float64] = outputs * (self.model.output_scale / self.inference.passes)
        return scores[0] if inputs.ndim == 2 else scores

    def people(self) -> dict[str, int]:
        """Everyone's name, with their number of pictures."""
        return self.gallery.people()

    def forget(self, name: str) -> None:
        self.gallery.forget(name)

    # The steps that those are made of, for callers with many pictures.

    def see(
        self,
        pictures: Iterable[Picture],
        *,
        every: bool = False,
        alone: bool = False,
        judge: bool = True,
        live: bool = False,
    ) -> Iterator[Seen]:
        """For each picture in order, its main face or `every` face, with their templates.

        `judge` refuses poor faces, and `alone` pictures in which it is unclear who is meant.
        With `live`, at most one picture is read ahead; otherwise all cores share the search.
        """

        def prepare(found: list[Face] | PictureError) -> tuple[Seen, list[NDArray[np.int8]]]:
            if isinstance(found, PictureError):
                return found, []
            if alone and (doubt := quality.rivalry(found)):
                return PictureError(doubt), []
            seen: list[tuple[Face, Template | PictureError]] = []
            for face in found if every else found[:1]:
                fault = quality.fault(face) if judge else None
                seen.append((face, PictureError(fault) if fault else np.empty(0, np.int64)))
            return seen, [
                self.model.pixels(f.crop) for f, t in seen if not isinstance(t, PictureError)
            ]

        down_to = 0.0 if every else quality.RIVAL if alone else 1.0
        faces = find_in_all(pictures, aligned=self.aligned, down_to=down_to, live=live)
        for seen, templates in self._compute(map(prepare, faces), 2 if live else None):
            if isinstance(seen, PictureError):
                yield seen
            else:
                yield [(f, t if isinstance(t, PictureError) else templates.pop(0)) for f, t in seen]

    def main_faces(
        self, pictures: Iterable[Picture], *, alone: bool = False, judge: bool = True
    ) -> Iterator[tuple[Face, Template] | PictureError]:
        """As `see`, for the main face only."""
        for seen in self.see(pictures, alone=alone, judge=judge):
            if isinstance(seen, PictureError):
                yield seen
            else:
                face, template = seen[0]
                yield template if isinstance(template, PictureError) else (face, template)

    def store(self, name: str, faces: Iterable[tuple[Face, Template]]) -> None:
        records = [(face.crop.tobytes(), _to_bytes(template)) for face, template in faces]
        self.gallery.add(name, records, self._key)

    def match(self, face: Face, template: Template | PictureError) -> Match:
        if isinstance(template, PictureError):
            return Match(box=face.box, error=str(template))
        index = self.index()
        (person,), (similarity,), (threshold,) = index.search(template[None], self.stranger_rate)
        name = index.names[person] if similarity >= threshold else None
        return Match(name, float(similarity), float(threshold), face.box)

    def index(self) -> Index:
        """The gallery as it is now, ready to search. Missing templates are made from the crops."""
        revision = self.gallery.revision()
        if not self._index or self._index[0] != revision:
            if not self.model.calibration:
                raise ModelError(
                    "this model has no calibration for faces: make one with bitface train"
                )
            rows = self.gallery.templates(self._key)
            known = [(name, template) for _, name, template in rows if template]
            known += self._enrol_again(
                [(face, name) for face, name, template in rows if not template]
            )
            if not known:
                self.gallery.require_people()
                raise GalleryError(f"{self.gallery.path} has people without faces")
            names, templates = zip(*known, strict=True)
            matrix = np.frombuffer(b"".join(templates), "<i8").reshape(len(names), -1)
            self._index = revision, Index(names, matrix, self.model.calibration)
        return self._index[1]

    def _enrol_again(self, faces: Sequence[tuple[int, str]]) -> Iterator[tuple[str, bytes]]:
        work = (
            ((face, name), [self.model.pixels(np.frombuffer(crop, np.uint8).reshape(SIDE, SIDE))])
            for face, name in faces
            if (crop := self.gallery.crop(face))
        )
        made = ((*whose, _to_bytes(found[0])) for whose, found in self._compute(work))
        while some := list(islice(made, _CACHE_EVERY)):
            self.gallery.cache(self._key, some)
            yield from ((name, template) for _, name, template in some)

    def _compute(
        self, work: Iterable[tuple[T, list[NDArray[np.int8]]]], depth: int | None = None
    ) -> Iterator[tuple[T, list[Template]]]:
        """Each item with its pictures' templates, keeping the device supplied."""
        waiting: deque[tuple[T, list[Callable[[], NDArray[np.int64]]]]] = deque()

        def oldest() -> tuple[T, list[Template]]:
            item, waits = waiting.popleft()
            return item, [self.model.template(wait(), self.inference.passes) for wait in waits]

        for item, pictures in work:
            if self._closed:
                raise DeviceError("the board has been closed")
            waiting.append((item, [self.device.submit(pixels) for pixels in pictures]))
            while waiting and (len(waiting) >= (depth or self.device.depth) or not waiting[0][1]):
                yield oldest()
        while waiting:
            yield oldest()


def _to_bytes(template: Template) -> bytes:
    return template.astype("<i8").tobytes()


def _or_raise(result: T | BitfaceError) -> T:
    if isinstance(result, BitfaceError):
        raise result
    return result
