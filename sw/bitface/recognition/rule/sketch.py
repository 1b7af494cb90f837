"""Sketches: what two pictures share, whoever is in them.

The network mistakes unfamiliar damage for part of the face, and stays sure. So strangers in the
same face paint, or at one poor camera, come out alike. But their pixels are alike too, and
comparing those needs no training on that damage.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bitface.recognition.metrics import Floats, unit
from bitface.vision.crops import FACE

Sketching: TypeAlias = Callable[[NDArray[np.intp]], Floats]
"""From the places of some pictures to their sketches."""

BLOCK = 3
ROWS = int(FACE.size) // BLOCK
COLUMNS = ROWS // 2
BLOCKS = ROWS * COLUMNS
REACHES = (1, 2, 4)
"""Roughness is measured over so many pixels, across and then down."""
SMOOTHEST = 0.1
"""Added to each roughness, in grey levels, so that a flat picture's has a logarithm."""
SIZE = BLOCKS + 2 * len(REACHES)
UNKNOWN = np.nan
"""Fills the sketch of a picture that cannot be read, and any that it is pooled into."""

_BLOCKS_RIDGE, _TEXTURE_RIDGE = 0.2, 0.02
"""This share of the mean variance is added to each, or the faintest axes would be mostly grain."""
_TEXTURE_WEIGHT = 0.7
"""In an ordinary face's sketch, the texture is so long beside the blocks."""


@dataclass(frozen=True, eq=False)
class Sketcher:
    """Takes the `mean` face's traits off a face's, and weighs the rest by how rare it is."""

    mean: Floats
    axes: NDArray[np.int8]

    def __post_init__(self) -> None:
        if (self.mean.shape, self.axes.shape) != ((SIZE,), (SIZE, SIZE)):
            raise ValueError(f"a sketch has {SIZE} numbers")
        if not np.isfinite(self.mean).all():
            raise ValueError("the mean face is not finite")

    @classmethod
    def fit(cls, crops: NDArray[np.uint8]) -> Self:
        """From ordinary faces."""
        traits, axes = _traits(crops), np.zeros((SIZE, SIZE))
        axes[:BLOCKS, :BLOCKS] = _whitening(traits[:, :BLOCKS], _BLOCKS_RIDGE)
        axes[BLOCKS:, BLOCKS:] = _whitening(traits[:, BLOCKS:], _TEXTURE_RIDGE) * _TEXTURE_WEIGHT
        scaled = axes / np.abs(axes).max() * np.iinfo(np.int8).max
        return cls(traits.mean(0), scaled.round().astype(np.int8))

    def sketches(self, crops: NDArray[np.uint8]) -> Floats:
        """A direction for a crop, or for each of several."""
        return unit((_traits(crops) - self.mean) @ self.axes.T)


@dataclass(frozen=True, eq=False)
class Sketchbook:
    """Each person's pooled sketch, drawn when it is first asked for."""

    sketching: Sketching
    numbers: Mapping[str, int]
    owners: NDArray[np.intp]
    """For each picture, its person's number, or -1 if it is to be left out."""
    drawn: dict[str, Floats] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Floats:
        if name not in self.drawn:
            pictures = np.flatnonzero(self.owners == self.numbers[name])
            self.drawn[name] = unit(self.sketching(pictures).sum(0))
        return self.drawn[name]


def overlap(one: Floats, other: Floats) -> Floats:
    """The cosine between two sketches, or two rows of them, from 0 up. If one is `UNKNOWN`, 1."""
    cosines: Floats = np.nan_to_num(np.vecdot(one, other), nan=1)
    return cosines.clip(0)


def _whitening(rows: Floats, ridge: float) -> Floats:
    """The principal axes, at lengths that give a centred row a mean square length of 1."""
    variances, axes = np.linalg.eigh(np.cov(rows.T))
    padded = variances + ridge * variances.mean()
    whitening: Floats = (axes / np.sqrt(padded * (variances / padded).sum())).T
    return whitening


def _traits(crops: NDArray[np.uint8]) -> Floats:
    """They are the same for a mirror image, as a template is."""
    face = crops[FACE.index].astype(np.float32)
    return np.concatenate([_blocks(face), _texture(face)], -1)


def _blocks(face: Floats) -> Floats:
    """What is where, whatever the brightness and contrast. One half is folded onto the other."""
    each = face.shape[:-2]
    half = (face + face[..., ::-1])[..., : COLUMNS * BLOCK]
    blocks = half.reshape(*each, ROWS, BLOCK, COLUMNS, BLOCK).sum((-3, -1)).reshape(*each, BLOCKS)
    return unit(blocks - blocks.mean(-1, keepdims=True))


def _texture(face: Floats) -> Floats:
    """What a camera does to every part alike: its blur, grain, sharpening and contrast.

    A roughness is the mean size of the second differences between pixels that are a reach apart.
    """
    roughness = [
        np.abs(lines[..., : -2 * n] - 2 * lines[..., n:-n] + lines[..., 2 * n :]).mean((-2, -1))
        for lines in (face, face.mT)
        for n in REACHES
    ]
    texture: Floats = np.log(np.stack(roughness, -1) + SMOOTHEST)
    return texture
