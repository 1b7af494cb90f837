import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from bitface.methods.quantised_network import quantise_network
from bitface.methods.sign_aware import cosine, max_abs, quantise, side_scales, signed_range

EXAMPLE = torch.tensor([-600.0, -22, -19, -17, 10, 20, 30, 200])


def test_the_worked_example():
    scales = side_scales(EXAMPLE[None], (-128, 127), clip=True)
    assert [scale.item() for scale in scales] == pytest.approx([30 / 127, 22 / 128])
    result = quantise(EXAMPLE, outliers="clip")
    assert result.integers[[0, -1]].tolist() == [-128, 127]
    assert 22 / 128 <= result.scale <= 30 / 127


def test_clipping_is_kept_only_where_it_helps():
    assert quantise(EXAMPLE).scale == quantise(EXAMPLE, outliers="keep").scale
    torch.manual_seed(0)
    spiked = torch.cat([torch.randn(5000), torch.tensor([-25.0, 25])])
    assert quantise(spiked, 3).scale < quantise(spiked, 3, outliers="keep").scale / 4


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=40), st.integers(2, 16))
def test_any_tensor_lands_in_range_with_a_positive_scale(values, bits):
    result, (low, high) = quantise(torch.tensor(values), bits), signed_range(bits)
    assert low <= result.integers.min() and result.integers.max() <= high
    assert 0 < result.scale < torch.inf


@pytest.mark.parametrize("values", [[0.0, 0], [3.0, 3], [-3.0, -3], [0.0, 1, 2, 4], [-4.0, -1]])
def test_zero_constant_and_one_sided_tensors_come_back(values):
    assert quantise(torch.tensor(values)).dequantise().tolist() == pytest.approx(values, abs=0.02)


def test_an_unsigned_target():
    assert quantise(torch.tensor([-1.0, 0, 5, 15]), target=(0, 15)).integers.tolist() == [
        0,
        0,
        5,
        15,
    ]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([torch.nan], {}, "NaN"),
        ([], {}, "empty"),
        ([1.0], {"bits": 1}, "2 to 16"),
        ([1.0], {"target": (1, 9)}, "zero"),
    ],
)
def test_bad_input_is_refused(values, options, message):
    with pytest.raises(ValueError, match=message):
        quantise(torch.tensor(values), **options)


def test_each_channel_is_quantised_as_if_alone():
    torch.manual_seed(0)
    x = torch.randn(30, 3) * torch.tensor([0.01, 1, 100])
    alone = torch.stack([quantise(channel, 4).dequantise() for channel in x.T], 1)
    assert quantise(x, 4, axis=1).dequantise().equal(alone)
    assert cosine(quantise(x, 3).dequantise(), x) > cosine(max_abs(x, 3).dequantise(), x)


def test_a_given_likeness_chooses_the_scale():
    assert quantise(EXAMPLE, likeness=lambda candidate: -candidate.scale.item()).scale == 22 / 128


def test_a_whole_network_is_quantised_and_the_original_left_alone():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 4, 3), nn.GELU(), nn.Flatten(), nn.Linear(16, 5))
    x = torch.randn(40, 1, 4, 4)
    before = network(x)
    copy, found = quantise_network(network, x, 5, per_channel=True)
    assert list(found) == [
        "0.input",
        "0.weight",
        "0.bias",
        "1.input",
        "1.table",
        "3.input",
        "3.weight",
        "3.bias",
    ]
    assert found["0.weight"].scale.shape == (4, 1, 1, 1)
    assert copy[3].weight.equal(found["3.weight"].dequantise())
    assert len(copy[:2](x).unique()) <= 32
    assert 0.97 < cosine(copy(x), before) < 0.99999
    assert network(x).equal(before)
    assert list(quantise_network(network[3])[1]) == ["weight", "bias"]
    with pytest.raises(ValueError, match="calibration"):
        quantise_network(network, parts=["inputs"])


def test_any_kind_of_layer_and_of_output():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Embedding(9, 4), nn.LSTM(4, 3))  # It returns nested tuples.
    copy, found = quantise_network(network, torch.arange(9), 3, step=0.5)
    assert set(found) == set(network.state_dict())
    assert all(len(tensor.unique()) <= 8 for tensor in copy.parameters())
