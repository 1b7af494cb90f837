"""From folders of people to a calibrated model."""

from .. import extras

extras.need("torch", "train")
