import torch

from bitface.nn import BinaryConv
from bitface.training.hardening import Hardening
from bitface.training.muon import Muon


def test_the_surest_weights_are_fixed_first_and_stay_so():
    torch.manual_seed(0)
    layer = BinaryConv(32, 32)
    hardening, optimiser = Hardening(layer, 0.2, 0.8), Muon([layer.weight], 0.05, weight_decay=1)
    shares, signs = [], torch.zeros_like(layer.weight)
    for step in range(10):
        sureness, before = layer.weight.abs() / hardening.ramp, hardening.fixed != 0
        hardening.prepare(step / 10)
        fixed = hardening.fixed != 0
        if (fixed & ~before).any() and not fixed.all():
            assert sureness[fixed & ~before].min() >= sureness[~fixed].max()
        assert layer.signs()[before].equal(signs[before])
        signs = layer.signs().detach()
        assert (signs[fixed].abs() == 1).all()
        shares.append(float(fixed.float().mean()))

        layer.weight.grad = torch.randn_like(layer.weight)
        hardening.mask_gradient()
        assert (layer.weight.grad == 0).equal(fixed)
        optimiser.step()
        hardening.hold()

    assert shares[:3] == [0, 0, 0] and shares[8:] == [1, 1]
    assert shares == sorted(shares) and 0.7 < shares[5] < 0.8
    assert layer.signs().equal(layer.eval().signs())
