"""Sketches: what two pictures share, whoever is in them.

The network mistakes unfamiliar damage for part of the face, and stays sure. So strangers in the
same face paint, or behind the same pane, come out alike. But their pixels are alike too, and
comparing those needs no training on that damage.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bitface.recognition.metrics import Floats, unit
from bitface.vision.crops import FACE

BLOCK = 3
ROWS = int(FACE.size) // BLOCK
COLUMNS = ROWS // 2
SIZE = ROWS * COLUMNS
UNKNOWN = np.nan
"""Fills the sketch of a picture that cannot be read, and any that it is pooled into."""

_RIDGE = 0.2
"""This share of the mean variance is added to each, or the faintest axes would be mostly grain."""


@dataclass(frozen=True, eq=False)
class Sketcher:
    """Takes the `mean` face off a thumbnail, and weighs the rest by how rare it is among faces."""

    mean: Floats
    axes: NDArray[np.int8]

    def __post_init__(self) -> None:
        if (self.mean.shape, self.axes.shape) != ((SIZE,), (SIZE, SIZE)):
            raise ValueError(f"a sketch has {SIZE} numbers")
        if not np.isfinite(self.mean).all():
            raise ValueError("the mean face is not finite")

    @classmethod
    def fit(cls, crops: NDArray[np.uint8]) -> Self:
        """By principal components, from ordinary faces."""
        thumbnails = _thumbnails(crops)
        variances, axes = np.linalg.eigh(np.cov(thumbnails.T))
        whitening = (axes / np.sqrt(variances + _RIDGE * variances.mean())).T
        scaled = whitening / np.abs(whitening).max() * np.iinfo(np.int8).max
        return cls(thumbnails.mean(0), scaled.round().astype(np.int8))

    def sketches(self, crops: NDArray[np.uint8]) -> Floats:
        """A direction for a crop, or for each of several."""
        return unit((_thumbnails(crops) - self.mean) @ self.axes.T)


def overlap(one: Floats, other: Floats) -> Floats:
    """The cosine between two sketches, or two rows of them, from 0 up. If one is `UNKNOWN`, 1."""
    cosines: Floats = np.nan_to_num(np.vecdot(one, other), nan=1)
    return cosines.clip(0)


def _thumbnails(crops: NDArray[np.uint8]) -> Floats:
    """The face in blocks, whatever its brightness and contrast.

    Its right half is folded onto its left, as a template is the same for a mirror image too.
    """
    top, left, size, each = int(FACE.top), int(FACE.left), int(FACE.size), crops.shape[:-2]
    face = crops[..., top : top + size, left : left + size].astype(np.float32)
    half = (face + face[..., ::-1])[..., : size // 2]
    blocks = half.reshape(*each, ROWS, BLOCK, COLUMNS, BLOCK).sum((-3, -1))
    flat = blocks.reshape(*each, SIZE)
    return unit(flat - flat.mean(-1, keepdims=True))
