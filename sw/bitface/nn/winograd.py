"""A 3 x 3 convolution in a fifth of the multiplications, for training on a CPU.

Winograd's F(6 x 6, 3 x 3), from Lavin and Gray, "Fast Algorithms for Convolutional Neural
Networks", CVPR 2016. With maps stored as (row, column, picture, channel), each of its three steps
is a plain matrix product, so autograd supplies the backward pass.
"""

from functools import cache

import torch
from torch import Tensor

TILE = 6
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity
_SPAN = TILE + 2


def _vandermonde(terms: int) -> Tensor:
    finite = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])


@cache
def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Into the tiles, padding included; of a kernel; and out of the tiles."""
    tiles = side // TILE
    into = torch.zeros(_SPAN, tiles, side + 2)
    out = torch.zeros(side, _SPAN, tiles)
    for tile, start in enumerate(range(0, side, TILE)):
        into[:, tile, start : start + _SPAN] = _vandermonde(_SPAN).inverse().T
        out[start : start + TILE, :, tile] = _vandermonde(TILE).T
    kernel = torch.kron(_vandermonde(3), _vandermonde(3)).float()
    return into[..., 1:-1].flatten(0, 1).contiguous(), kernel, out.flatten(1)


def _along_both_axes(matrix: Tensor, maps: Tensor) -> Tensor:
    new, old = matrix.shape
    rows_done = (matrix @ maps.reshape(old, -1)).view(new, old, -1)
    return torch.bmm(matrix.expand(new, new, old), rows_done)


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(x, weight, padding=1)` to about five digits, for square maps of whole tiles."""
    pictures, inputs, side, _ = x.shape
    tiles, outputs = side // TILE, len(weight)
    into, kernel, out = _transforms(side)
    taps = (kernel @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(_SPAN, 1, _SPAN, -1)
    taps = taps.expand(-1, tiles, -1, -1).reshape(-1, inputs, outputs)
    tiled = _along_both_axes(into, x.permute(2, 3, 0, 1)).view(len(taps), -1, inputs)
    y = _along_both_axes(out, torch.bmm(tiled, taps))
    return y.view(side, side, pictures, outputs).permute(2, 3, 0, 1)
