"""dlib's HOG face detector and its five-point landmarks."""

import contextlib
import threading
from functools import cache
from importlib.metadata import distribution
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter

from bitface.files import cache_folder, write_atomically

_IN_USE = threading.Lock()
"""The detector keeps the picture that it is searching inside itself, so threads take turns."""

_SHADED = 0.35
"""One half of a face is in a hard shadow if it has less than this share of the other's light."""
_LIGHT_REACH = 0.1
"""What changes over more than this share of the face's width is taken for light."""
_LOGARITHMS = np.round(255 * np.log1p(np.arange(256) / 6) / np.log1p(255 / 6)).astype(np.uint8)
"""Of each grey level, in a byte. Shade scales the levels, so it only shifts these."""


class Detection(NamedTuple):
    score: float
    """Above 0 for what dlib itself calls a face."""
    edges: tuple[int, int, int, int]
    landmarks: NDArray[np.complex128]


def detect(pixels: NDArray[np.uint8], lowest_score: float) -> list[Detection]:
    """The faces of about 70 pixels and up in a grey picture, the surest first."""
    found = []
    with _IN_USE:
        detector, predictor = _dlib()
        rectangles, scores, _ = detector.run(pixels, 0, lowest_score)
        for rectangle, score in zip(rectangles, scores, strict=True):
            edges = rectangle.left(), rectangle.top(), rectangle.right(), rectangle.bottom()
            # dlib takes a hard shadow's edge for the face's, but is best with other light as it is.
            picture = _evenly_lit(pixels, rectangle) if _is_shaded(pixels, rectangle) else pixels
            points = [complex(p.x, p.y) for p in predictor(picture, rectangle).parts()]
            found.append(Detection(score, edges, np.array(points)))
    return found


def _around(rectangle: Any, margin: int = 0) -> tuple[slice, slice]:
    return (
        slice(max(rectangle.top() - margin, 0), rectangle.bottom() + margin),
        slice(max(rectangle.left() - margin, 0), rectangle.right() + margin),
    )


def _is_shaded(pixels: NDArray[np.uint8], rectangle: Any) -> bool:
    halves = np.array_split(pixels[_around(rectangle)], 2, axis=1)
    darker, brighter = sorted(half.mean() for half in halves)
    return bool(darker < _SHADED * brighter)


def _evenly_lit(pixels: NDArray[np.uint8], rectangle: Any) -> NDArray[np.uint8]:
    """A copy, with the light taken out in and around `rectangle`."""
    around = _around(rectangle, rectangle.width() // 3)
    logarithms = Image.fromarray(_LOGARITHMS[pixels[around]])
    light = logarithms.filter(ImageFilter.GaussianBlur(_LIGHT_REACH * rectangle.width()))
    even = pixels.copy()
    even[around] = np.asarray(ImageChops.subtract(logarithms, light, scale=0.75, offset=128))
    return even


@cache
def _dlib() -> tuple[Any, Any]:
    import dlib

    # The models' package is not imported: that would need pkg_resources.
    landmarks = distribution("face_recognition_models").locate_file(
        "face_recognition_models/models/shape_predictor_5_face_landmarks.dat"
    )
    return _detector(dlib), dlib.shape_predictor(str(landmarks))


def _detector(dlib: Any) -> Any:
    """dlib takes half a second to unpack its detector, and 2 ms to read a saved one."""
    saved = cache_folder() / f"detector-{dlib.__version__}"
    with contextlib.suppress(RuntimeError):  # Not there yet.
        return dlib.fhog_object_detector(str(saved))
    detector = dlib.get_frontal_face_detector()
    with contextlib.suppress(OSError):  # A real board needs no cache, so it may be read-only.
        saved.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(saved, detector.__getstate__()[0])
    return detector
