"""Sign-aware scale quantisation: one scale and no zero point, between those that fit each sign.

    s_pos = max(x >= 0) / qmax        s_neg = min(x < 0) / qmin
    s(a)  = a * s_pos + (1 - a) * s_neg                      a = 0, step, 2 step, ... 1
    q     = clamp(round(x / s), qmin, qmax)

The method is from an Arm China patent. Ours: the two weights sum to 1, likeness is the cosine,
outliers are found by the median, and the sweep tries the range with and without them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import torch
from torch import Tensor

Outliers: TypeAlias = Literal["try", "clip", "keep"]

_FAR = 3.5 * 1.4826
"""So many median absolute deviations from the median is far: 3.5 deviations of a normal."""


@dataclass(frozen=True)
class Quantised:
    """`scale` is one number, or one for each channel, shaped so that it broadcasts."""

    integers: Tensor
    scale: Tensor

    def dequantise(self) -> Tensor:
        return (self.integers * self.scale).float()


def signed_range(bits: int) -> tuple[int, int]:
    if not 2 <= bits <= 16:
        raise ValueError(f"the target has 2 to 16 bits, not {bits}")
    return -(1 << bits - 1), (1 << bits - 1) - 1


def side_scales(rows: Tensor, target: tuple[int, int], *, clip: bool) -> tuple[Tensor, Tensor]:
    """s_pos and s_neg of each row. A side that has no values, or no room, takes the other's."""
    if clip:
        centre = rows.median(1, keepdim=True).values
        distance = (rows - centre).abs()
        spread = distance.median(1, keepdim=True).values
        rows = torch.where((distance > _FAR * spread) & (spread > 0), centre, rows)
    low, high = target
    positive = rows.amax(1).clamp(min=0) / (high or torch.inf)
    negative = rows.amin(1).clamp(max=0) / (low or -torch.inf)
    either = torch.maximum(positive, negative)
    either = torch.where(either > 0, either, 1.0)
    return torch.where(positive > 0, positive, either), torch.where(negative > 0, negative, either)


def _rows(x: Tensor, axis: int | None) -> Tensor:
    if not x.numel() or not x.isfinite().all():
        raise ValueError("cannot quantise a tensor that is empty, or holds NaN or infinity")
    x = x.detach().double()
    return x.reshape(1, -1) if axis is None else x.movedim(axis, 0).reshape(x.shape[axis], -1)


def to_integers(x: Tensor, scale: Tensor, target: tuple[int, int]) -> Tensor:
    return (x / scale).round_().clamp_(*target)


def _quantised(x: Tensor, scale: Tensor, target: tuple[int, int], axis: int | None) -> Quantised:
    shape = [] if axis is None else [-1 if d == axis % x.ndim else 1 for d in range(x.ndim)]
    scale = scale.reshape(shape)
    return Quantised(to_integers(x.detach().double(), scale, target).int(), scale)


def _sweep(
    rows: Tensor, target: tuple[int, int], step: float, outliers: Outliers
) -> Iterator[Tensor]:
    weights = [*torch.arange(0, 1 - 1e-9, step, dtype=torch.float64).tolist(), 1.0]
    for clip in {"try": (False, True), "clip": (True,), "keep": (False,)}[outliers]:
        positive, negative = side_scales(rows, target, clip=clip)
        yield from (a * positive + (1 - a) * negative for a in weights)


def quantise(
    x: Tensor,
    bits: int = 8,
    *,
    target: tuple[int, int] | None = None,
    axis: int | None = None,
    step: float = 0.1,
    outliers: Outliers = "try",
    likeness: Callable[[Quantised], float] | None = None,
) -> Quantised:
    """Quantise `x` to signed `bits`, or into `target`; with `axis`, each channel by itself.

    The sweep keeps the scale whose result has the largest cosine with `x`. `likeness` replaces
    that measure, say with one on a model's output; all channels then share one `a`.
    """
    target = target or signed_range(bits)
    if not target[0] <= 0 <= target[1] or target[0] == target[1]:
        raise ValueError(f"the target range must hold zero and more, not {target}")
    if not 0 < step <= 1:
        raise ValueError(f"the step must be above 0 and at most 1, not {step}")
    rows = _rows(x, axis)
    scales = torch.stack(list(_sweep(rows, target, step, outliers)))

    def closeness(scale: Tensor) -> Tensor:
        result = to_integers(rows, scale[:, None], target) * scale[:, None]
        size = rows.norm(dim=1).clamp(min=1e-300)
        cosine = (rows * result).sum(1) / (size * result.norm(dim=1)).clamp(min=1e-300)
        # A cosine cannot see that everything has shrunk alike, so the error breaks its ties.
        return cosine - 1e-9 * (rows - result).norm(dim=1) / size  # type: ignore[no-any-return]

    best = scales.gather(0, torch.stack(list(map(closeness, scales))).argmax(0, keepdim=True))[0]
    if likeness:
        choices = [best, *scales.unique(dim=0)]
        best = max(choices, key=lambda scale: likeness(_quantised(x, scale, target, axis)))
    return _quantised(x, best, target, axis)


def max_abs(x: Tensor, bits: int = 8, *, axis: int | None = None) -> Quantised:
    """The usual way, for comparison: the largest magnitude becomes the largest integer."""
    target, largest = signed_range(bits), _rows(x, axis).abs().amax(1)
    return _quantised(x, torch.where(largest > 0, largest / target[1], 1.0), target, axis)


def cosine(a: Tensor, b: Tensor) -> float:
    """How alike two outputs are, each taken as one vector."""
    return float(torch.cosine_similarity(a.flatten().double(), b.flatten().double(), dim=0))
