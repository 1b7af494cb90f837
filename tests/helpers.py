"""Things that several test files make."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import bitface
from bitface.network.architecture import Architecture, InputSpec, LayerSpec
from bitface.nn.network import build
from bitface.recognition.profile import FaceProfile
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.impression import Impression
from bitface.vision.crops import FACE

ROOT = Path(__file__).parents[1]
TINY = Architecture(
    InputSpec.grey(12),
    (LayerSpec.stem(32), LayerSpec("conv", 32, stride=2), LayerSpec("dense", 16)),
)
TINY_TOML = """side = 12
layers = [
    { kind = "stem", outputs = 32 },
    { kind = "conv", outputs = 32, stride = 2 },
    { kind = "dense", outputs = 32 },
]
"""


@functools.cache
def tiny_face_model(seed=0):
    """Random weights, which know a picture only if they see the very same one."""
    torch.manual_seed(seed)
    network, noise = build(TINY), torch.randn(64, 1, 12, 12)
    for _ in range(50):
        network(noise)
    calibration = Calibration(people=0, floor=0.99999)
    return FaceProfile(FACE, calibration).attach(
        replace(bitface.compile(network, noise), mirror=True)
    )


bare = Impression.unsketched


def noise_crop(seed):
    """Passes for an aligned crop, and shows nobody."""
    return np.random.default_rng(seed).integers(0, 256, (64, 64), np.uint8)


def scene(size, *placed):
    """A grey wall with photos on it, each given as (path, zoom, left, top)."""
    wall = Image.new("L", size, 70)
    for path, zoom, *corner in placed:
        with Image.open(path) as photo:
            wall.paste(
                photo.resize((int(photo.width * zoom), int(photo.height * zoom)), Image.BICUBIC),
                corner,
            )
    return wall


def cosine(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)
