"""What a face's pixels and place say against it, before or beside any network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .alignment import LANDMARKS, NOSE
from .crops import FACE, Crop
from .faces import Face

# The limits of `fault`. Each lies beyond about one in a thousand of the validation faces.
DARKEST, FLATTEST, SOFTEST = 22, 5, 0.05
_SMALLEST = 0.7
"""Pixels of the photo to one of the crop."""
_MOST_TURNED = 14
"""How far the nose is from the middle of the crop. Validation faces that are turned nearly so far
are still mostly matched, and no more often mistaken for a stranger; none is turned further."""

RIVAL = 0.55
"""A second face with this share of the first one's prominence might be the one meant."""


_SIDE = int(FACE.size)
TAPER = np.outer(np.hanning(_SIDE), np.hanning(_SIDE))
_CYCLES = np.hypot(*np.meshgrid(*[np.fft.fftfreq(_SIDE, 1 / _SIDE)] * 2))
BANDS = [(low <= _CYCLES) & (high > _CYCLES) for low, high in ((2, 5), (7, 12), (15, 22))]
"""In cycles across the face: its shape, its features, and what is mostly grain."""
GRAIN_MARGIN = 1.3
"""By chance alone, grain may have so much more power in one band than in another."""
MOST_GRAIN = 0.1
"""Of the shape's power. The detector finds no face under more, so more is a texture of its own."""


@dataclass(frozen=True)
class Appearance:
    """Of the window from the eyebrows to the mouth, in grey levels of 0 to 255."""

    brightness: float
    contrast: float
    sharpness: float
    """The features' amplitude over the shape's. Grain has the same power in every band, so the
    finest band's is taken off first: grain cannot pass for detail."""
    grain: float
    """The finest band's amplitude over the shape's."""
    white: float
    """The share of the pixels that are burnt out."""
    evenness: float
    """The brightness of the darker cheek over the other's."""

    @classmethod
    def of(cls, crop: Crop) -> Self:
        grey = crop[FACE.index].astype(float)
        power = np.abs(np.fft.fft2((grey - grey.mean()) * TAPER)) ** 2
        shape, features, grain = (power[band].mean() + 1e-9 for band in BANDS)
        noise = min(GRAIN_MARGIN * grain, MOST_GRAIN * shape)
        darker, brighter = sorted([grey[:, : _SIDE // 3].mean(), grey[:, -_SIDE // 3 :].mean()])
        return cls(
            brightness=grey.mean(),
            contrast=grey.std(),
            sharpness=np.sqrt(max(features - noise, 0) / shape),
            grain=np.sqrt(grain / shape),
            white=float(np.mean(grey >= 250)),
            evenness=darker / max(brighter, 1),
        )


def fault(face: Face) -> str | None:
    """Why the face cannot be judged by any network, if it cannot."""
    looks = Appearance.of(face.crop)
    if face.placement and abs(face.placement.turn) < _SMALLEST:
        return f"the face is too small to judge ({face.box.right - face.box.left} pixels wide)"
    if looks.brightness < DARKEST:
        return "the face is too dark to judge"
    if looks.contrast < FLATTEST:
        return "the face has too little contrast to judge"
    if looks.sharpness < SOFTEST:
        return "the face is too blurred to judge"
    if _turn(face) > _MOST_TURNED:
        return "the face is turned too far away to judge"
    return None


def likely_cause(face: Face) -> str:
    """What may be wrong with a face that a network is unsure of. It decides nothing.

    Each limit on the pixels lies beyond about one in fifty of the validation faces.
    """
    looks = Appearance.of(face.crop)
    causes = {
        "dark": looks.brightness < 60,
        "burnt out by too much light": looks.white > 0.05,
        "lit from one side": looks.evenness < 0.35,
        "blurred": looks.sharpness < 0.08,
        "grainy": looks.grain > 0.1,
        "turned away": _turn(face) > _MOST_TURNED / 2,
    }
    found = (cause for cause, applies in causes.items() if applies)
    return next(found, "partly covered, or not upright")


def _turn(face: Face) -> float:
    return 0 if face.landmarks is None else abs((face.landmarks - LANDMARKS)[NOSE].real)


def rivalry(faces: Sequence[Face]) -> str | None:
    """Why it is unclear which face is meant, if it is."""
    main, *others = faces
    width = main.box.right - main.box.left
    if any(
        f.prominence > RIVAL * main.prominence or f.box.right - f.box.left >= width for f in others
    ):
        return f"there are {len(faces)} faces, and it is unclear who is meant: crop the photo"
    return None
