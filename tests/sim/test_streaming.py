"""Models larger than the store, through the real driver, the RTL and the flash chip's model."""

import numpy as np
import pytest

import bitface
from bitface import DeviceError
from bitface.compiler.packing import Packed
from bitface.driver.link import Link
from bitface.driver.serial import SerialTransport
from bitface.network.architecture import Architecture, InputSpec, LayerSpec, MapShape
from bitface.network.model import Inference
from bitface.nn.golden import Golden
from bitface.sim.benches.stimulus import awkward_pictures, random_model, random_network
from bitface.sim.device.simulator import SimulatedBoard
from bitface.spec import slip
from bitface.spec.flash import STREAM_OFFSET
from bitface.spec.geometry import Geometry
from bitface.spec.protocol import Opcode

GEOMETRY = Geometry.of()
BASE = GEOMETRY.flash.base


def perceptron(*widths, seed=0):
    layers = tuple(LayerSpec("dense", width, planes=1) for width in widths)
    return random_model(Architecture(InputSpec(MapShape(1024, 1, 1), bits=1), layers), seed)


LARGE = perceptron(768, 320, 10)


class Watched(SerialTransport):
    """Counts the flash's commands, and cuts the power before one of them."""

    def __init__(self, board, cut_at=None):
        super().__init__(board)
        self.commands, self.cut_at = 0, cut_at

    def send(self, packet):
        self.commands += packet[0] == Opcode.FLASH.value
        if self.commands == self.cut_at:
            self._line.write(slip.frame(packet)[:-9])
            self._line.read(0.001)
            self._line.reset()
            raise KeyboardInterrupt
        super().send(packet)

    def close(self):
        """The board stays as the host left it."""


def runs_right(transport, model):
    picture = awkward_pictures(model.architecture.input, 0)[0]
    link = Link(transport, model, Inference())
    assert (link.submit(picture)() == Golden(model).run(picture, Inference())).all()
    return link


def test_the_flash_is_written_once_and_a_power_cut_does_no_harm():
    board = SimulatedBoard.of(GEOMETRY)
    board.inverted_flash(0, BASE)[:] = bitstream = np.arange(BASE).astype(np.uint8)
    with pytest.raises(KeyboardInterrupt):
        Link(Watched(board, cut_at=200), LARGE, Inference())
    assert not runs_right(writing := Watched(board), LARGE).faults
    assert not runs_right(again := Watched(board), LARGE).faults
    assert again.commands < 40 < writing.commands
    assert (board.inverted_flash(0, BASE) == bitstream).all()


def test_a_model_that_fits_the_store_leaves_the_flash_alone():
    runs_right(transport := Watched(SimulatedBoard.of(GEOMETRY)), perceptron(768, 10))
    assert transport.commands == 0


def test_a_damaged_copy_gives_no_answer_and_is_written_again():
    stream = Packed(LARGE, GEOMETRY).stream
    board = SimulatedBoard.of(GEOMETRY, stream)
    board.inverted_flash(BASE + STREAM_OFFSET, len(stream))[-1] ^= 1
    assert runs_right(Watched(board), LARGE).faults == 1


def test_a_flash_that_stays_damaged_is_reported(monkeypatch):
    board = SimulatedBoard.of(GEOMETRY)
    monkeypatch.setattr("bitface.driver.flash.FlashStore.write", lambda *_: None)
    with pytest.raises(DeviceError, match="damaged weights from a flash"):
        runs_right(Watched(board), LARGE)


def test_a_dense_first_layer_of_bytes_and_three_bit_weights_does_not_overflow():
    layers = LayerSpec("dense", 16, weight_bits=3), LayerSpec("dense", 10, planes=4, squash=None)
    picture = InputSpec(MapShape(4, 32, 32), signed=False)
    model = random_model(Architecture(picture, layers), 0)
    assert (model.layers[0].weight[0] == 8).all()
    white = np.full(picture.shape, 255)
    with bitface.open("sim", model=model) as rtl, bitface.open("golden", model=model) as golden:
        assert (rtl.run(white) == golden.run(white)).all()


@pytest.mark.parametrize("bits", [1, 3, 8])
def test_the_channels_that_fill_a_word_stay_silent_on_a_bright_signed_picture(bits):
    layers = LayerSpec("dense", 5), LayerSpec("dense", 10, planes=4, squash=None)
    picture = InputSpec(MapShape(4, 9, 8), bits, signed=True)
    model = random_model(Architecture(picture, layers), 0)
    white = np.full(picture.shape, picture.range[1])
    with bitface.open("sim", model=model) as rtl, bitface.open("golden", model=model) as golden:
        assert (rtl.run(white) == golden.run(white)).all()


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 600), marks=pytest.mark.slow)])
def test_random_networks_give_the_golden_outputs(seeds):
    transport = Watched(SimulatedBoard.of(GEOMETRY))
    for seed in seeds:
        model, inference = random_network(seed, GEOMETRY), Inference(2, sample=True, seed=seed)
        picture = awkward_pictures(model.architecture.input, seed)[0]
        sums = Link(transport, model, inference).submit(picture)()
        assert (sums == Golden(model).run(picture, inference)).all(), seed


def test_the_simulated_board_takes_larger_memories_and_says_so():
    layers = (
        LayerSpec("stem", 16),
        LayerSpec("conv", 16, 2, planes=4, pool=True),
        LayerSpec("dense", 8),
    )
    picture = InputSpec(MapShape(3, 64, 64))
    model, pixels = random_model(Architecture(picture, layers), 0), awkward_pictures(picture, 0)[0]
    with bitface.open("sim", model=model) as rtl, bitface.open("golden", model=model) as golden:
        assert "larger memories" in rtl.device.name
        assert (rtl.run(pixels) == golden.run(pixels)).all()
