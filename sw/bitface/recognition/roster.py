"""A gallery as one model sees it: the index of its people, kept up to date."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from bitface.console import note
from bitface.driver.runner import Template
from bitface.errors import GalleryError, ModelError
from bitface.vision.crops import SIDE, Crop
from bitface.vision.faces import Face

from .embedder import Embedder
from .gallery import Gallery
from .metrics import Floats
from .rule import sketch
from .rule.calibration import Calibration
from .rule.impression import Impression
from .rule.scoring import Index

_CACHE_EVERY = 64
_CONVERTED_AT_ONCE = 2048
_MOST_LISTED = 10


class Roster:
    """Threads may share it, and other processes may change the gallery meanwhile."""

    def __init__(self, gallery: Gallery, embedder: Embedder) -> None:
        self.gallery, self._embedder = gallery, embedder
        self._lock = threading.RLock()
        self._indexed: tuple[object, Index] | None = None
        self._mentioned: list[str] = []

    @property
    def calibration(self) -> Calibration:
        if not (calibration := self._embedder.profile.calibration):
            raise ModelError("this model has no calibration for faces: make one with bitface train")
        return calibration

    def current(self) -> Index:
        """The gallery as it is now, even if empty. Missing templates are made from the crops."""
        with self._lock:
            revision = self.gallery.revision()
            if not self._indexed or self._indexed[0] != revision:
                self._indexed = None  # Or memory would hold two for a moment.
                calibration = self.calibration
                names, embeddings, pictures = self._enrolled()
                index = Index(
                    names,
                    embeddings,
                    calibration,
                    lambda places: self._sketches(pictures[places]),
                    overwrite=True,
                )
                self._indexed = revision, index
            return self._indexed[1]

    def searchable(self) -> Index:
        """As `current`, but somebody must be there to name, and poor pictures are mentioned."""
        with self._lock:
            index = self.current()
            if not index.names:
                self.gallery.require_people()
                why = _about_poor(index) if index.poor else "Its people have no pictures."
                raise GalleryError(f"nobody in {self.gallery.path} can be named. {why}")
            if index.poor and index.poor != self._mentioned:
                note(_about_poor(index))
            self._mentioned = index.poor
            return index

    @contextlib.contextmanager
    def held(self) -> Iterator[Index]:
        """The index, which stays true meanwhile: nobody else can change the gallery."""
        with self._lock:
            self.current()  # It may take long, so others are not yet kept waiting.
            with self.gallery.transaction():
                yield self.current()

    def add(self, name: str, faces: Iterable[tuple[Face, Template]]) -> None:
        """An index that was up to date is amended: making it anew for each of a crowd is slow."""
        records = [(face.crop.tobytes(), _to_bytes(template)) for face, template in faces]
        if not records:
            return
        with self._lock, self.gallery.transaction():
            if self._indexed and self._indexed[0] != self.gallery.revision():
                self._indexed = None
            self.gallery.add(name, records, self._key)
            if self._indexed:
                stored = self.gallery.known(name)
                _, embeddings, pictures = self._enrolled(stored)
                own = Impression(embeddings, self._sketches(pictures))
                self._indexed = self.gallery.revision(), self._indexed[1].with_person(stored, own)

    @cached_property
    def _key(self) -> str:
        """Names all that a template depends on, for the gallery's cache."""
        model, inference = self._embedder.model, self._embedder.inference
        window = astuple(self._embedder.profile.window)
        draws = f"seed {inference.seed}" if inference.sample else "thresholded"
        return f"{model.identity[:32]} {window} x{inference.passes} {draws}"

    def _enrolled(self, only: str | None = None) -> tuple[list[str], Floats, NDArray[np.int64]]:
        """The name, embedding and number of each picture of everybody, or of `only` one person."""
        enrolled = self.gallery.enrolled(self._key, only)
        names, pictures = enrolled.names, enrolled.pictures
        rows = enrolled.templates.reshape(-1, self._embedder.model.outputs)
        if made := list(self._enrol_again(enrolled.missing)):
            numbers, owners, templates = zip(*made, strict=True)
            names += owners
            pictures += numbers
            rows = np.concatenate([rows, templates], dtype=np.float32)
        for start in range(0, len(rows), _CONVERTED_AT_ONCE):
            some = rows[start : start + _CONVERTED_AT_ONCE]
            some[:] = self._embedder.embedding(some)
        return names, rows, np.array(pictures)

    def _sketches(self, pictures: NDArray[np.int64]) -> Floats:
        """That of a picture which is damaged, or has been forgotten meanwhile, is `UNKNOWN`."""
        if not (sketcher := self.calibration.sketcher):
            return np.empty((len(pictures), 0))
        sketches = np.full((len(pictures), sketch.SIZE), sketch.UNKNOWN, np.float32)
        for place, picture in enumerate(pictures.tolist()):
            try:
                if crop := self.gallery.crop(picture):
                    sketches[place] = sketcher.sketches(_to_crop(crop))
            except GalleryError as error:  # The others must still be named.
                note(f"{error}. They are named less often until picture {picture} is forgotten.")
        return sketches

    def _enrol_again(
        self, pictures: Sequence[tuple[int, str]]
    ) -> Iterator[tuple[int, str, Template]]:
        work = (
            ((picture, name), [self._embedder.pixels(_to_crop(crop))])
            for picture, name in pictures
            if (crop := self.gallery.crop(picture))
        )
        made = ((*whose, found[0]) for whose, found in self._embedder.runner.templates(work))
        while some := list(islice(made, _CACHE_EVERY)):
            self.gallery.cache(self._key, [(n, name, _to_bytes(t)) for n, name, t in some])
            yield from some


def _about_poor(index: Index) -> str:
    matched, counts = set(index.names), Counter(index.poor)
    whose = [
        f"{count if name in matched else 'all'} of {name!r}"
        for name, count in counts.most_common(_MOST_LISTED)
    ]
    if more := len(counts) - len(whose):
        whose.append(f"some of {more} more people")
    return (
        f"Some pictures are too unclear for this model, so they are kept but not matched: "
        f"{', '.join(whose)}. Enrol better ones."
    )


def _to_crop(record: bytes) -> Crop:
    return np.frombuffer(record, np.uint8).reshape(SIDE, SIDE)


def _to_bytes(template: Template) -> bytes:
    return template.astype("<i8").tobytes()
