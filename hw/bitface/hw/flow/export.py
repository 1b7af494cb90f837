"""The core as IP, with all that a host without Python needs to use it."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from bitface.compiler.packing import Packed
from bitface.compiler.schedule import plan
from bitface.errors import BitfaceError
from bitface.files import replacing
from bitface.hw.control.core import Core
from bitface.hw.engine.cells import GENERIC, Cells
from bitface.network import known_answers
from bitface.network.model import Model, Scaling
from bitface.spec import flash, protocol
from bitface.spec.geometry import Geometry

from . import c_driver, verilog
from .tops import AxiCore, SpiCore

MODULE = "bitface_core"


def export(
    folder: Path, behind_spi: Packed, behind_axi: Geometry | None, cells: Cells = GENERIC
) -> list[Path]:
    """The Verilog is of the core `behind_axi` or, with None, of the one `behind_spi`.

    The C driver and the flash's contents are for the core behind SPI either way.
    """
    shape = behind_spi.geometry.shape
    if cells != GENERIC and (shape.outputs, shape.inputs) != (4, 16):
        raise BitfaceError("only the small shape can be built of the UP5K's cells")
    packed = _for_axi(behind_spi.model, behind_axi) if behind_axi else behind_spi
    model, core = packed.model, Core(packed.geometry, cells)
    picture, run = known_answers.picture(model.architecture.input), known_answers.RUNS[0]
    subject = Packed(known_answers.subject(model), packed.geometry)
    texts = {
        f"{MODULE}.v": verilog.convert(AxiCore(core) if behind_axi else SpiCore(core), MODULE),
        "constants.json": json.dumps(_constants(packed)),
        **c_driver.files(behind_spi),
    }
    files = {name: text.encode() for name, text in texts.items()} | {
        "model.bin": packed.load_request(tag=0),
        "known_request.bin": subject.run_request(1, picture, run),
        "flash.bin": flash_area(behind_spi),
    }
    if packed.stream:
        files["stream.bin"] = flash.with_crc(packed.stream)
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    return [folder / name for name in files]


def export_gallery(folder: Path, source: str) -> Path:
    """Write `c_driver.gallery`'s text. Like the gallery, the file can be read only by its owner."""
    with replacing(path := folder / c_driver.GALLERY_FILE) as partial:
        partial.touch(0o600, exist_ok=False)
        partial.write_text(source)
    return path


def flash_area(behind_spi: Packed) -> bytes:
    """What the flash must hold, from the start of the model's area."""
    return flash.bootable(behind_spi.load_request(tag=0), behind_spi.stream)


def _for_axi(model: Model, geometry: Geometry) -> Packed:
    """A core whose store holds the model goes without the flash and its pins."""
    resident = replace(geometry, flash=None)
    chosen = resident if plan(model, resident).fits else geometry
    return Packed(model, chosen, f"the {geometry.shape} core")


def _constants(packed: Packed) -> dict[str, object]:
    model, geometry = packed.model, packed.geometry
    last, constants = packed.schedule.layers[-1], model.layers[-1].constants
    assert isinstance(constants, Scaling)
    answer, run = known_answers.of(model)[0], known_answers.RUNS[0]
    return {
        "protocol": protocol.VERSION,
        "geometry": asdict(geometry) | {"features": [f.name for f in geometry.features]},
        "input": asdict(model.architecture.input),
        "input_scale": model.input_scale,
        "passes": model.passes,
        "mirror": model.mirror,
        "result_bytes": geometry.result_bytes,
        "total_bits": geometry.total_bits,
        "excess": last.excess[: model.outputs].tolist(),
        "unit": last.unit,
        "scale": constants.scale.tolist(),
        "offset": constants.offset.tolist(),
        "output_scale": model.output_scale,
        **(model.profile.settings if model.profile else {}),
        "known_answer": {
            "passes": run.passes,
            "template": model.template(answer, run.passes).tolist(),
        },
    }
