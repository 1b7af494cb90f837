"""`make sim` must be able to fail."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT


def suite(*arguments, **environment):
    command = [sys.executable, "-m", "bitface.sim", "--shape", "small", *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_it_fails_when_nothing_ran():
    done = suite("--test", "no such bench")
    assert (done.returncode, "nothing ran" in done.stderr) == (1, True)


def test_it_writes_waveforms_on_request():
    assert "1 passed, 0 failed" in suite("--test", "transmitter", "--waves").stdout
    assert "transmitter_tx" in Path("build/sim/small/dump.vcd").read_text()


FAULTS = {
    "the LFSR steps once a draw": (
        "sampler.py",
        "state.eq(sequence[leap:])",
        "state.eq(sequence[1:])",
    ),
    "an adder drops a carry": ("popcount.py", "carry | (total & c)", "carry"),
    "no padding below": ("sequencer.py", "row_last & layer.pad_below", "0"),
    "mirroring keeps the strips": ("engine.py", "Mux(self.mirror, mirrored,", "Mux(0, mirrored,"),
    "large levels wrap": ("post.py", "with m.If(far[1]):", "with m.If(0):"),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_it_locates_a_planted_fault(fault):
    name, right, wrong = FAULTS[fault]
    file = shutil.copytree(ROOT / "hw", Path("hw").absolute()) / "bitface" / "hw" / name
    assert file.read_text().count(right) == 1
    file.write_text(file.read_text().replace(right, wrong))
    done = suite(
        "--test", "random_networks", PYTHONPATH=os.path.abspath("hw"), BITFACE_CACHE="cache"
    )
    found = re.search(r"layer \d+ \(\w+\), channel \d+, pixel \(\d+, \d+\).*", done.stdout)
    assert (done.returncode, bool(found)) == (1, True), done.stdout + done.stderr
    print(fault, "->", found[0])
