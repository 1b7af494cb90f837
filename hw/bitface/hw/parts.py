"""Small parts that several blocks use."""

from typing import Any, TypeAlias

from amaranth.hdl import Assert, Format, Module, Mux, Shape, ShapeCastable, Signal, Value
from amaranth.lib import memory, wiring

Platform: TypeAlias = Any

CHECKED = object()
"""Elaborate with this as the platform to add the assertions that only a simulation can use."""


def register(shape: Any, name: str | None = None) -> Any:
    """A datapath signal. Reset leaves it alone: control logic makes sure that nobody reads it."""
    return Signal(shape, name=name, reset_less=True, src_loc_at=1)


def delayed(m: Module, value: Any, cycles: int = 1, name: str = "delayed") -> Any:
    """`value`, `cycles` cycles later."""
    shape = value.shape()
    assert isinstance(shape, Shape | ShapeCastable)
    for _ in range(cycles):
        earlier, value = value, register(shape, name)
        m.d.sync += value.eq(earlier)
    return value


def unless(condition: Value, value: Value) -> Value:
    """`value`, or zero while `condition` holds."""
    return Mux(condition, 0, value)


class Ram(wiring.Component):
    """A memory with one read port (latency 1) and one write port, with an enable for each lane.

    Nobody may read a word in the cycle that writes it. So synthesis needs no bypass logic, and a
    checked simulation asserts that it never happens.
    """

    def __init__(self, width: int, depth: int, lane: int | None = None) -> None:
        self._memory = memory.Memory(shape=width, depth=depth, init=[])
        self.read = self._memory.read_port()
        self.write = self._memory.write_port(granularity=lane)
        super().__init__({})

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.submodules.memory = self._memory
        if platform is CHECKED:
            both = self.read.en & self.write.en.any()
            message = Format("word {} was read while it was written", self.read.addr)
            m.d.sync += Assert(~both | (self.read.addr != self.write.addr), message)
        return m
