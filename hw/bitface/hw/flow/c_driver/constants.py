"""What bitface.c needs to know of the protocol, the core and the model."""

import math

import numpy as np

from bitface.compiler.maps import convolves_pixels, picture_layout
from bitface.compiler.packing import Packed
from bitface.driver.link import ATTEMPTS
from bitface.network.model import Inference, Scaling
from bitface.recognition.rule import sketch
from bitface.spec import flash, protocol
from bitface.spec.arithmetic import MAX_PASSES, TILE
from bitface.spec.protocol import REPLY, RUN, Opcode, Status
from bitface.vision.crops import SIDE

from .syntax import array, defines, file


def public(packed: Packed) -> str:
    model, picture = packed.model, packed.model.architecture.input
    reply_body = max(len(protocol.info_for(packed.geometry)), *packed.reply_bytes)
    request = protocol.size(RUN) + packed.schedule.picture_bytes
    sizes = defines(
        BITFACE_CHANNELS=picture.shape.channels,
        BITFACE_ROWS=picture.shape.rows,
        BITFACE_COLUMNS=picture.shape.columns,
        BITFACE_PIXELS=math.prod(picture.shape),
        BITFACE_LEAST_PIXEL=picture.range[0],
        BITFACE_GREATEST_PIXEL=picture.range[1],
        BITFACE_OUTPUTS=model.outputs,
        BITFACE_PASSES=model.passes,
        BITFACE_LONGEST_FRAME=max(request, protocol.size(REPLY) + reply_body) + flash.CRC_BYTES,
        **({"BITFACE_CROP_SIDE": SIDE, "BITFACE_SKETCH": sketch.SIZE} if model.profile else {}),
    )
    return file(
        "The model's sizes.",
        "#ifndef BITFACE_MODEL_H\n#define BITFACE_MODEL_H",
        sizes,
        f"#define BITFACE_OUTPUT_UNIT {float(model.output_scale / model.passes)!r}",
        f"#define BITFACE_MODEL_ID {model_id(packed)}",
        "#endif",
    )


def model_id(packed: Packed) -> str:
    """A number for all that a template depends on, so that a gallery cannot meet another model."""
    model = packed.model
    settings = model.identity, model.passes, model.profile and model.profile.settings
    return f"0x{flash.stamp(repr(settings).encode())[:7].hex()}"


def private(packed: Packed) -> str:
    return file(
        "For bitface.c alone: the protocol, and the model as one core holds it.",
        *_frames(),
        *_greeting(packed),
        *_picture(packed),
        *_outputs(packed),
    )


def _frames() -> list[str]:
    def crc_of_nibble(nibble: int) -> int:
        crc = nibble << 28
        for _ in range(4):
            crc = (crc << 1 ^ flash.CRC_POLYNOMIAL * (crc >> 31)) % (1 << 32)
        return crc

    return [
        defines(ATTEMPTS=ATTEMPTS, CRC_BYTES=flash.CRC_BYTES, CRC_START=flash.CRC_START),
        array("uint32_t", "crc_of_nibble", [crc_of_nibble(nibble) for nibble in range(16)]),
        defines(
            REQUEST_TAG=RUN["tag"].offset // 8,
            REPLY_BYTES=protocol.size(REPLY),
            **{f"REPLY_{name.upper()}": field.offset // 8 for name, field in REPLY},
            **{f"STATUS_{status.name}": status.value for status in Status},
        ),
    ]


def _greeting(packed: Packed) -> list[str]:
    area = packed.geometry.flash
    assert area
    stamp = flash.boot_stamp(packed.load_request(tag=0), packed.stream)
    start = area.base + flash.BOOT_STAMP_OFFSET
    reads = [flash.addressed(flash.Opcode.READ, start + i) + bytes(1) for i in range(len(stamp))]
    requests = [list(protocol.request(Opcode.FLASH, 0, read)) for read in reads]
    return [
        defines(MOST_OLD_REPLIES=MAX_PASSES * len(packed.reply_bytes)),
        array("uint8_t", "info_request", list(protocol.request(Opcode.INFO, 0))),
        array("uint8_t", "info", list(protocol.info_for(packed.geometry))),
        array("uint8_t", "stamp_requests", requests),
        array("uint8_t", "stamp", list(stamp)),
    ]


def _picture(packed: Packed) -> list[str]:
    """The terms of `compiler.maps.picture_bytes`."""
    model, shape, first = packed.model, packed.geometry.shape, packed.schedule.layers[0]
    layout, as_bytes = picture_layout(first.stage, packed.geometry), convolves_pixels(first.stage)
    least = first.stage.input_range[0]
    blank = np.zeros(model.architecture.input.shape, np.int16)
    header = packed.run_request(0, blank, Inference(model.passes))[: protocol.size(RUN)]
    return [
        array("uint8_t", "run_request", list(header)),
        defines(
            INPUT_SCALE=float(model.input_scale),
            PICTURE_BYTES=packed.schedule.picture_bytes,
            AS_BYTES=as_bytes,
            MAP_CHANNELS=layout.shape.channels,
            MAP_ROWS=layout.shape.rows,
            MAP_COLUMNS=layout.shape.columns,
            MAP_FOLDED=layout.folded,
            PADDED_COLUMNS=math.ceil(layout.shape.columns / TILE) * TILE,
            PADDING=0 if as_bytes else least,
            FILLER=(first.filler or 0) if as_bytes else least,
            WORD_BYTES=shape.bank_bytes,
            WORD_ROWS=layout.word_rows,
            WORD_CHANNELS=layout.shape.channels // layout.words,
            GROUP_CHANNELS=shape.outputs,
            PLANES=shape.planes,
            SLICES=layout.slices,
        ),
    ]


def _outputs(packed: Packed) -> list[str]:
    """The terms of `Packed.sums` and `Model.template`."""
    geometry, model, last = packed.geometry, packed.model, packed.schedule.layers[-1]
    constants = model.layers[-1].constants
    assert isinstance(constants, Scaling)
    return [
        defines(
            RESULT_BYTES=geometry.result_bytes, TOTAL_BITS=geometry.total_bits, SUM_UNIT=last.unit
        ),
        array("uint16_t", "sums_bytes", packed.reply_bytes),
        array("uint32_t", "excess", last.excess[: model.outputs] % (1 << geometry.total_bits)),
        array("int64_t", "scale", constants.scale),
        array("int64_t", "offset", constants.offset),
    ]
