"""The recogniser: a device and a gallery together. It is what `bitface.open` returns."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from bitface.driver.runner import Runner, Template
from bitface.errors import BitfaceError, GalleryError, PictureError
from bitface.vision.faces import Box, Face
from bitface.vision.pictures import Picture, keep

from . import enrolment
from .answers import Match as Match
from .answers import Verification, Visit
from .door import sitting, visits
from .door.doorway import CHANCES
from .embedder import Embedder, Portrait
from .embedder import Seen as Seen
from .embedder import main_face as main_face
from .gallery import Gallery, check_name
from .roster import Roster
from .rule.impression import Impression
from .rule.scoring import Index

T = TypeVar("T")


class Board(Embedder):
    """Enrols people and names them. Threads may share it."""

    def __init__(
        self, runner: Runner, gallery: Gallery, *, aligned: bool, stranger_rate: float
    ) -> None:
        super().__init__(runner, aligned=aligned)
        self.gallery, self.stranger_rate = gallery, stranger_rate
        self._roster = Roster(gallery, self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.runner.close()
        self.gallery.close()

    def enroll(
        self, name: str, pictures: Picture | Iterable[Picture], *, force: bool = False
    ) -> None:
        """Add pictures to a person, who may be new. If one cannot be used, none is added.

        Unless by `force`, a picture is refused if it seems to show somebody else.
        """
        check_name(name)
        labels, kept = [], []
        for place, picture in enumerate(_each(pictures)):
            is_path = isinstance(picture, str | os.PathLike)
            labels.append(str(picture) if is_path else f"picture {place}")
            try:
                kept.append(keep(picture))  # The source may use its buffer again.
            except PictureError as error:
                raise PictureError(f"{labels[-1]}: {error}") from None
        if not kept:
            raise PictureError(f"no pictures were given for {name!r}")

        portraits = []
        for label, found in zip(labels, self.subjects(kept, force=force), strict=True):
            if isinstance(found, PictureError):
                raise type(found)(f"{label}: {found}")
            portraits.append(found)
        self._admit_all(name, portraits, labels, force)

    def enroll_video(self, name: str, source: visits.Footage, *, force: bool = False) -> int:
        """As `enroll`, from a few good, varied frames of a video. Returns how many."""
        check_name(name)
        taken = sitting.portraits(self, visits.frames_of(source), force=force)
        self._admit_all(name, [*taken.values()], [sitting.label(s) for s in taken], force)
        return len(taken)

    def identify(self, picture: Picture) -> Match:
        """Name the main face. A picture that cannot be judged raises `PictureError`."""
        self.index()
        return self.match(*_or_raise(next(self.main_faces([picture]))))

    def identify_all(self, picture: Picture) -> list[Match]:
        """Name every face, the main one first. One that cannot be judged gets an `error`."""
        self.index()
        return [self.match(*face) for face in _or_raise(next(self.see([picture], every=True)))]

    def verify(self, name: str, picture: Picture) -> Verification:
        """Is the main face that person? A picture that cannot be judged raises `PictureError`."""
        self.gallery.known(name)
        return self.check_claim(name, _or_raise(next(self.main_faces([picture]))))

    def stream(self, frames: Picture | Iterable[Picture]) -> Iterator[Match]:
        """A `Match` for each frame, in order. The next is on its way while one is computed."""
        self.index()
        for seen in self.see(_each(frames), live=True):
            yield Match(error=str(seen)) if isinstance(seen, PictureError) else self.match(*seen[0])

    def watch(self, source: visits.Footage = 0) -> Iterator[Visit]:
        """Report each visit in a video, as soon as there is something to say."""
        self.index()
        judge = partial(self._match_a_visitor, rate=self.stranger_rate / CHANCES)
        return visits.watch(self, visits.frames_of(source), judge)

    def embed(self, picture: Picture) -> Template:
        """The main face's template, whatever its quality."""
        return _or_raise(next(self.main_faces([picture], judge=False))).template

    def run(self, array: ArrayLike) -> NDArray[np.float64]:
        """The network's outputs, averaged over the passes, for one input or a batch of them."""
        return self.runner.run(array)

    def people(self) -> dict[str, int]:
        """Everyone's name, with their number of pictures."""
        return self.gallery.people()

    def forget(self, name: str) -> None:
        self.gallery.forget(name)

    def rename(self, old: str, new: str) -> None:
        self.gallery.rename(old, new)

    # The steps that those are made of, for callers with many pictures. `Embedder` has more.

    def index(self) -> Index:
        """The gallery as it is now, ready to search."""
        return self._roster.searchable()

    def match(self, face: Face, template: Template | PictureError) -> Match:
        if isinstance(template, PictureError):
            return Match(box=face.box, error=str(template))
        return _match(self.index(), self.impression(face, template), self.stranger_rate, face.box)

    def check_claim(self, name: str, portrait: Portrait) -> Verification:
        index, name = self.index(), self.gallery.known(name)
        if name not in index.names:
            raise GalleryError(f"the pictures of {name!r} are too unclear: enrol better ones")
        faces = self.impression(*portrait)[None]
        _, (similarity,), (threshold,) = index.verify(name, faces, self.stranger_rate)
        verified = bool(similarity >= threshold)
        return Verification(verified, float(similarity), float(threshold), portrait.face.box)

    def admit(
        self, name: str, portraits: Sequence[Portrait], labels: Sequence[str], *, whole: bool
    ) -> dict[int, str]:
        """Store those that seem to show `name`; with `whole`, all or none.

        Returns what speaks against each of the others, by its place.
        """
        if not self.profile.calibration:  # Such a model cannot compare faces.
            self.store(name, portraits)
            return {}
        photos = Impression.stack(self.impression(*portrait) for portrait in portraits)
        with self._roster.held() as index:
            spelling = self.gallery.find(name) or name
            objections = enrolment.objections(index, spelling, photos, labels)
            if not (whole and objections):
                self.store(name, [p for n, p in enumerate(portraits) if n not in objections])
        return objections

    def store(self, name: str, faces: Iterable[tuple[Face, Template]]) -> None:
        """Enrol faces without a question."""
        self._roster.add(name, faces)

    def _admit_all(
        self, name: str, portraits: Sequence[Portrait], labels: Sequence[str], force: bool
    ) -> None:
        if force:
            self.store(name, portraits)
        elif objections := self.admit(name, portraits, labels, whole=True):
            place, objection = next(iter(objections.items()))
            raise PictureError(f"{labels[place]}: {objection} (force=True overrides this)")

    def _match_a_visitor(self, face: Impression, rate: float) -> Match:
        """A door goes on, though everybody is forgotten while it watches."""
        index = self._roster.current()
        return _match(index, face, rate) if index.names else Match(None, 0.0, 1.0)


def _match(index: Index, face: Impression, rate: float, box: Box | None = None) -> Match:
    (person,), (similarity,), (threshold,) = index.search(face[None], rate)
    nearest = index.names[person]
    name = nearest if similarity >= threshold else None
    return Match(name, float(similarity), float(threshold), box, nearest=nearest)


def _each(pictures: Picture | Iterable[Picture]) -> Iterable[Picture]:
    """A path, bytes and an array can be iterated over, but are one picture."""
    if isinstance(pictures, str | bytes | os.PathLike | Image.Image):
        return [pictures]
    if isinstance(pictures, np.ndarray) and (pictures.ndim < 3 or pictures.shape[2:] <= (4,)):
        return [pictures]
    return pictures


def _or_raise(result: T | BitfaceError) -> T:
    if isinstance(result, BitfaceError):
        raise result
    return result
