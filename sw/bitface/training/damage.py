"""Harsh damage to faces, of the kinds that a door's camera meets.

A network that has seen only clean faces maps all poor ones to one place, so they match each other.
Trained to give the clean face's target for a damaged one, it gives a short template when it
cannot tell. Faces here are N x 1 x side x side, from 0 to 1, from the eyebrows to the mouth.
"""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

Kind: TypeAlias = Callable[[Tensor], Tensor]

_SECOND_KIND = 0.25
"""The share of damaged faces that are damaged twice."""
_WAVES = 4
_LANDMARKS_CENTRE = 0.2
"""How far down a crop it is, from -1 to 1."""
_LANDMARKS_SQUARED_REACH = 0.2
"""Alignment keeps the landmarks in place, so at about their distance a bulge moves nothing."""


def damage(faces: Tensor) -> Tensor:
    """Each face with a random kind of damage, or two, as an 8-bit camera would store it.

    Like each kind, it draws once for all channels: several faces, as channels, are damaged alike.
    """
    faces = faces.clone()
    for share in (1, _SECOND_KIND):
        kinds = (torch.rand(len(faces), device=faces.device) / share * len(KINDS)).long()
        for number, kind in enumerate(KINDS):
            if (chosen := kinds == number).any():
                faces[chosen] = kind(faces[chosen]).clamp(0, 1)
    return (faces * 255).round() / 255


def _between(low: float, high: float, faces: Tensor) -> Tensor:
    """A uniform draw for each face."""
    return low + (high - low) * torch.rand(len(faces), 1, 1, 1, device=faces.device)


def _axes(faces: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's x and y, from -1 to 1."""
    x = torch.linspace(-1, 1, faces.shape[-1], device=faces.device)
    return x, x[:, None]


def _blurred(faces: Tensor, deviation: Tensor) -> Tensor:
    x, y = _axes(faces)
    gaussian = (-0.5 * ((x - y) / deviation) ** 2).softmax(-1)
    return gaussian @ faces @ gaussian.mT


def _grain(faces: Tensor, most: float) -> Tensor:
    """Fine or coarse, as a small face's is once it has been enlarged."""
    grain = _blurred(torch.randn_like(faces), _between(0.005, 0.04, faces))
    return grain / grain.std((2, 3), keepdim=True) * _between(0, most, faces)


def _pattern(faces: Tensor) -> Tensor:
    """Waves or blotches, of any size and slant, between about -1 and 1.

    Most lie level or upright, and half are the same on both sides, like the things people wear.
    """
    x, y = _axes(faces)
    x = torch.where(_between(0, 1, faces) < 0.5, x.abs(), x)
    frequency, scatter = 2 * 15 ** _between(0, 1, faces), _between(0, 1.5, faces) ** 2
    slant = (_between(0, 1.5, faces).floor() + _between(-1, 1, faces) ** 5) * torch.pi / 2
    pattern = torch.zeros(())
    for _ in range(_WAVES):
        angle = slant + scatter * _between(-1, 1, faces)
        along = (x * angle.sin() + y * angle.cos()) * (1 + scatter * _between(-0.2, 0.2, faces))
        pattern = pattern + torch.sin(along * frequency + _between(0, 2 * torch.pi, faces))
    return pattern / pattern.std((2, 3), keepdim=True).clamp(min=0.1) / 2


def soft(faces: Tensor) -> Tensor:
    """Out of focus, with grain that hides it from a test of sharpness."""
    return _blurred(faces, _between(0.04, 0.2, faces)) + _grain(faces, 0.04)


def oversharpened(faces: Tensor) -> Tensor:
    """With halos about every edge, as a cheap camera leaves them."""
    detail = faces - _blurred(faces, _between(0.03, 0.14, faces))
    return faces + detail * _between(0.7, 4.5, faces)


def grainy(faces: Tensor) -> Tensor:
    return faces + _grain(faces, 0.22)


def dark(faces: Tensor) -> Tensor:
    return faces.clamp(min=0) ** _between(1, 2.5, faces) * _between(0.08, 0.4, faces) + _grain(
        faces, 0.025
    )


def burnt_out(faces: Tensor) -> Tensor:
    return faces / faces.mean((2, 3), keepdim=True).clamp(min=0.05) * _between(0.75, 1.6, faces)


def side_lit(faces: Tensor) -> Tensor:
    """A shadow, hard or soft, whose edge is more often upright than not."""
    x, y = _axes(faces)
    angle = torch.randn_like(_between(0, 1, faces)) * 0.8
    across = (x * angle.cos() + y * angle.sin()) * _between(-1, 1, faces).sign()
    lit = torch.sigmoid((across + _between(-0.4, 0.4, faces)) / _between(0.02, 0.35, faces))
    return faces * lit.lerp(torch.ones_like(lit), _between(0.03, 0.45, faces))


def dappled(faces: Tensor) -> Tensor:
    """Light that has come through leaves, slats or a grille."""
    lit = torch.sigmoid((_pattern(faces) + _between(-0.4, 0.4, faces)) / _between(0.02, 0.3, faces))
    return faces * lit.lerp(torch.ones_like(lit), _between(0.3, 0.85, faces))


def lined(faces: Tensor) -> Tensor:
    """Hair, wire or paint, in lines over some or all of the face."""
    _, y = _axes(faces)
    pattern = _pattern(faces)
    steepness = torch.hypot(*torch.gradient(pattern, dim=(2, 3))).clamp(min=1e-3)
    pixels_away = (pattern - _between(-0.6, 0.6, faces)).abs() / steepness
    opacity = torch.sigmoid((_between(0.1, 1.2, faces) - pixels_away) * 4)
    opacity = opacity * ((y - _between(-1, 1, faces)).abs() < _between(0.3, 1.2, faces))
    return faces.lerp(_between(0, 1, faces).expand_as(faces) ** 3, opacity)


def under_a_brim(faces: Tensor) -> Tensor:
    """A hat, a hood or a fringe, with a shadow below its edge."""
    x, y = _axes(faces)
    below = y - _between(-0.9, -0.3, faces) - _between(-0.2, 0.5, faces) * x**2
    below = below - _between(-0.15, 0.15, faces) * x
    shadow = _between(0, 0.8, faces) * (-below.relu() / _between(0.1, 0.8, faces)).exp()
    cloth = _between(0, 1, faces) ** 2 + _grain(faces, 0.04)
    return cloth.lerp(faces * (1 - shadow), torch.sigmoid(below * 50))


def _covered(faces: Tensor, x: Tensor, y: Tensor, grey: Tensor) -> Tensor:
    """Under a shaded patch, between an oval and a box, that reaches to where `x` or `y` is 1."""
    power = _between(2, 8, faces)
    reach = (x.abs() ** power + y.abs() ** power) ** (1 / power)
    cloth = grey + x * _between(-0.1, 0.1, faces) + y * _between(-0.1, 0.1, faces)
    opacity = torch.sigmoid((1 - reach) * 30) * _between(0.8, 1.4, faces).clamp(max=1)
    return faces.lerp(cloth + _grain(faces, 0.04), opacity)


def masked(faces: Tensor) -> Tensor:
    x, y = _axes(faces)
    across, down = x / _between(0.7, 1.3, faces), (y - 0.8) / _between(0.5, 0.95, faces)
    return _covered(faces, across, down, _between(0, 1, faces))


def in_a_pleated_mask(faces: Tensor) -> Tensor:
    """Not one of `KINDS`: it shows calibration what a network makes of a cover it never met."""
    x, y = _axes(faces)
    across, down = x / _between(0.8, 1.3, faces), (y - 0.8) / _between(0.6, 0.95, faces)
    waves = torch.sin(y * _between(15, 40, faces) + _between(0, 2 * torch.pi, faces))
    pleats = waves * _between(0.02, 0.1, faces)
    return _covered(faces, across, down, _between(0, 1, faces) + pleats)


def in_dark_glasses(faces: Tensor) -> Tensor:
    """Two lenses, which run together into a bar if they are wide."""
    x, y = _axes(faces)
    across = (x.abs() - 0.45) / _between(0.35, 0.65, faces)
    down = (y - _between(-0.24, -0.08, faces)) / _between(0.18, 0.38, faces)
    return _covered(faces, across, down, _between(0, 1, faces) ** 4)


def in_spectacles(faces: Tensor) -> Tensor:
    """Two rims, round or square, and most often a bar through them. The eyes stay in view."""
    x, y = _axes(faces)
    centre, wide, tall = (
        _between(*each, faces) for each in ((-0.24, -0.08), (0.3, 0.45), (0.17, 0.42))
    )
    power, thickness = 2 * 5 ** _between(0, 1, faces) ** 2, _between(0.015, 0.08, faces)
    across, down = (x.abs() - _between(0.42, 0.54, faces)) / wide, (y - centre) / tall
    reach = (across.abs() ** power + down.abs() ** power) ** (1 / power)
    to_rim = (reach - 1).abs() * tall
    has_bar = (reach > 1) & (_between(0, 1, faces) < 0.7)
    to_bar = torch.where(has_bar, (y - centre + tall * _between(0, 0.9, faces)).abs(), 1)
    opacity = torch.sigmoid((thickness - torch.minimum(to_rim, to_bar)) * 80)
    return faces.lerp(_between(0, 1, faces).expand_as(faces) ** 4, opacity)


def patched(faces: Tensor) -> Tensor:
    """A hand, a hat or a scarf, anywhere."""
    across, down = (
        (axis - _between(-1, 1, faces)) / _between(0.3, 1.2, faces) for axis in _axes(faces)
    )
    return _covered(faces, across, down, _between(0, 1, faces))


def turned(faces: Tensor) -> Tensor:
    """Upside down, or on its side."""
    on_its_side = _between(0, 1, faces) < 0.3
    return torch.where(on_its_side, faces.mT, faces).flip(2, 3)


KINDS: tuple[Kind, ...] = (
    soft,
    soft,
    oversharpened,
    grainy,
    dark,
    burnt_out,
    side_lit,
    side_lit,
    dappled,
    lined,
    under_a_brim,
    masked,
    in_dark_glasses,
    in_spectacles,
    patched,
    turned,
)
"""One that is listed twice is drawn twice as often."""


def distorted(crops: Tensor) -> Tensor:
    """By oblong pixels, a wide lens, or a camera that looks up or down; and then aligned again.

    Not one of `KINDS`: it takes whole crops, as it draws what is around a face into view.
    """
    x, y = _axes(crops)
    y = y - _LANDMARKS_CENTRE
    width = _between(-0.3, 0.35, crops).exp()
    from_the_axis = x**2 + (y - _between(0, 0.3, crops)) ** 2
    bulge = 1 + _between(-0.12, 0.35, crops) * (from_the_axis - _LANDMARKS_SQUARED_REACH)
    keystone = 1 + _between(-0.12, 0.12, crops) * y
    # Alignment goes mostly by the eyes, so it turns most of a greater width into a lesser height.
    across = x * bulge * keystone / width**0.3
    down = y * bulge * width**0.7 + _LANDMARKS_CENTRE
    sources = torch.stack([across, down], -1)[:, 0]
    return F.grid_sample(crops, sources, "bicubic", "border", align_corners=True)
