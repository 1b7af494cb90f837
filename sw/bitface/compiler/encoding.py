"""One layer's weights and constants, as the words that a core's array and units want."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from bitface.network.architecture import Stage
from bitface.network.model import Layer, Scaling, Thresholds, sum_range
from bitface.spec import arithmetic as arith
from bitface.spec import layouts
from bitface.spec.geometry import ENTRY_BYTES, Feature, Geometry
from bitface.spec.noise import noise_table

from . import quads
from .maps import MapLayout, convolves_pixels, fold, on_pixel_adders

Integers = NDArray[np.int64]

_FAR_BELOW = 64
"""A value this far below zero, at the steepest scale, is level 0 whatever the noise."""


def signed_bits(*values: Integers) -> int:
    """The width of a signed number that holds them all."""
    return 1 + max(int(np.where(v < 0, ~v, v).max()).bit_length() for v in values)


def in_chunks(rows: NDArray[np.uint8], geometry: Geometry) -> NDArray[np.uint8]:
    """Each row of bytes as whole words of the store. In a split store, chunks' bits alternate."""
    shape = geometry.shape
    padded = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % shape.word_bytes)])
    if geometry.capacity.shared:
        return padded
    bits = np.unpackbits(padded, bitorder="little")
    words = bits.reshape(-1, shape.word_bytes // shape.chunk_bytes, 8 * shape.chunk_bytes)
    return np.packbits(words.swapaxes(1, 2), bitorder="little").reshape(padded.shape)


@dataclass(frozen=True, eq=False)
class Encoded:
    """`layer`, reading `source` and computing `outputs` channels, those that fill a word included.

    The core's total for a channel is `sum / unit + excess`, where `sum` is the true one.
    """

    stage: Stage
    layer: Layer
    geometry: Geometry
    source: MapLayout
    outputs: int

    @property
    def on_adders(self) -> bool:
        return on_pixel_adders(self.stage, self.geometry)

    @property
    def on_multipliers(self) -> bool:
        return convolves_pixels(self.stage) and not self.on_adders

    @property
    def slices(self) -> int:
        """How many of the source's slices are read."""
        if convolves_pixels(self.stage):
            return 1
        return math.ceil(self.stage.input_planes / self.geometry.shape.planes)

    @property
    def weight_planes(self) -> tuple[int, ...]:
        return arith.WEIGHT_PLANES[1 if self.on_multipliers else self.stage.spec.weight_bits]

    @property
    def terms(self) -> int:
        return self.slices * len(self.weight_planes)

    @property
    def kernel(self) -> tuple[int, int]:
        return self.source.shape[1:] if self.stage.spec.kind == "dense" else self.stage.kernel

    @property
    def taps(self) -> int:
        """Of each term."""
        return math.prod(self.kernel) * self.source.words

    @property
    def scaled(self) -> bool:
        return bool(self.stage.reader) and isinstance(self.layer.constants, Scaling)

    @property
    def _top_shift(self) -> int:
        """The worth of the first slice's lowest plane."""
        planes = self.geometry.shape.planes
        if self.stage.pixels:
            return (self.slices - 1) * planes
        return arith.LEVEL_BITS - planes

    @property
    def first_shift(self) -> int:
        """Thresholds and results can be scaled instead, so their only term needs no shifter."""
        return self._top_shift if self.scaled or self.terms > 1 else 0

    @property
    def unit(self) -> int:
        return 1 << self._top_shift - self.first_shift

    @cached_property
    def weight(self) -> NDArray[np.int8]:
        """By output, channel, row and column, as many of each as the core computes with."""
        stage, weight, channels = self.stage, self.layer.weight, self.source.shape.channels
        if stage.spec.kind == "pixels":
            return np.eye(self.outputs, channels, dtype=np.int8)[..., None, None]
        filler = 0 if self.on_multipliers or stage.spec.weight_bits > 1 else 1
        if self.source.folded:
            weight = fold(weight.reshape(len(weight), -1), self.source.shape, filler)
        spare = (0, self.outputs - len(weight)), (0, channels - weight.shape[1]), (0, 0), (0, 0)
        filled = np.pad(weight, spare, constant_values=filler)
        # Spare channels are level 0, but read `zero` in the padding. In pairs, that cancels.
        filled[:, weight.shape[1] :: 2] *= -1
        return filled

    @cached_property
    def filler(self) -> int | None:
        """A pixel that a flattening layer makes level 0 whatever it draws, to fill its last row."""
        constants, reader = self.layer.constants, self.stage.reader
        if not (self.stage.flattens and reader):
            return None
        loudest = max(noise_table(reader.squash)) * reader.spread if reader.squash else 0
        for pixel in (0, 255) if self.stage.input_range[1] > 127 else (-128, 127):
            if isinstance(constants, Thresholds):
                if pixel < constants.sums[0, 0]:
                    return pixel
                continue
            value = (pixel + int(constants.offset[0])) * 2.0**-constants.shift
            level = math.floor(value) * int(constants.scale[0]) / 2**arith.SCALE_BITS
            if level + loudest / 2**arith.FRACTION_BITS < arith.step(reader.planes):
                return pixel
        return None

    @property
    def fault(self) -> str | None:
        """Why no core can run it, for the few layers whose spare lanes cannot be silenced."""
        stage, spec = self.stage, self.stage.spec
        pads_with_a_level = spec.zero and any(stage.padding) and not stage.pixels
        if pads_with_a_level and spec.weight_bits == 1 and stage.input.channels % 2:
            return (
                "it pads signed activations under binary weights, which takes an even number "
                f"of input channels, not {stage.input.channels}"
            )
        if stage.flattens:
            if self.geometry.shape.inputs > arith.CHANNEL_STEP:
                return (
                    f"before a dense layer, it takes a core of at most {arith.CHANNEL_STEP} inputs"
                )
            tables = (t for t in vars(self.layer.constants).values() if isinstance(t, np.ndarray))
            if any((table != table[0]).any() for table in tables):
                return "before a dense layer, it must treat all its channels alike"
            if self.filler is None and math.prod(stage.input) < math.prod(self.source.shape):
                return "before a dense layer, it must make level 0 of black or of white"
        return None

    @cached_property
    def _negative(self) -> quads.Bits:
        """[output][weight plane][tap and input]: which binary weights are -1."""
        rest = self.weight
        planes: list[quads.Bits] = []
        for place in reversed(self.weight_planes):
            planes.insert(0, rest < 0)
            rest = rest - np.where(planes[0], np.int8(-1 << place), np.int8(1 << place))
        return np.stack(planes).transpose(1, 0, 3, 4, 2).reshape(self.outputs, len(planes), -1)

    @cached_property
    def excess(self) -> Integers:
        """The core's total when all true inputs are 0."""
        low, high = self.stage.input_range
        weights: Integers = self.weight.sum((1, 2, 3), np.int64)
        if self.on_multipliers:  # They take signed bytes, and the adders unsigned ones.
            return -weights * (128 if high > 127 else 0)
        if self.on_adders:
            lifted = weights * (0 if high > 127 else 128)
            return quads.excess(self._negative[:, 0], arith.PIXEL_BITS) + lifted
        planes = self.geometry.shape.planes
        shifts = self.first_shift - planes * np.arange(self.slices)[:, None] + self.weight_planes
        excess: Integers = (quads.excess(self._negative, planes)[:, None] << shifts).sum((1, 2))
        if self.stage.pixels:
            # The host has taken `low` from each real pixel. To a spare channel, all lanes are such.
            excess -= low * self._filled(self.layer.weight.sum((1, 2, 3), np.int64), weights)
        return excess

    @cached_property
    def _sum_range(self) -> tuple[Integers, ...]:
        """Of each channel's true sum. A channel that fills a word reads as 0, and adds nothing."""
        stage = self.stage
        if stage.spec.kind == "pixels":
            return tuple(np.full(self.outputs, end) for end in stage.input_range)
        return sum_range(stage, self.weight)

    @cached_property
    def entries(self) -> NDArray[np.uint32]:
        """[round][output]. A result has none."""
        constants = self.layer.constants
        if not self.stage.reader:
            return np.empty((0, self.outputs), np.uint32)
        if isinstance(constants, Thresholds):
            # Each round adds to what the round before has left.
            offsets = np.diff(self._offsets - self.excess, axis=0, prepend=0)
            return _entries(
                layouts.THRESHOLD, offset=offsets, level=np.array(constants.levels)[:, None]
            )
        scale = self._filled(constants.scale, arith.signed_range(arith.SCALE_BITS)[1])
        offsets = self._offsets - self.excess
        if min(signed_bits(offsets), self.geometry.total_bits) <= arith.VALUE_BITS:
            return _entries(layouts.SCALED, offset=offsets, scale=scale)
        wide = _entries(layouts.THRESHOLD, offset=offsets)
        return np.concatenate([wide, _entries(layouts.SCALED, offset=0 * offsets, scale=scale)])

    @cached_property
    def _offsets(self) -> Integers:
        """[round][output]: what is added to `sum / unit`. Spare channels stay at level 0."""
        constants, (least, greatest) = self.layer.constants, self._sum_range
        if isinstance(constants, Scaling):
            spare = -greatest - (_FAR_BELOW << max(constants.shift, 0))
            return self._filled(constants.offset, spare)[None]
        thresholds = np.stack([self._filled(t, greatest + 1) for t in constants.sums.T])
        return np.asarray(-thresholds.clip(least, greatest + 1) // self.unit)

    def _filled(self, values: NDArray[np.integer], spare: Integers | int) -> Integers:
        """A value for each channel that the core computes."""
        filled = np.zeros(self.outputs, np.int64) + spare
        if self.stage.flattens:  # Each channel takes pixels from all over the picture.
            return np.full_like(filled, values[0])
        filled[: len(values)] = values
        return filled

    @property
    def features(self) -> Feature:
        constants, spec = self.layer.constants, self.stage.spec
        shifted = self.scaled and isinstance(constants, Scaling) and constants.shift
        uses = {
            Feature.MULTIPLIERS: self.on_multipliers,
            Feature.PIXEL_ADDERS: self.on_adders,
            Feature.SCALING: self.scaled,
            Feature.SHORTCUTS: spec.shortcut,
            Feature.TERMS: self.terms > 1 or len(self.entries) > 1 or self.first_shift or shifted,
            Feature.POOLING: spec.pool,
            Feature.PACKING: self.source.packed,
        }
        return Feature(sum(feature.value for feature, used in uses.items() if used))

    @property
    def sum_bits(self) -> int:
        """What the array's accumulators need."""
        if not self.geometry.has(Feature.TERMS):  # They may wrap, if only the values fit.
            offsets = self._offsets if self.stage.reader else 0
            return signed_bits(*(end // self.unit + offsets for end in self._sum_range))
        if convolves_pixels(self.stage):
            return signed_bits(*(end + self.excess for end in self._sum_range))
        shape = self.geometry.shape
        quad = arith.QUAD if shape.planes == 1 else (arith.QUAD << shape.planes) - 1
        return signed_bits(np.array(self.taps * shape.inputs // arith.QUAD * quad))

    @property
    def groups(self) -> int:
        return self.outputs // self.geometry.shape.outputs

    @property
    def group_words(self) -> int:
        shape = self.geometry.shape
        constants = math.ceil(len(self.entries) * shape.outputs * ENTRY_BYTES / shape.word_bytes)
        return constants + len(self.weight_planes) * self.taps

    @cached_property
    def group_bytes(self) -> NDArray[np.uint8]:
        """[group]: its constants, up to a whole word, and then its weights."""
        shape, groups = self.geometry.shape, self.groups
        if self.on_multipliers:
            taps = self.weight.transpose(0, 2, 3, 1).reshape(self.outputs, -1, 1).view(np.uint8)
        else:
            planes = arith.PIXEL_BITS if self.on_adders else shape.planes
            bits = quads.encode(self._negative, planes)
            by_tap = bits.reshape(self.outputs, len(self.weight_planes) * self.taps, -1)
            taps = np.packbits(by_tap, -1, bitorder="little")
        rows = np.pad(taps, [(0, 0), (0, 0), (0, shape.inputs // 8 - taps.shape[-1])])
        weights = (
            rows.reshape(groups, shape.outputs, *rows.shape[1:]).swapaxes(1, 2).reshape(groups, -1)
        )
        entries = (
            self.entries.reshape(-1, groups, shape.outputs).swapaxes(0, 1).astype("<u4", order="C")
        )
        constants = in_chunks(entries.view(np.uint8).reshape(groups, -1), self.geometry)
        return np.concatenate([constants, weights], 1)


def _entries(layout: data.StructLayout, **fields: Integers) -> NDArray[np.uint32]:
    """Offsets wrap, as the core's totals do."""
    parts = (
        values % (1 << layout[name].width) << layout[name].offset for name, values in fields.items()
    )
    return np.asarray(sum(parts)).astype(np.uint32)
