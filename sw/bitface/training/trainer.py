"""The recipe, one step at a time. A step depends only on the state and its number."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR

from bitface.errors import BitfaceError
from bitface.methods.state_aware import parameter_groups
from bitface.nn.layers import BinaryLayer, Norm, set_sampled
from bitface.recognition import metrics
from bitface.vision.crops import FACE

from .augment import augment, unlucky_crowds
from .corpus import Corpus
from .hardening import Hardening
from .muon import Muon
from .objective import CosFace, Distillation, kinship

_CHUNK = 128
_FEWEST_STEPS = 8
"""A small set gets smaller batches, so that an epoch has at least this many steps."""
_VALIDATION_FACES = 3000
_FALSE_ACCEPTS = 0.001


@dataclass(frozen=True)
class Validation:
    """Over all pairs of held-out faces."""

    accuracy: float
    true_accepts: float

    def __str__(self) -> str:
        return (
            f"held-out pairs {self.accuracy:.2%}, "
            f"true accepts {self.true_accepts:.1%} at {_FALSE_ACCEPTS:.1%} false"
        )


@dataclass(frozen=True)
class Recipe:
    """Rates fall linearly to zero. Shares are of the whole run."""

    epochs: int
    batch: int = 128
    binary_rate: float = 0.004
    """Muon's, for the latent binary weights."""
    weight_decay: float = 0.3
    float_rate: float = 0.01
    """Adam's, for the rest. The objective's own weights get a fifth of it."""
    rate: float = 1
    """A factor on both of those."""
    warm_up: float = 0.01
    hardening: tuple[float, float] | None = (0.35, 0.95)
    """The shares between which continuous weights become signs. Without, they always are."""
    sampled_share: float = 0.15
    """In this last share of the run, every second step samples the activations."""
    damaged_share: float = 0.2
    """This share of the faces is damaged or distorted, so that the network learns when to doubt."""
    mirrored: bool = True
    """Judge the mean of a face's and its mirror image's outputs, as inference does. Neither then
    has to be right alone, so the two share the work."""
    frozen_norms: bool = False
    """Keep batch norm's statistics, which a few people would only spoil."""
    seed: int = 0


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def _autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device))


class _Loss(nn.Module):
    """All that learns, as one module, which is what `DistributedDataParallel` wraps."""

    def __init__(self, network: nn.Module, objective: nn.Module, mirrored: bool) -> None:
        super().__init__()
        self.network, self.objective, self.mirrored = network, objective, mirrored

    def forward(self, pixels: Tensor, faces: Tensor, crowds: Tensor) -> Tensor:
        views = [pixels, pixels.flip(3)] if self.mirrored else [pixels]
        with _autocast(pixels.device):
            templates = self.network(torch.cat(views)).unflatten(0, (len(views), -1)).mean(0)
        loss: Tensor = self.objective(templates, faces)
        return loss + kinship(templates, crowds)


class Trainer:
    """Trains `network` on the people of `corpus` who are not held out."""

    def __init__(
        self, network: nn.Module, side: int, corpus: Corpus, recipe: Recipe, device: torch.device
    ) -> None:
        self.network, self.side, self.corpus, self.recipe = network.to(device), side, corpus, recipe
        self.device = device
        self.faces = np.flatnonzero(~corpus.held_out)
        self.rank, self.ranks = (
            (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        )
        share = min(recipe.batch, len(self.faces) // _FEWEST_STEPS) // self.ranks
        self.batch = max(share, 2) * self.ranks
        self.steps_per_epoch = math.ceil(len(self.faces) / self.batch)
        self.steps = self.steps_per_epoch * recipe.epochs
        self._shuffled: tuple[int, NDArray[np.int64]] = (-1, self.faces)

        self.binary = [layer for layer in network.modules() if isinstance(layer, BinaryLayer)]
        self.hardenings = [
            Hardening(layer, *recipe.hardening)
            for layer in self.binary
            if recipe.hardening and layer.spec.weight_bits == 1
        ]
        kind = CosFace if corpus.embeddings is None else Distillation
        self.objective: nn.Module = kind(corpus, len(self.binary[-1].weight)).to(device)
        self._loss: nn.Module = _Loss(network, self.objective, recipe.mirrored)
        if self.ranks > 1:  # No buffer needs sharing: batch norm's are measured anew, or frozen.
            self._loss = DistributedDataParallel(self._loss, forward_sync_buffers=False)

        latent = [layer.weight for layer in self.binary]
        groups = parameter_groups(network, recipe.float_rate, skip=latent)
        groups.append({"params": [*self.objective.parameters()], "lr": recipe.float_rate / 5})
        self.optimisers: list[torch.optim.Optimizer] = [
            Muon(latent, recipe.binary_rate, weight_decay=recipe.weight_decay),
            torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True),
        ]
        self.go_to(0)

    def close(self) -> None:
        """Let go of the process group. What has been learnt stays."""
        if isinstance(self._loss, DistributedDataParallel):
            self._loss = self._loss.module

    def go_to(self, step: int) -> None:
        """Make `step` the next one, as when a run is resumed."""
        self.done = step
        self._schedulers = [
            LambdaLR(optimiser, self._rate_factor, step - 1) for optimiser in self.optimisers
        ]

    def step(self) -> float:
        """Take the next step; return its loss."""
        self._prepare_layers()
        faces = self._next_faces()
        torch.manual_seed(hash((self.recipe.seed, self.done, self.rank)))
        crops = torch.from_numpy(self.corpus.crops[faces]).to(self.device)
        crowds = unlucky_crowds(len(faces), self.recipe.damaged_share).to(self.device)
        pixels = augment(crops, FACE, self.side, crowds)
        loss = self._loss(pixels, torch.tensor(faces, device=self.device), crowds)
        if not loss.isfinite():
            raise BitfaceError(f"training diverged at step {self.done}")
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        loss.backward()
        for hardening in self.hardenings:
            hardening.mask_gradient()
        for optimiser, scheduler in zip(self.optimisers, self._schedulers, strict=True):
            optimiser.step()
            scheduler.step()
        for hardening in self.hardenings:
            hardening.hold()
        self.done += 1
        return float(loss.detach())

    def _rate_factor(self, step: int) -> float:
        """Rising from the start through the warm-up, times falling to zero at the end."""
        warm_up = min(1, (step + 1) / (self.recipe.warm_up * self.steps + 1))
        return self.recipe.rate * warm_up * (1 - step / self.steps)

    def _prepare_layers(self) -> None:
        recipe, progress = self.recipe, self.done / self.steps
        for hardening in self.hardenings:
            hardening.prepare(progress)
        set_sampled(self.network, progress >= 1 - recipe.sampled_share and self.done % 2 == 1)
        self.network.train()
        for norm in self._norms():
            norm.train(not recipe.frozen_norms)

    def _next_faces(self) -> NDArray[np.int64]:
        epoch, step = divmod(self.done, self.steps_per_epoch)
        if self._shuffled[0] != epoch:
            order = np.random.default_rng((self.recipe.seed, epoch)).permutation(self.faces)
            self._shuffled = epoch, order
        places = np.arange(step * self.batch + self.rank, (step + 1) * self.batch, self.ranks)
        return self._shuffled[1].take(places, mode="wrap")

    def _norms(self) -> list[Norm]:
        return [module for module in self.network.modules() if isinstance(module, Norm)]

    def pixels(self, faces: NDArray[np.int64]) -> Tensor:
        """The network's input for some faces, as inference makes it."""
        views = np.stack([FACE.pixels(crop, self.side) for crop in self.corpus.crops[faces]])
        return torch.from_numpy(views)[:, None].to(self.device)

    def some_faces(self, count: int) -> NDArray[np.int64]:
        """A fixed random choice of training faces."""
        return np.random.default_rng(self.recipe.seed).permutation(self.faces)[:count]

    @torch.no_grad()
    def embed(self, faces: NDArray[np.int64], *, mirrored: bool = False) -> Tensor:
        set_sampled(self.network.eval(), False)
        chunks = map(self.pixels, np.array_split(faces, math.ceil(len(faces) / _CHUNK)))
        with _autocast(self.device):
            return torch.cat([self.network(c.flip(3) if mirrored else c) for c in chunks])

    @torch.no_grad()
    def centre_on_people(self) -> None:
        """Start CosFace from where a trained network already puts each person."""
        if isinstance(self.objective, CosFace):
            people = self.objective.people[self.faces].to(self.device)
            sums = (self.objective.centres * 1e-3).index_add_(
                0, people, F.normalize(self.embed(self.faces))
            )
            self.objective.centres.copy_(F.normalize(sums))

    @torch.no_grad()
    def settle(self, count: int) -> None:
        """Measure batch norm's statistics as inference meets them: hard signs, plain faces."""
        set_sampled(self.network.eval(), False)
        if self.recipe.frozen_norms:
            return
        for norm in self._norms():
            norm.reset_running_stats()  # A checkpoint in half precision may have overflowed them.
        faces = self.some_faces(count)
        for seen, chunk in enumerate(np.array_split(faces, math.ceil(len(faces) / _CHUNK))):
            for norm in self._norms():
                norm.train().momentum = 1 / (seen + 1)
            self.network(self.pixels(chunk))
        self.network.eval()

    def validate(self) -> Validation | None:
        """On the people held out, if they make pairs of both kinds."""
        faces = self.corpus.held_out_faces(_VALIDATION_FACES)
        if not len(faces):
            return None
        self.settle(1000)
        templates = self.embed(faces) + self.embed(faces, mirrored=True)
        genuine, impostor = metrics.all_pairs(templates.cpu().numpy(), self.corpus.people[faces])
        if not (len(genuine) and len(impostor)):
            return None
        accepted = genuine > np.quantile(impostor, 1 - _FALSE_ACCEPTS)
        return Validation(metrics.best_threshold(genuine, impostor)[1], float(accepted.mean()))
