"""The PLLs that make the core's clock from a board's oscillator."""

from collections.abc import Iterable

from amaranth.hdl import ClockSignal, Elaboratable, Instance, Module, Signal
from amaranth.lib import cdc

from ..errors import BitfaceError
from .parts import Platform

_SLOWEST_HZ = 16e6  # The least that an iCE40's PLL is made for.


class Pll(Elaboratable):
    """Drives the `sync` domain at `hertz`, the most that it can make up to the rate asked for.

    It holds the domain in reset until it has locked.
    """

    VCO_HZ: tuple[float, float]
    DIVIDERS: Iterable[int]

    def __init__(self, oscillator_hz: float, wanted_hz: float) -> None:
        low, high = self.VCO_HZ
        settings = [
            (oscillator_hz * multiplier / divider, multiplier, divider)
            for multiplier in range(1, 129)
            for divider in self.DIVIDERS
            if max(low, _SLOWEST_HZ * divider) <= oscillator_hz * multiplier <= high
        ]
        if wanted_hz < (slowest := min(settings)[0]):
            raise BitfaceError(f"this board's slowest clock is {slowest / 1e6:.3g} MHz")
        self.hertz, self.multiplier, self.divider = max(s for s in settings if s[0] <= wanted_hz)

    def cell(self, platform: Platform, clock: Signal, locked: Signal) -> Instance:
        raise NotImplementedError

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        clock, locked = Signal(), Signal()
        m.submodules.cell = self.cell(platform, clock, locked)
        m.submodules.reset = cdc.ResetSynchronizer(~locked)
        m.d.comb += ClockSignal().eq(clock)
        platform.add_clock_constraint(clock, self.hertz)
        return m


class Ice40Pll(Pll):
    VCO_HZ = (533e6, 1066e6)
    DIVIDERS = (2, 4, 8, 16, 32, 64)

    def cell(self, platform: Platform, clock: Signal, locked: Signal) -> Instance:
        return Instance(
            "SB_PLL40_PAD",
            p_FEEDBACK_PATH="SIMPLE",
            p_DIVR=0,
            p_DIVF=self.multiplier - 1,
            p_DIVQ=self.divider.bit_length() - 1,
            p_FILTER_RANGE=1,
            i_PACKAGEPIN=platform.request(platform.default_clk, dir="-").io,
            i_RESETB=1,
            i_BYPASS=0,
            o_PLLOUTGLOBAL=clock,
            o_LOCK=locked,
        )


class Ecp5Pll(Pll):
    VCO_HZ = (400e6, 800e6)
    DIVIDERS = range(2, 129)

    def cell(self, platform: Platform, clock: Signal, locked: Signal) -> Instance:
        feedback = Signal()
        return Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_FEEDBK_PATH="CLKOP",
            p_CLKI_DIV=1,
            p_CLKFB_DIV=1,
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOP_DIV=self.multiplier,
            p_CLKOP_CPHASE=self.multiplier - 1,
            p_CLKOS_ENABLE="ENABLED",
            p_CLKOS_DIV=self.divider,
            p_CLKOS_CPHASE=self.divider - 1,
            i_CLKI=platform.request(platform.default_clk).i,
            i_CLKFB=feedback,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=feedback,
            o_CLKOS=clock,
            o_LOCK=locked,
        )
