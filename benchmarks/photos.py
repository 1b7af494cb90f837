"""Sets of photos for the accuracy benchmarks: their faces, found once, and damaged copies.

The damage is the benchmarks' own: a camera's faults, JPEG, and drawn things to wear. Unlike
training's, it is done to the photo, before the face is looked for.
"""

import io
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch.nn.functional import grid_sample

from bitface import PictureError
from bitface.console import track
from bitface.vision import pictures
from bitface.vision.alignment import Placement
from bitface.vision.batch import find_in_all
from bitface.vision.faces import Box, Face

_RECORD = np.dtype(
    [
        ("number", int),
        ("crop", np.uint8, (64, 64)),
        ("box", int, 4),
        ("placement", complex, 2),
        ("landmarks", complex, 5),
    ]
)


@dataclass(frozen=True)
class Photos:
    """`people` have files. Their faces are kept in `cache`: empty it if the detector changes."""

    people: dict[str, list[str]]
    cache: Path
    aligned: bool = False

    @property
    def files(self):
        return [file for files in self.people.values() for file in files]

    def faces(self):
        """Each file's main face, if it has one."""
        return self._find("clean", self.files, self.files)

    def damaged(self, kind, strength):
        """The same, once each photo has had one of the kinds of damage below."""
        clean, rng = self.faces(), np.random.default_rng(0)
        copies = (_damage(file, face, kind, strength, rng) for file, face in clean.items())
        return self._find(f"{kind.__name__}-{strength}", list(clean), copies)

    def _find(self, title, files, photos):
        if self.aligned:
            found = zip(files, find_in_all(photos, aligned=True), strict=True)
            return {file: faces[0] for file, faces in found}
        listing = "".join(Path(file).parent.name + Path(file).name for file in files)
        path = self.cache / f"{title}-{zlib.crc32(listing.encode()):08x}.npy"
        if not path.exists():
            records = [
                (number, face.crop, face.box, (face.placement.turn, face.placement.shift), marks)
                for number, faces in enumerate(track(find_in_all(photos), title, len(files)))
                if not isinstance(faces, PictureError)
                for face, marks in [(faces[0], faces[0].landmarks)]
            ]
            self.cache.mkdir(0o700, parents=True, exist_ok=True)
            np.save(path, np.array(records, _RECORD))
        return {
            files[number]: Face(crop, Box(*box), placement=Placement(*placement), landmarks=marks)
            for number, crop, box, placement, marks in np.load(path)
        }


@dataclass(frozen=True)
class Shot:
    """A grey photo. `x` and `y` say where each pixel lies in the face's 64 x 64 crop."""

    grey: np.ndarray
    x: np.ndarray
    y: np.ndarray
    zoom: float
    """Pixels of the photo to one of the crop."""
    rng: np.random.Generator


def _damage(file, face, kind, strength, rng):
    grey = np.asarray(pictures.load(file)[0], float)
    placement = face.placement or Placement(1, 0)
    rows, columns = np.indices(grey.shape)
    places = (columns + 1j * rows - placement.shift) / placement.turn
    shot = Shot(grey, places.real, places.imag, abs(placement.turn), rng)
    stored = io.BytesIO()
    _image(kind(shot, strength)).save(stored, "JPEG", quality=85)
    return stored.getvalue()


def _image(grey):
    return Image.fromarray(grey.clip(0, 255).round().astype(np.uint8))


# A strength of 1 is mild, and 2 is harsh.


def blurred(shot, strength):
    """Shaken sideways and a little out of focus, with some grain on top."""
    reach = 2 * strength * shot.zoom
    smeared = _image(shot.grey).filter(ImageFilter.BoxBlur((reach, 0.75 * reach)))
    return shot.rng.normal(np.asarray(smeared), 5)


def grainy(shot, strength):
    """Shot noise, as from a sensor that caught few photons."""
    per_photon = 1.25 * strength * shot.zoom**2
    return shot.rng.poisson(shot.grey / per_photon) * per_photon


def dark(shot, strength):
    return shot.rng.normal(shot.grey * 0.45 / strength, 3)


def side_lit(shot, strength):
    """The light falls off across the nose, to 40% or 10%."""
    return shot.grey * np.interp(shot.x, (26, 38), (0.4 / strength**2, 1.1))


def masked(shot, strength):
    """A pleated mask, worn under the nose or over it."""
    aside = abs(shot.x - 31.5)
    worn = (shot.y > 59 - 8 * strength + aside / 4) & (shot.y < 78 - aside / 2) & (aside < 23)
    return np.where(worn, 200 + 12 * np.sin(shot.y * 1.3) - aside, shot.grey)


def in_a_black_mask(shot, strength):
    """Plain cloth from cheek to cheek, over the nose's tip or its bridge."""
    aside = abs(shot.x - 31.5)
    worn = (shot.y > 54 - 5 * strength + aside**2 / 120) & (aside < 27)
    return np.where(worn, shot.rng.normal(25, 3, shot.grey.shape), shot.grey)


def in_dark_glasses(shot, strength):
    """Square lenses in a frame, tinted or black."""
    aside = abs(shot.x - 31.5)
    lenses = (abs(aside - 12) < 9.5) & (abs(shot.y - 35) < 6)
    frame = (aside < 26) & (abs(shot.y - 30) < 1.2)
    return np.where(frame, 15, np.where(lenses, 10 + shot.grey * 0.3 * (2 - strength), shot.grey))


def in_spectacles(shot, strength):
    """Black, square frames, thin or heavy."""
    aside = abs(shot.x - 31.5)
    outside = np.maximum(abs(aside - 12) - 9.5, abs(shot.y - 35) - 6)
    bridge = (aside < 3) & (abs(shot.y - 31) < 1.2)
    return np.where(bridge | (abs(outside) < 0.7 * strength), 15, shot.grey)


def in_round_spectacles(shot, strength):
    """Large rings of wire, fine or less so."""
    aside = abs(shot.x - 31.5)
    to_rim = abs(np.hypot(aside - 12, shot.y - 35) - 9)
    bridge = (aside < 3) & (abs(shot.y - 33) < 0.6)
    return np.where(bridge | (to_rim < 0.5 * strength), 20, shot.grey)


def under_a_cap(shot, strength):
    """Its peak hides the forehead, or the eyebrows too, and shades the eyes."""
    shaded = shot.grey * np.interp(shot.y, (26, 42), (0.5, 1))
    return np.where(shot.y < 22 + 4 * strength, 40, shaded)


def behind_blinds(shot, strength):
    """Stripes of shadow across the face."""
    return shot.grey * (1 - 0.2 * strength * (np.sin(shot.y * 0.7) > 0))


def behind_glass(shot, strength):
    """A window and a lamp are mirrored in the pane, on top of the face."""
    window = (abs(shot.x - 20) < 9) & (abs(shot.y - 30) < 16) & (abs(shot.y - 32) > 1)
    lamp = np.exp(-((shot.x - 42) ** 2 + (shot.y - 48) ** 2) / 40)
    return shot.grey * 0.7 + 30 * strength * (window + 2 * lamp)


def in_face_paint(shot, strength):
    """A fan's: a flag of three bands on each cheek, and a dark nose."""
    aside = abs(shot.x - 31.5)
    flags = (abs(aside - 14) < 5) & (abs(shot.y - 47) < 4.5)
    painted = flags | (np.hypot(aside, shot.y - 47) < 3.5)
    paint = np.where(flags & (abs(shot.y - 47) < 1.5), 230, 50)
    return shot.grey + 0.45 * strength * painted * (paint - shot.grey)


def in_an_eye_patch(shot, strength):
    """On a slanting strap."""
    patch = np.hypot(shot.x - 20, shot.y - 35) < 4 + 2 * strength
    strap = abs(shot.y - 32 + (shot.x - 20) * 0.4) < 0.8
    return np.where(patch | strap, 25, shot.grey)


def oversharpened(shot, strength):
    """As by a cheap camera, with a halo round every edge."""
    sharpen = ImageFilter.UnsharpMask(2 * shot.zoom, 200 * strength, 0)
    return np.asarray(_image(shot.grey).filter(sharpen))


def stretched(shot, strength):
    """A tenth wider, or as 4:3 is when it is shown as 16:9."""
    widening = {1: 1.1, 2: 4 / 3}[strength]
    return _warped(shot, (shot.x - 31.5) * (1 / widening - 1), 0)


def through_a_wide_lens(shot, strength):
    """From close by, so that the nose swells and the cheeks fall away."""
    aside, below = shot.x - 31.5, shot.y - 44
    spread = 0.12 * strength * ((aside**2 + below**2) / 36**2 - 1)
    return _warped(shot, aside * spread, below * spread)


def _warped(shot, across, down):
    """Each pixel shows what lies so many of the crop's pixels away from it."""
    rows, columns = np.indices(shot.grey.shape)
    sources = np.stack([columns + across * shot.zoom, rows + down * shot.zoom], -1)
    grid = torch.tensor((2 * sources + 1) / shot.grey.shape[::-1] - 1)
    grey = torch.tensor(shot.grey)[None, None]
    return grid_sample(grey, grid[None], "bicubic", "border", align_corners=False)[0, 0].numpy()


def burnt_out(shot, strength):
    return shot.grey * (1 + 0.6 * strength)


def tightly_cropped(shot, strength):
    """Cut off at the cheeks, and at the forehead and chin or at the eyebrows and lips."""
    margin = 6 * (2 - strength)
    rows, columns = np.nonzero(
        (abs(shot.x - 31.5) < 22 + margin) & (abs(shot.y - 44) < 22 + margin)
    )
    return shot.grey[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
