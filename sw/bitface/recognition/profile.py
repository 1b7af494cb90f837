"""What makes a model a face model: the part of the crop that it sees, and its calibration."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitface.errors import ModelError
from bitface.network.model import Model, Pixels, Profile
from bitface.vision.crops import Crop, Window

from .metrics import Floats
from .rule.calibration import Calibration
from .rule.cohort import Cohort
from .rule.confidence import Limits, with_confidence
from .rule.sketch import Sketcher


@dataclass(frozen=True)
class FaceProfile:
    """A model file carries this as plain data, without knowing what it means."""

    window: Window
    calibration: Calibration | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        if not model.profile:
            raise ModelError("this model was not trained on faces: give it arrays, with board.run")
        settings, tensors = model.profile.settings, model.profile.tensors
        try:
            stored = settings["calibration"]
            return cls(Window(**settings["window"]), stored and _calibration(stored, tensors))
        except (LookupError, TypeError, ValueError) as error:
            raise ModelError(f"this model's face profile is damaged ({error})") from error

    def attach(self, model: Model) -> Model:
        """`model`, as a face model with this profile."""
        settings = dataclasses.asdict(self)
        stored, tensors = settings["calibration"] or {}, {}
        if cohort := stored.pop("cohort", None):
            tensors["cohort"] = cohort["centres"]
        if sketcher := stored.pop("sketcher", None):
            tensors |= {f"sketcher.{name}": tensor for name, tensor in sketcher.items()}
        return dataclasses.replace(model, profile=Profile(settings, tensors))

    @property
    def limits(self) -> Limits:
        return self.calibration.limits if self.calibration else Limits()

    def pixels(self, model: Model, crop: Crop) -> Pixels:
        """What the chip is sent of a face."""
        return model.quantise(self.window.pixels(crop, model.architecture.side))

    def embeddings(self, model: Model, templates: ArrayLike, passes: int) -> Floats:
        """Templates in the network's own units.

        A model without limits was not trained to know its confidence, so that is always 1.
        """
        if self.limits == Limits():
            return with_confidence(templates, 1)
        return np.asarray(templates, np.float32) * np.float32(model.output_scale / passes)

    def sketches(self, crops: NDArray[np.uint8]) -> Floats:
        """Of a crop, or of each of several."""
        if self.calibration and self.calibration.sketcher:
            return self.calibration.sketcher.sketches(crops)
        return np.empty((*crops.shape[:-2], 0), np.float32)


def _calibration(settings: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]) -> Calibration:
    parts: dict[str, Any] = {
        "limits": Limits(**settings.get("limits", {})),
        "cohort": Cohort(tensors["cohort"]) if "cohort" in tensors else None,
    }
    if settings.get("overlap_share"):
        parts["sketcher"] = Sketcher(tensors["sketcher.mean"], tensors["sketcher.axes"])
    return Calibration(**{**settings, **parts})
