"""The C driver, compiled as strictly as can be, and called as a microcontroller would call it."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bitface.recognition.rule import sketch

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
TRANSFER = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
SIZES = """#include "bitface.h"
const size_t board_bytes = sizeof(bitface), output_count = BITFACE_OUTPUTS,
             pixel_count = BITFACE_PIXELS, faults_at = offsetof(bitface, faults);
"""


class Match(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("nearest", ctypes.c_char_p),
        ("similarity", ctypes.c_float),
        ("threshold", ctypes.c_float),
    )


def face_record(outputs, pixels):
    """A `bitface_face`."""
    fields = [("outputs", "i8", outputs), ("sketch", "f4", sketch.SIZE), ("pixels", "i2", pixels)]
    return np.zeros(1, np.dtype(fields, align=True))


class Host:
    """`files` are the driver's, by name. Statuses come back by their names, without the prefix."""

    def __init__(self, files):
        folder = Path(tempfile.mkdtemp(dir="."))
        for name, text in {**files, "sizes.c": SIZES}.items():
            (folder / name).write_text(text)
        sources = [path.name for path in folder.glob("*.c")]
        command = ["gcc", *STRICT, "-shared", "-fPIC", *sources, "-lm", "-o", "driver.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        self.c = ctypes.CDLL(str(folder.absolute() / "driver.so"))
        self._statuses = re.findall(r"^    BITFACE_(\w+)", files["bitface.h"], re.M)
        self._board = ctypes.create_string_buffer(self._size("board_bytes"))

    def _size(self, name):
        return ctypes.c_size_t.in_dll(self.c, name).value

    def call(self, name, *arguments):
        passed = (each.ctypes if isinstance(each, np.ndarray) else each for each in arguments)
        return self._statuses[getattr(self.c, f"bitface_{name}")(*passed)]

    @property
    def faults(self):
        return ctypes.c_uint32.from_buffer(self._board, self._size("faults_at")).value

    def open(self, transfer):
        """`transfer` gives the bytes that come back for those sent, or None for no answer."""

        def callback(_, address, count):
            if received := transfer(ctypes.string_at(address, count)):
                ctypes.memmove(address, received, count)
            return bool(received)

        self._callback = TRANSFER(callback)
        return self.call("open", self._board, self._callback, None)

    def run(self, pixels):
        outputs = np.ones(self._size("output_count"), np.int64)
        status = self.call("run", self._board, np.ascontiguousarray(pixels, np.int16), outputs)
        return status, outputs.tolist()

    def name(self, template, sketch):
        face, match = self._face(), Match()
        face["outputs"], face["sketch"] = template, sketch
        return self.call("name", self.c.bitface_enrolled, face, ctypes.byref(match)), match

    def identify(self, crop):
        """The status, the match and the face."""
        face, match = self._face(), Match(b"stale")
        arguments = self._board, self.c.bitface_enrolled, crop, face, ctypes.byref(match)
        return self.call("identify", *arguments), match, face[0]

    def _face(self):
        return face_record(self._size("output_count"), self._size("pixel_count"))
