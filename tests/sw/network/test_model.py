import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bitface
from bitface import Model, ModelError
from bitface.network import model_file
from bitface.network.host import Step
from bitface.network.model import Thresholds
from bitface.recognition.profile import FaceProfile
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.confidence import Limits
from bitface.vision.crops import FACE
from helpers import ROOT, tiny_face_model

FIXTURES = ROOT / "tests" / "fixtures"


def test_a_model_survives_its_file():
    made = tiny_face_model()
    made.save("m.safetensors")
    loaded = Model.load("m.safetensors")
    assert loaded.identity == made.identity
    assert FaceProfile.of(loaded).window == FaceProfile.of(made).window
    assert FaceProfile.of(loaded).calibration.floor == FaceProfile.of(made).calibration.floor
    assert (loaded.layers[1].weight == made.layers[1].weight).all()
    assert loaded.identity != tiny_face_model(1).identity


def test_the_rule_survives_a_models_file():
    rule = Calibration(
        people=100,
        sizes=[1, 2],
        bars=[[0.1, 0.2, 0.3]] * 2,
        bars_of_several=[[0.0, 0.1, 0.2]] * 2,
        usual_spread=0.4,
        pooling_gain=0.05,
        rivals_share=0.14,
        limits=Limits(0.3, 0.4, 0.5),
    )
    FaceProfile(FACE, rule).attach(tiny_face_model()).save("m.safetensors")
    assert FaceProfile.of(Model.load("m.safetensors")).calibration == rule


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    place=st.integers(0, 1800) | st.integers(0, 4000),
    cut=st.integers(0, 3),
    junk=st.binary(max_size=3),
)
def test_a_fuzzed_file_is_refused_by_name_or_is_the_same_model(place, cut, junk):
    made, path = tiny_face_model(), Path("m.safetensors")
    made.save(path)
    data = path.read_bytes()
    path.write_bytes(damaged := data[:place] + junk + data[place + cut :])
    try:
        outcome = Model.load(path).identity
    except ModelError as error:
        outcome = str(error).partition(":")[0]
    assert outcome in (made.identity, str(path))
    assert path.read_bytes() == damaged


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        tiny_face_model().save("new.safetensors")
    with pytest.raises(ModelError, match=r"new\.safetensors.*newer bitface"):
        Model.load("new.safetensors")


def test_other_files_are_refused():
    safetensors.numpy.save_file({"w": np.zeros(1)}, "other.safetensors")
    with pytest.raises(ModelError, match="not a bitface model"):
        Model.load("other.safetensors")
    with pytest.raises(
        ModelError, match=r"neither a file nor a shipped name \(binary, .*default\)"
    ):
        Model.load("missing")


def test_a_huge_or_deeply_nested_file_gets_one_line():
    header = "[" * 100_000
    metadata = {"bitface": "2", "model": header, "sha256": model_file.digest(header, {})}
    safetensors.numpy.save_file({}, "m.safetensors", metadata)
    with pytest.raises(ModelError, match=r"^m\.safetensors: .*nested too deeply$"):
        Model.load("m.safetensors")
    os.truncate("m.safetensors", 1 << 32)
    with pytest.raises(ModelError, match=r"^m\.safetensors: .*at most 128 MiB$"):
        Model.load("m.safetensors")


def test_both_formats_hold_the_same_face_model():
    old, new = (Model.load(FIXTURES / f"model-{number}.safetensors") for number in (1, 2))
    assert (old.identity, old.passes, old.mirror) == (new.identity, 2, True)
    assert (old.profile.settings, old.provenance) == (new.profile.settings, new.provenance)
    assert old.source.keys() == new.source.keys() != set()
    assert old.answers.tolist() == new.answers[:1].tolist()


def test_an_imported_model_of_format_2_keeps_its_outputs():
    with bitface.open("golden", model=FIXTURES / "imported-2.safetensors") as board:
        outputs = board.run(np.sin(np.arange(144.0) ** 2).reshape(2, 2, 6, 6))
    of_the_source = [[1.987022, -2.335411, 0.91979], [0.450116, -0.495624, -1.241096]]
    np.testing.assert_allclose(outputs, of_the_source, atol=1e-5)


def test_the_hosts_steps_are_part_of_a_models_identity():
    model = Model.load(FIXTURES / "imported-2.safetensors")
    for name in ("preprocessing", "postprocessing"):
        part = getattr(model, name)
        other = dataclasses.replace(part, steps=(*part.steps, Step("floor")))
        assert dataclasses.replace(model, **{name: other}).identity != model.identity


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda old: Thresholds(old.sums + (1 << 26), old.levels), "overflow 27 bits"),
        (lambda old: Thresholds(old.sums[:, ::-1], old.levels), "must not fall"),
        (lambda old: Thresholds(old.sums, old.levels[::-1]), "must rise"),
        (lambda old: Thresholds(old.sums[1:], old.levels), "each channel"),
    ],
)
def test_constants_that_a_core_would_get_wrong_are_refused(change, message):
    model = Model.load(FIXTURES / "imported-2.safetensors")
    first, *others = model.layers
    first = dataclasses.replace(first, constants=change(first.constants))
    with pytest.raises(ModelError, match=f"layer 0.*{message}"):
        dataclasses.replace(model, layers=(first, *others))


def test_a_sum_that_could_overflow_is_refused():
    made = tiny_face_model()
    stem, *others = made.layers
    constants = dataclasses.replace(stem.constants, offset=np.full(32, (1 << 26) - 1, np.int32))
    with pytest.raises(ModelError, match=r"layer 0.*overflow"):
        dataclasses.replace(made, layers=(dataclasses.replace(stem, constants=constants), *others))
