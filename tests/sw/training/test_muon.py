import numpy as np
import pytest
import torch

from bitface.training.muon import Muon, _orthogonal
from helpers import ROOT


def test_a_step_is_orthogonal_and_of_the_rate_s_size():
    torch.manual_seed(0)
    weight = torch.zeros(8, 4, 3, 3)
    weight.grad = torch.randn_like(weight) * torch.logspace(0, -1, 8).view(-1, 1, 1, 1)
    Muon([weight], 0.1).step()
    rows = weight.flatten(1)
    assert (rows @ rows.T).allclose(torch.eye(8) * 36 * 0.1**2, atol=1e-3)
    assert (weight * weight.grad).sum() < 0


def test_momentum_dies_away_to_nothing_when_few_weights_are_free():
    torch.manual_seed(0)
    weight = torch.zeros(16, 64)
    optimiser, weight.grad = Muon([weight], 0.1, momentum=0.5), torch.randn_like(weight)
    for _ in range(200):
        before = weight.clone()
        optimiser.step()
        weight.grad = torch.zeros_like(weight)
        weight.grad[3, 5] = 1
    assert optimiser.state[weight]["mean"].count_nonzero() == 1
    assert float((weight - before).square().mean().sqrt()) == pytest.approx(0.1, rel=1e-3)


def test_an_update_with_few_rows_left_is_made_orthogonal():
    """This one is from the end of a real run. Without the ridge, MKL's `eigh` fails on it."""
    update = torch.from_numpy(np.load(ROOT / "tests/fixtures/sparse-update.npz")["update"])
    rows = _orthogonal(update)[update.norm(dim=1) > 0.01]
    rows /= rows.norm(dim=1, keepdim=True)
    assert (rows @ rows.T).allclose(torch.eye(len(rows)), atol=1e-3)
