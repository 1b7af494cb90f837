"""A plain install, with no extras, works from outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT


def run(*command):
    environment = os.environ | {"BITFACE_CACHE": "cache"}
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_enrols_and_identifies(source, photos):
    run(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        run("venv/bin/pip", "wheel", "--no-deps", ROOT)
    run("venv/bin/pip", "install", next(Path().glob("*.whl"), f"git+{ROOT.as_uri()}"))
    assert "torch" not in run("venv/bin/pip", "list")
    assert list(Path("venv").glob("lib/*/site-packages/bitface/py.typed"))
    run("venv/bin/bitface", "enroll", "ada", *photos["s5"][:2])
    assert ": ada (" in run("venv/bin/bitface", "identify", photos["s5"][2])
