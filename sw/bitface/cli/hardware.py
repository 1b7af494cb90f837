"""The commands about the core: build, flash, check, measure, export."""

import dataclasses
import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer
from typer import Option

from bitface import defaults
from bitface.console import note
from bitface.spec.geometry import Geometry
from bitface.spec.spi import CYCLES_PER_BIT, with_boot_flash
from bitface.spec.targets import Target, target

from .options import Baud, BoardName, Json, ModelName, Shape, Shared, report, table, with_shared

if TYPE_CHECKING:
    from bitface.compiler.packing import Packed


class BoardLink(enum.StrEnum):
    UART = "uart"
    SPI = "spi"


class IpLink(enum.StrEnum):
    AXI = "axi"
    SPI = "spi"


app = typer.Typer()
Link: TypeAlias = Annotated[
    BoardLink, Option(help="uart, for a computer; or spi, for a microcontroller.")
]
Clock: TypeAlias = Annotated[float | None, Option(min=1, help="In MHz; the board has a default.")]
Seed: TypeAlias = Annotated[int, Option(min=1, help="The first that the placer tries.")]


def _geometry(board: Target, shape: str, model: str) -> Geometry:
    """The core to build. A model that it cannot run is refused now, not minutes later."""
    from bitface.compiler.schedule import plan
    from bitface.compiler.shapes import geometry_for
    from bitface.network.model import Model

    loaded = Model.load(model)
    geometry = geometry_for(board, shape, loaded)
    plan(loaded, geometry).require_fit(board.name)
    return geometry


def _behind_spi(geometry: Geometry, model: str, board: Target | None) -> "Packed":
    """The model as it lies in the flash, for the core that `--link spi` makes of `geometry`."""
    from bitface.compiler.packing import Packed
    from bitface.network.model import Model

    area = (board.roomiest(geometry.shape) if board else geometry).flash
    assert area
    name = board.name if board else f"the {geometry.shape} core"
    return Packed(Model.load(model), with_boot_flash(geometry, area), name)


@app.command()
def build(
    board: BoardName,
    shape: Shape = "small",
    model: ModelName = "default",
    link: Link = BoardLink.UART,
    clock: Clock = None,
    baud: Baud = defaults.BAUD,
    seed: Seed = 1,
    as_json: Json = False,
) -> None:
    """Make a bitstream in ./build. It fails if timing does."""
    from bitface.hw.flow import build as tools

    chosen = target(board)
    geometry = _geometry(chosen, shape, model)
    if spi := link == BoardLink.SPI:
        geometry = _behind_spi(geometry, model, chosen).geometry
    built = tools.build(chosen, geometry, spi=spi, clock_mhz=clock, baud=baud, seed=seed)
    report(dataclasses.asdict(built), as_json)


@app.command()
def flash(
    board: BoardName,
    shape: Shape = "small",
    model: ModelName = "default",
    link: Link = BoardLink.UART,
    clock: Clock = None,
    baud: Baud = defaults.BAUD,
    seed: Seed = 1,
    sram: Annotated[
        bool, Option("--sram", help="Load the chip alone, until the power goes.")
    ] = False,
) -> None:
    """Write the bitstream to the board's SPI flash and verify it, building it first if need be.

    With --link spi, the model is written too, and the core loads it at power-up.
    """
    from bitface.hw.flow import build as tools
    from bitface.hw.flow.export import flash_area
    from bitface.hw.flow.loader import Loader

    chosen = target(board)
    loader = Loader(chosen)
    geometry, area = _geometry(chosen, shape, model), b""
    if spi := link == BoardLink.SPI:
        packed = _behind_spi(geometry, model, chosen)
        geometry, area = packed.geometry, flash_area(packed)
    built = tools.build(chosen, geometry, spi=spi, clock_mhz=clock, baud=baud, seed=seed)
    if sram:
        loader.load_sram(Path(built.bitstream))
        note(f"loaded {built.bitstream} into the chip")
    else:
        address = loader.write_flash(Path(built.bitstream))
        note(f"wrote {built.bitstream} to the flash at {address:#x}")
    if not spi:
        note("check the board with bitface selftest --device PORT")
        return
    if sram:
        note("the flash was left alone, so the core has whatever model is there")
    else:
        note(f"wrote the model to the flash at {loader.write_model(area):#x}")
    note(
        f"SPI may run at up to {built.clock_mhz / CYCLES_PER_BIT:g} MHz; for its C driver, "
        "run bitface verilog with the same --board, --shape and --model"
    )


@app.command()
def bench(
    board: BoardName,
    shape: Shape = "small",
    model: ModelName = "default",
    clock: Clock = None,
    seed: Seed = 1,
    no_build: Annotated[bool, Option("--no-build", help="Count cycles only.")] = False,
    as_json: Json = False,
) -> None:
    """Count a pass's cycles in the RTL, and take the clock and cells from the build."""
    from bitface.hw.flow import build as tools
    from bitface.network.model import Model
    from bitface.sim.device.throughput import measure

    chosen = target(board)
    geometry = _geometry(chosen, shape, model)
    counted = measure(Model.load(model), geometry, chosen.name)
    built = None if no_build else tools.build(chosen, geometry, clock_mhz=clock, seed=seed)
    if not as_json:
        table(counted.layers)
        print()
    report(counted.figures(built), as_json)


@app.command()
@with_shared
def selftest(shared: Shared) -> None:
    """Check the device that --device names against the model's known answers."""
    from bitface.opening import selftest

    if not shared.device:
        raise typer.BadParameter(
            "name the device to check, or set BITFACE_DEVICE", param_hint="--device"
        )
    name = selftest(shared.device, shared.model, shared.baud)
    shared.print(
        {"device": name, "passed": True}, f"{name} gives the known answers, thresholded and sampled"
    )


@app.command()
def verilog(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR")] = Path("build/ip"),
    shape: Annotated[
        str, Option(help="small, wide, auto or OUTPUTSxINPUTSxUNITS[xPLANES].")
    ] = "small",
    model: ModelName = "default",
    board: Annotated[
        str | None, Option(help="The board whose bitstream the C driver is to talk to.")
    ] = None,
    link: Annotated[IpLink, Option(help="The Verilog's ports.")] = IpLink.AXI,
    ice40: Annotated[
        bool,
        Option("--ice40/--generic", help="Use the UP5K's SPRAM and DSP cells, or no vendor's."),
    ] = False,
    gallery: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also export these people, as C."),
    ] = None,
    device: Annotated[
        str, Option(help="Makes the templates that --gallery lacks for this model.")
    ] = "sim",
    stranger_rate: Annotated[
        float, Option(help="The share of strangers' photos that may get a name from --gallery.")
    ] = defaults.STRANGER_RATE,
) -> None:
    """Export the core, a packed model, its constants, a known answer and a C driver."""
    from bitface.hw.engine.cells import GENERIC
    from bitface.hw.flow import c_driver
    from bitface.hw.flow.export import export, export_gallery
    from bitface.hw.vendor import ice40_cells
    from bitface.opening import open_board

    if not board and shape in ("small", defaults.AUTO):
        board = "icebreaker" if ice40 or shape == "small" else "ulx3s-85f"
    chosen = target(board) if board else None
    geometry = _geometry(chosen, shape, model) if chosen else Geometry.of(shape)
    packed, people = _behind_spi(geometry, model, chosen), None
    if gallery:  # First, so that nothing is written if it cannot be used.
        with open_board(
            device, model=packed.model, gallery=gallery, stranger_rate=stranger_rate
        ) as opened:
            people = c_driver.gallery(packed, opened.index(), stranger_rate)

    behind_axi = geometry if link == IpLink.AXI else None
    for path in export(output, packed, behind_axi, ice40_cells.CELLS if ice40 else GENERIC):
        print(path)
    if people:
        print(path := export_gallery(output, people))
        note(f"{path} holds names, templates and sketches: guard it, and any firmware made of it")
