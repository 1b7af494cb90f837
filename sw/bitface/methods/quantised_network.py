"""Sign-aware quantisation of a PyTorch model: weights, biases, inputs and activation tables."""

import copy
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .sign_aware import Outliers, Quantised, cosine, quantise, signed_range, to_integers
from .surgery import replace_module

PARTS = ("weights", "biases", "inputs", "tables")
LAYERS = (nn.Linear, nn.modules.conv._ConvNd)
"""The layers whose inputs are quantised."""
CURVES = (nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU, nn.ELU, nn.Softplus, nn.Mish, nn.Hardswish)
"""The activations that hardware would look up in a table."""


class Rounding(nn.Module):
    """Rounds what passes to a grid, once it has been given a scale."""

    scale: Tensor

    def __init__(self, bits: int) -> None:
        super().__init__()
        self.target = signed_range(bits)
        self.register_buffer("scale", torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        return to_integers(x, self.scale, self.target) * self.scale if self.scale else x


class Table(nn.Module):
    """An activation function as one entry for each integer that its input can round to."""

    entries: Tensor

    def __init__(self, function: nn.Module, bits: int) -> None:
        super().__init__()
        self.function, self.input = function, Rounding(bits)
        self.register_buffer("entries", torch.zeros(1 << bits))

    def fill(self, scale: Tensor) -> None:
        low, high = self.input.target
        self.input.scale.copy_(scale)
        self.entries.copy_(
            self.function(torch.arange(low, high + 1).to(self.entries) * self.input.scale)
        )

    def forward(self, x: Tensor) -> Tensor:
        if not self.input.scale:
            return self.function(x)  # type: ignore[no-any-return]
        return self.entries[
            to_integers(x, self.input.scale, self.input.target).long() - self.input.target[0]
        ]


def _round_input(layer: Any, inputs: tuple[Tensor, ...]) -> Any:
    return layer.rounding(inputs[0]), *inputs[1:]


@torch.no_grad()
def quantise_network(
    network: nn.Module,
    calibration: Tensor | None = None,
    bits: int = 8,
    *,
    parts: Collection[str] | None = None,
    per_channel: bool = False,
    step: float = 0.1,
    outliers: Outliers = "try",
) -> tuple[nn.Module, dict[str, Quantised]]:
    """A copy of `network` that computes on quantised values, and each value's integers and scale.

    Tensors are settled in order, each by the cosine between the copy's output on `calibration` and
    the original's. Without calibration data, only weights and biases can be, each by itself.
    """
    parts = (PARTS[:2] if calibration is None else PARTS) if parts is None else parts
    if unknown := set(parts) - set(PARTS[:2] if calibration is None else PARTS):
        raise ValueError(
            f"cannot quantise {sorted(unknown)}: the parts are {PARTS}, "
            "and the last two need calibration data"
        )
    result = nn.Sequential(copy.deepcopy(network)).eval()

    def output() -> Tensor:
        """All that the copy now returns, be it a tensor, a tuple or a dict, as one vector."""
        assert calibration is not None
        leaves = tree_leaves(result(calibration.clone()))
        return torch.cat([leaf.flatten().float() for leaf in leaves if isinstance(leaf, Tensor)])

    reference = None if calibration is None else output()
    found: dict[str, Quantised] = {}

    def settle(name: str, values: Tensor, apply: Any, axis: int | None = None) -> None:
        def likeness(candidate: Quantised) -> float:
            assert reference is not None
            apply(candidate)
            return cosine(output(), reference)

        judge = None if reference is None else likeness
        chosen = quantise(
            values.clone(), bits, axis=axis, step=step, outliers=outliers, likeness=judge
        )
        apply(chosen)
        found[name.removeprefix("0.")] = chosen

    def settle_tensor(name: str, tensor: Tensor, axis: int | None = None) -> None:
        settle(name, tensor, lambda q: tensor.copy_(q.dequantise()), axis)

    def settle_input(name: str, module: nn.Module, use_scale: Any) -> bool:
        seen: list[Tensor] = []
        with module.register_forward_pre_hook(
            lambda _, inputs: seen.append(inputs[0].flatten().clone())
        ):
            output()
        if seen:
            settle(f"{name}.input", torch.cat(seen), lambda q: use_scale(q.scale))
        return bool(seen)

    for name, module in list(result.named_modules()):
        if isinstance(module, LAYERS) and "inputs" in parts:
            module.add_module("rounding", rounding := Rounding(bits).to(module.weight.device))
            module.register_forward_pre_hook(_round_input)
            settle_input(name, module, rounding.scale.copy_)
        if isinstance(module, CURVES) and "tables" in parts and reference is not None:
            replace_module(result, module, table := Table(module, bits).to(reference.device))
            if settle_input(name, table, table.fill):
                settle_tensor(f"{name}.table", table.entries)
        for own, parameter in module.named_parameters(recurse=False):
            if (
                parameter.is_floating_point()
                and ("biases" if "bias" in own else "weights") in parts
            ):
                axis = int(getattr(module, "transposed", False))  # That of the output channels.
                settle_tensor(
                    f"{name}.{own}", parameter, axis if per_channel and parameter.ndim > 1 else None
                )
    return result[0], found
