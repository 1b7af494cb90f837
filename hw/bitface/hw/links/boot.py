"""Loading the model from the board's flash at power-up, so that the host need not hold it."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from bitface.hw.parts import Platform, register
from bitface.hw.streams import FlashPort, Packets
from bitface.spec import protocol
from bitface.spec.flash import CRC_BYTES, Opcode
from bitface.spec.geometry import Geometry

_WAKE_CYCLES = 2048
"""Over 10 us at any clock that we reach. The chips that we know ask for 3 to 5."""
_NO_OPCODE = protocol.Opcode.LOAD.value | 1
"""The core refuses it. It is one bit from LOAD, which takes the least logic."""


class Boot(wiring.Component):
    """Stands between the core and both its links, and makes the first request itself.

    That is the boot image: a LOAD packet and its CRC. Its bytes go to the core until the flash's
    link finds a right CRC. If it has found none by when the longest image would have ended, the
    packet ends as a damaged one, and the core stays without a model.

    The host cannot make a LOAD of its own. The core gives up its model before it knows whether
    such a packet is whole, so noise on an opcode would lose the model until the next power-up.

    Ports
        host      in   requests; none may come before the boot image has been answered
        requests  out  to the core, a byte every two cycles
        core      in   the core's use of the flash
        flash     out  that and ours
        booting   out  the flash is to read the boot image, and not the stream
    """

    def __init__(self, geometry: Geometry) -> None:
        assert geometry.flash
        longest = protocol.size(protocol.LOAD) + geometry.capacity.store_bytes + CRC_BYTES
        # The second wait covers the commands to the flash.
        self._patience = 2 * _WAKE_CYCLES + longest * 16 // geometry.flash.wires
        super().__init__(
            {
                "host": In(Packets),
                "requests": Out(Packets),
                "core": In(FlashPort),
                "flash": Out(FlashPort),
                "booting": Out(1),
            }
        )

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        flash, out = self.flash, self.requests

        # Outside the states below, everything passes through.
        wiring.connect(m, wiring.flipped(self.core), wiring.flipped(flash))
        offered, vacant = Packets.create(), ~out.valid
        m.d.comb += [offered.valid.eq(self.host.valid), offered.payload.eq(self.host.payload)]
        m.d.comb += self.host.ready.eq(vacant)

        # The flash hears a cycle late that its byte has gone, which it has the time for. Choosing
        # between two takers in that same cycle would be the design's slowest path.
        gone = Signal()
        fresh = flash.bytes.valid & ~gone
        m.d.comb += [self.core.bytes.valid.eq(fresh), flash.bytes.ready.eq(gone)]
        m.d.sync += gone.eq(fresh & Mux(self.booting, vacant, self.core.bytes.ready))

        at_opcode = Signal(init=1)
        with m.If(self.host.valid & vacant):
            m.d.sync += at_opcode.eq(self.host.payload.last)
        with m.If(at_opcode & (self.host.payload.data == protocol.Opcode.LOAD.value)):
            m.d.comb += offered.payload.data.eq(_NO_OPCODE)

        waiting = register(out.payload.shape(), "waiting")
        m.d.comb += out.payload.eq(waiting)
        m.d.sync += out.valid.eq(Mux(vacant, offered.valid, ~out.ready))
        with m.If(vacant):
            m.d.sync += waiting.eq(offered.payload)

        # Time is counted, and not bytes: rubbish that reads as a FLASH request stalls the core.
        cycles = Signal(ceil_log2(self._patience) + 1)
        awake, too_late = cycles[ceil_log2(_WAKE_CYCLES)], cycles[-1]
        m.d.sync += cycles.eq(cycles + 1)

        with m.FSM():
            with m.State("flash"):  # to take the command that wakes the chip
                m.d.comb += [flash.command.valid.eq(1), flash.command.payload.eq(Opcode.WAKE)]
                with m.If(flash.command.ready):
                    m.next = "command"
            with m.State("command"), m.If(flash.idle):  # to be shifted out
                m.next = "commit"
            with m.State("commit"):  # to be seen
                m.d.comb += flash.commit.eq(1)
                m.next = "chip"
            with m.State("chip"), m.If(awake):  # to wake up
                m.next = "image"
            with m.State("image"):  # to end
                m.d.comb += [
                    self.booting.eq(1),
                    flash.reading.eq(1),
                    offered.valid.eq(fresh),
                    offered.payload.data.eq(flash.bytes.payload),
                ]
                with m.If(flash.intact | too_late):
                    m.next = "verdict"
            with m.State("verdict"):  # to be taken
                m.d.comb += [
                    offered.valid.eq(1),
                    offered.payload.last.eq(1),
                    offered.payload.bad.eq(~flash.intact),
                ]
                with m.If(vacant):
                    m.next = "reset"
            with m.State("reset"):  # for the work is done
                pass
        return m
