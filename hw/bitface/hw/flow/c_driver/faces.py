"""What bitface_face.c needs to know of a face model, and of the people who are enrolled."""

import math

import numpy as np
from numpy.typing import NDArray

from bitface.compiler.packing import Packed
from bitface.errors import GalleryError
from bitface.network.model import Model
from bitface.recognition.profile import FaceProfile
from bitface.recognition.rule import cohort, scoring, sketch
from bitface.recognition.rule.calibration import Calibration
from bitface.vision import quality
from bitface.vision.crops import FACE, SIDE, Window

from .constants import model_id
from .syntax import array, braces, defines, file, number, string

GALLERY_FILE = "bitface_gallery.c"
_WEIGHT_BITS = 22
"""Pillow resamples bytes with weights of so many bits."""


def tables(model: Model) -> str:
    profile = FaceProfile.of(model)
    calibration = profile.calibration or Calibration(people=0, floor=math.inf)
    return file(
        "For bitface_face.c alone: the checks, the model's window and the naming rule.",
        *_checks(),
        *_window(profile.window, model.architecture.side),
        *_rule(calibration),
        *_sketcher(calibration.sketcher),
    )


def gallery(packed: Packed, index: scoring.Index, stranger_rate: float) -> str:
    """Each person, with all of the rule that does not depend on the face to be named."""
    calibration = index.calibration
    pooled = np.stack([index.embedding(name) for name in index.names])
    people, entries = scoring.Faces.of(pooled, calibration), []
    places = np.arange(len(index.names))
    bars = index.bars(places, len(places), stranger_rate)
    least_bars = index.least_bars(places, len(places), stranger_rate)
    for person, name in enumerate(index.names):
        fields = {
            "name": string(name),
            "typicality": number(people.typicality[person]),
            "doubt": number(people.doubt[person]),
            "bar": number(bars[person]),
            "least_bar": number(least_bars[person]),
            "direction": braces(people.directions[person], " " * 8),
        }
        if np.isnan(index.sketch(person)).any():
            raise GalleryError(f"a picture of {name!r} is damaged, or has just been forgotten")
        if calibration.sketcher:
            fields["sketch"] = braces(index.sketch(person), " " * 8)
        lines = (f"        .{field} = {value},\n" for field, value in fields.items())
        entries.append(f"    {{\n{''.join(lines)}    }},\n")
    return file(
        "PERSONAL DATA: the names, face templates and sketches of the enrolled people.",
        '#include <math.h>\n\n#include "bitface_face.h"',
        f"#if BITFACE_MODEL_ID != {model_id(packed)}\n"
        '#error "this gallery was exported for another model"\n#endif',
        f"static const bitface_person people[] = {{\n{''.join(entries)}}};",
        "const bitface_gallery bitface_enrolled = {people, sizeof people / sizeof *people};",
    )


def _checks() -> list[str]:
    """The terms of `quality.fault`, as far as a crop shows them."""
    side, bands = int(FACE.size), quality.BANDS
    angles = 2 * np.pi * np.arange(side) / side
    band_of = np.select(bands, list(range(len(bands))), len(bands))
    return [
        defines(
            CHECKED_LEFT=int(FACE.left),
            CHECKED_TOP=int(FACE.top),
            CHECKED_SIDE=side,
            DARKEST=quality.DARKEST,
            FLATTEST=quality.FLATTEST,
            SOFTEST=quality.SOFTEST,
            GRAIN_MARGIN=quality.GRAIN_MARGIN,
            MOST_GRAIN=quality.MOST_GRAIN,
        ),
        "enum { SHAPE_BAND, FEATURES_BAND, GRAIN_BAND, NO_BAND };",
        array("uint8_t", "band_of", band_of[:, : side // 2]),
        array("uint16_t", "band_size", [band.sum() for band in bands]),
        array("float", "taper", np.sqrt(quality.TAPER.diagonal())),
        array("float", "cosine", np.cos(angles)),
        array("float", "sine", np.sin(angles)),
    ]


def _window(window: Window, side: int) -> list[str]:
    """For each row and column of the window: the first of the crop's that it takes, and weights."""
    weights = {
        "row": _bilinear(window.top, window.size, side),
        "column": _bilinear(window.left, window.size, side),
    }
    taps = max(np.count_nonzero(matrix, axis=1).max() for matrix in weights.values())
    parts = [defines(WINDOW_SIDE=side, TAPS=taps, WEIGHT_BITS=_WEIGHT_BITS)]
    for axis, matrix in weights.items():
        first = np.minimum((matrix != 0).argmax(1), SIDE - taps)
        taken = np.take_along_axis(matrix, first[:, None] + np.arange(taps), 1)
        parts += [
            array("uint8_t", f"first_{axis}", first),
            array("int32_t", f"{axis}_weights", taken),
        ]
    return parts


def _bilinear(start: float, size: float, side: int) -> NDArray[np.int64]:
    """How much each of the crop's rows counts in each of the window's, as in Pillow."""
    low, high = np.float32(start), np.float32(start + size)
    step = float(high - low) / side
    centres = float(low) + (np.arange(side) + 0.5) * step
    distances = abs(np.arange(SIDE) + 0.5 - centres[:, None]) / max(step, 1)
    triangles = np.maximum(1 - distances, 0)
    weights = triangles / triangles.sum(1, keepdims=True)
    fixed: NDArray[np.int64] = np.floor(weights * (1 << _WEIGHT_BITS) + 0.5).astype(np.int64)
    return fixed


def _rule(calibration: Calibration) -> list[str]:
    """The terms of `scoring.Index.search`."""
    centres = calibration.cohort.centres if calibration.cohort else np.empty(0)
    terms = defines(
        SHORTLIST=scoring.SHORTLIST,
        RIVALS_SHARE=float(calibration.rivals_share),
        OVERLAP_SHARE=float(calibration.overlap_share),
        DOUBT_WEIGHT=scoring.DOUBT_WEIGHT,
        TIE=scoring.TIE,
        LEAST_SIMILARITY=float(calibration.floor),
        CONFIDENCE_TO_NAME=float(calibration.limits.to_name),
        ORDINARY_CONFIDENCE=float(calibration.limits.ordinary),
        COHORT=len(centres),
        NEAREST_CENTRES=max(1, len(centres) // cohort.NEAREST_SHARE),
    )
    if not calibration.cohort:
        return [terms]
    lengths = np.maximum(np.linalg.norm(centres.astype(float), axis=1), 1)
    return [terms, array("int8_t", "centres", centres), array("float", "centre_lengths", lengths)]


def _sketcher(sketcher: sketch.Sketcher | None) -> list[str]:
    """The terms of `Sketcher.sketches`."""
    if not sketcher:
        return [defines(SKETCHER=False)]
    return [
        defines(
            SKETCHER=True,
            BLOCK=sketch.BLOCK,
            COLUMNS=sketch.COLUMNS,
            BLOCKS=sketch.BLOCKS,
            REACHES=len(sketch.REACHES),
            SMOOTHEST=sketch.SMOOTHEST,
        ),
        array("uint8_t", "reaches", sketch.REACHES),
        array("float", "mean_face", sketcher.mean),
        array("int8_t", "axes", sketcher.axes),
    ]
