"""Muon: momentum, made orthogonal. The optimiser of the latent binary weights.

After Jordan and others, "Muon: an optimizer for hidden layers in neural networks", 2024. PyTorch's
own takes no filters and iterates in bfloat16, which most CPUs emulate; our layers have so few rows
that an exact eigendecomposition is cheaper.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

_NEGLIGIBLE = 1e-15
_RIDGE = 1e-6


class Muon(torch.optim.Optimizer):
    """Each step has a root mean square of `lr`, and takes `lr * weight_decay` of every weight."""

    def __init__(
        self, weights: Iterable[Tensor], lr: float, momentum: float = 0.9, weight_decay: float = 0
    ) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
                mean.lerp_(weight.grad, 1 - group["momentum"])
                # A fixed weight's would decay to a denormal, which some CPUs are slow to multiply.
                mean.copy_(F.hardshrink(mean, _NEGLIGIBLE))
                update = _orthogonal(weight.grad.lerp(mean, group["momentum"]).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view_as(weight), alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """The nearest matrix with equal singular values, at a root mean square of 1."""
    matrix = matrix / matrix.norm().clamp(min=1e-20)
    # With few free weights, most rows are nearly zero. Over so wide a range, `eigh` converges only
    # in double precision, and with the ridge added before it.
    ridge = _RIDGE * torch.eye(len(matrix), dtype=torch.double, device=matrix.device)
    values, vectors = torch.linalg.eigh((matrix @ matrix.T).double() + ridge)
    whitening = (vectors * values.clamp(min=_RIDGE).rsqrt()) @ vectors.T
    matrix = whitening.to(matrix.dtype) @ matrix
    return matrix / matrix.square().mean().sqrt().clamp(min=1e-20)
