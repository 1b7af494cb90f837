import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch

import bitface
from bitface import Model
from bitface.opening import selftest
from bitface.recognition.profile import FaceProfile
from bitface.training.trainer import Trainer
from helpers import TINY_TOML


@pytest.fixture
def tiny(people_folder):
    """The arguments of a run that takes seconds."""
    Path("tiny.toml").write_text(TINY_TOML)
    return "train", people_folder(10, slice(4)), "--network", "tiny.toml", "-o", "m.safetensors"


def test_photos_become_a_model_that_the_rtl_runs_bit_for_bit(cli, tiny, photos):
    Path("people/s5/empty.jpg").touch()
    ran = cli(*tiny, "--epochs", 8)
    assert ran.status == 0, ran.err
    assert "s5/empty.jpg: the file is empty" in ran.err
    assert "held-out pairs" in ran.err and "too few people" in ran.err
    losses = [
        float(line.split("loss ")[1].split(",")[0])
        for line in ran.err.splitlines()
        if "loss " in line
    ]
    assert losses[-1] < losses[0] / 2
    assert not Path("m.safetensors.work").exists()
    limits = FaceProfile.of(Model.load("m.safetensors")).limits
    assert 0 < limits.to_name < limits.to_enrol < limits.ordinary
    assert selftest("sim", "m.safetensors")
    with bitface.open("sim", model="m.safetensors") as board:
        board.enroll("s5", photos["s5"][0])
        assert [board.identify(photos[who][0]).name for who in ("s5", "s6")] == ["s5", None]


def test_a_resumed_run_ends_as_an_unbroken_one_does(cli, tiny, monkeypatch):
    cli(*tiny, "--epochs", 3)
    unbroken, step = Model.load("m.safetensors").identity, Trainer.step

    def interrupted(trainer):
        if trainer.done == trainer.steps - 3:
            raise KeyboardInterrupt
        return step(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        assert cli(*tiny, "--epochs", 3).status != 0
    assert "add --resume" in cli(*tiny, "--epochs", 3).err
    assert "other settings" in cli(*tiny, "--epochs", 4, "--resume").err
    assert "other settings" in cli(*tiny, "--epochs", 3, "--rate", 0.5, "--resume").err
    assert "resuming at step 16 of 24" in cli(*tiny, "--epochs", 3, "--resume").err
    assert Model.load("m.safetensors").identity == unbroken


def test_a_checkpoint_in_half_precision_without_the_optimisers_resumes(cli, tiny, monkeypatch):
    step, path = Trainer.step, "m.safetensors.work/checkpoint.safetensors"

    def interrupted(trainer):
        if trainer.done == 16:
            raise KeyboardInterrupt
        return step(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        cli(*tiny, "--epochs", 3)
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    small = {
        name: tensor.half() if tensor.is_floating_point() else tensor.clone()
        for name, tensor in safetensors.torch.load_file(path).items()
        if not name.startswith("optimiser.")
    }
    small["network.1.norm.running_var"][0] = torch.inf  # As a wide layer's overflows.
    safetensors.torch.save_file(small, path, metadata)

    ran = cli(*tiny, "--epochs", 3, "--resume")
    assert ran.status == 0 and "resuming at step 16 of 24" in ran.err, ran.err
    fixed = small["hardenings.0.fixed"].numpy()
    assert (Model.load("m.safetensors").layers[1].weight == fixed)[fixed != 0].mean() == 1


def test_a_killed_run_resumes(cli, tiny):
    with subprocess.Popen(
        [sys.executable, "-m", "bitface", *map(str, tiny), "--epochs", "20"]
    ) as process:
        while not Path("m.safetensors.work/checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    ran = cli(*tiny, "--epochs", 20, "--resume")
    assert (ran.status, "resuming at step" in ran.err) == (0, True)


def test_two_processes_under_torchrun(python, tiny):
    torchrun = "torch.distributed.run", "--nproc-per-node=2"
    any_free_port = "--standalone", "--local-addr=127.0.0.1"
    python("-m", *torchrun, *any_free_port, "-m", "bitface", *tiny, "--epochs=2", timeout=300)
    assert Model.load("m.safetensors").provenance["processes"] == 2


def test_a_network_that_cannot_fit_is_refused_before_any_photo_is_read(cli):
    Path("big.toml").write_text(TINY_TOML.replace("32", "256").replace("12", "48"))
    assert (
        "bytes of maps and icebreaker has"
        in cli("train", "nowhere", "--network", "big.toml", "-o", "m").err
    )


def onnx_teacher():
    """Its embedding is the picture, shrunk to 3 x 4 x 4."""
    helper, tensor = onnx.helper, onnx.TensorProto.FLOAT
    node = helper.make_node(
        "AveragePool", ["data"], ["out"], kernel_shape=[28, 28], strides=[28, 28]
    )
    ends = (
        [helper.make_tensor_value_info("data", tensor, [1, 3, 112, 112])],
        [helper.make_tensor_value_info("out", tensor, None)],
    )
    model = helper.make_model(
        helper.make_graph([node], "teacher", *ends),
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 13)],
    )
    # As some exporters do, it lists a weight that it no longer has among its inputs.
    model.graph.input.append(helper.make_tensor_value_info("weight", tensor, [1]))
    onnx.save(model, "teacher.onnx")
    return "teacher.onnx"


def table_teacher():
    names = [
        str(path.relative_to("people").with_suffix(".jpg"))
        for path in Path("people").glob("*/[123].pgm")
    ]
    np.savez(
        "teacher.npz",
        names=names,
        embeddings=np.random.default_rng(0).normal(size=(len(names), 32)),
    )
    return "teacher.npz"


@pytest.mark.parametrize(("teacher", "skipped"), [(onnx_teacher, 0), (table_teacher, 10)])
def test_a_teacher_is_a_network_or_a_table(cli, tiny, teacher, skipped):
    ran = cli(*tiny, "--epochs", 2, "--teacher", file := teacher())
    assert (ran.status, ran.err.count("has no embedding")) == (0, skipped), ran.err
    assert Model.load("m.safetensors").provenance["teachers"] == [file]
    Path(file).write_text("damaged")
    assert f"{file} is no" in cli(*tiny, "--teacher", file).err


def test_fine_tuning_starts_from_the_shipped_model_and_keeps_its_accuracy(cli, people_folder):
    ran = cli(
        "train",
        people_folder(13, slice(5)),
        "--init",
        "default",
        "--epochs",
        2,
        "-o",
        "m.safetensors",
    )
    assert ran.status == 0, ran.err
    assert Model.load("m.safetensors").identity != Model.load().identity
    later = people_folder(13, slice(5, None), "later")
    before, after = (
        cli("evaluate", later, "--json", "--model", name).records[0]
        for name in ("default", "m.safetensors")
    )
    assert after["accuracy"] >= before["accuracy"] - 0.01
    assert after["named_right"] > 0.7 and after["strangers_named"] < 0.01


def test_retraining_begins_from_a_models_signs_and_may_change_its_planes(cli, tiny):
    cli(*tiny, "--epochs", 2)
    first = Model.load(Path("m.safetensors").rename("first.safetensors"))
    Path("tiny.toml").write_text(TINY_TOML.replace("stride = 2", "stride = 2, planes = 1"))
    again = *tiny, "--epochs", 2, "--seed", 1
    assert "--retrain needs --init" in cli(*again, "--retrain").err
    assert "brings its own network" in cli(*again, "--init", "first.safetensors").err
    assert "cannot grow into" in cli(*again, "--init", "default", "--retrain").err

    assert cli(*again, "--init", "first.safetensors", "--retrain").status == 0
    second = Model.load("m.safetensors")
    assert second.architecture.layers[1].planes == 1
    assert second.provenance["init"] == first.identity and second.provenance["recipe"]["hardening"]
    assert (second.layers[1].weight == first.layers[1].weight).mean() > 0.9
