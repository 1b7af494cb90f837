"""The three methods, each usable on any PyTorch network."""

from .. import extras

extras.need("torch", "train")
