"""The aligned crop, which is what bitface keeps of a face, and the part of it that a model sees."""

from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 64

Crop: TypeAlias = NDArray[np.uint8]
"""Grey, `SIDE` x `SIDE`, from the hair line to just under the mouth."""


@dataclass(frozen=True)
class Window:
    """A square in a crop's coordinates. It may reach beyond the crop."""

    left: float
    top: float
    size: float

    @property
    def index(self) -> tuple[EllipsisType, slice, slice]:
        """Cuts the window, in whole pixels, out of a crop or out of each of several."""
        top, left, size = int(self.top), int(self.left), int(self.size)
        return ..., slice(top, top + size), slice(left, left + size)

    def pixels(self, crop: Crop, side: int) -> NDArray[np.float32]:
        """The window at `side` x `side`, with zero mean and unit deviation."""
        box = (self.left, self.top, self.left + self.size, self.top + self.size)
        view = Image.fromarray(crop).resize((side, side), Image.Resampling.BILINEAR, box)
        pixels = np.asarray(view, np.float32)
        standard: NDArray[np.float32] = (pixels - pixels.mean()) / max(pixels.std(), 1)
        return standard


WHOLE = Window(0, 0, SIDE)
FACE = Window(8, 14, 48)
"""From the eyebrows to the mouth: what `bitface train` shows a network."""
