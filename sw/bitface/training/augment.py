"""What a network sees of a crop in training: a slightly different picture every time."""

import torch
from torch import Tensor
from torch.nn import functional as F

from bitface.vision.crops import SIDE, Window

from .damage import damage, distorted

CROWD = 8
"""So many faces get the very same damage, as from one camera."""
_DISTORTED = 0.4
"""So many of the crowds are distorted, and not damaged otherwise."""
_TURN, _ZOOM, _SHIFT = 0.05, 0.045, 0.03  # Radians, share of the size, half crops.
_ASPECT = 0.06  # Share of the height.
_LOG_GAMMA, _RAMP, _BLUR, _NOISE = 0.2, 0.15, 0.4, 0.012


def unlucky_crowds(count: int, share: float) -> Tensor:
    """Rows of places in a batch of `count` faces: about that `share` of them, none twice."""
    size = min(CROWD, count)
    crowds = torch.arange(count // size * size).view(-1, size)
    return crowds[torch.rand(len(crowds)) < share]


def augment(crops: Tensor, window: Window, side: int, crowds: Tensor) -> Tensor:
    """Mirror, warp and relight `crops` (N x 64 x 64 bytes); standardise to N x 1 x side x side.

    The faces in each row of `crowds` are distorted or damaged harshly as well, all in the same way.
    """
    count, device = len(crops), crops.device

    def uniform(bound: float) -> Tensor:
        return (torch.rand(count, device=device) * 2 - 1) * bound

    def each(values: Tensor) -> Tensor:
        return values.view(count, 1, 1, 1)

    turn, zoom = uniform(_TURN), (1 + uniform(_ZOOM)) * window.size / SIDE
    cos, sin = zoom * turn.cos(), zoom * turn.sin()
    mirror, tall = torch.where(uniform(1) < 0, -1, 1), 1 + uniform(_ASPECT)
    centre = ((2 * edge + window.size) / SIDE - 1 for edge in (window.left, window.top))
    x, y = (middle + uniform(_SHIFT) for middle in centre)
    rows = [cos * mirror, -sin * tall, x, sin * mirror, cos * tall, y]
    size = round(window.size)
    grid = F.affine_grid(torch.stack(rows, 1).view(count, 2, 3), [count, 1, size, size], False)

    axis = torch.linspace(-1, 1, size, device=device)
    light = 1 + each(uniform(_RAMP)) * axis + each(uniform(_RAMP / 2)) * axis[:, None]
    gamma, blur = each(uniform(_LOG_GAMMA).exp()), each(uniform(_BLUR).relu())
    noise = torch.randn_like(light) * each(uniform(_NOISE).relu())
    smooth = ((axis[:, None] - axis).abs() < 3 / size).float()  # Three neighbouring rows.
    smooth /= smooth.sum(1, keepdim=True)

    # Indexing by rows of places makes each crowd one picture, with its faces as the channels.
    bent = torch.rand(len(crowds), device=device) < _DISTORTED
    whole = crops / 255
    whole[crowds[bent]] = distorted(whole[crowds[bent]])
    # Bicubic, as bilinear sampling would train on softer faces than inference brings.
    faces = F.grid_sample(whole[:, None], grid, "bicubic", "border", align_corners=False)
    faces = faces.clamp(min=1e-3) ** gamma * light
    faces = faces.lerp(smooth @ faces @ smooth.T, blur) + noise
    faces[crowds[~bent], 0] = damage(faces[crowds[~bent], 0])

    if side != size:
        faces = F.interpolate(faces, side, mode="bilinear", antialias=True)
    deviation, mean = torch.std_mean(faces, (1, 2, 3), keepdim=True)
    return (faces - mean) / deviation.clamp(min=1 / 255)
