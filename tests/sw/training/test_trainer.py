import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from bitface.nn.network import build
from bitface.recognition.metrics import unit
from bitface.training.corpus import Corpus
from bitface.training.objective import Distillation, kinship
from bitface.training.trainer import Recipe, Trainer
from helpers import ROOT, TINY


def patterns(taught=True):
    """Sixteen people who are each a blotchy pattern, and a teacher who has a vector for each."""
    rng = np.random.default_rng(0)
    blotches = [Image.fromarray(rng.integers(0, 256, (6, 6), np.uint8)) for _ in range(16)]
    crops = np.array([small.resize((64, 64), Image.BICUBIC) for small in blotches])
    people = np.arange(256) % 16
    embeddings = unit(rng.normal(size=(16, 16)))[people] if taught else None
    return Corpus(crops[people], people, np.zeros(256, bool), embeddings)


def new_trainer(corpus, epochs=1):
    torch.manual_seed(0)
    return Trainer(build(TINY), TINY.side, corpus, Recipe(epochs), torch.device("cpu"))


def gradient_of_a_step(trainer):
    trainer.step()
    weights = [*trainer.network.parameters(), *trainer.objective.parameters()]
    return torch.cat([weight.grad.flatten() for weight in weights])


def test_a_teacher_teaches():
    corpus = patterns()
    trainer, everyone = new_trainer(corpus, epochs=15), np.arange(16)
    taught = torch.tensor(corpus.embeddings[:16] - corpus.embeddings.mean(0))

    def likeness():
        trainer.settle(256)
        return F.cosine_similarity(trainer.embed(everyone), taught).mean()

    assert likeness() < 0.3
    for _ in range(trainer.steps):
        trainer.step()
    assert likeness() > 0.7


def test_kinship_counts_what_the_faces_in_one_crowd_share():
    apart, crowds = torch.eye(8), torch.tensor([[0, 1], [2, 3]])

    def shifted(*places):
        return apart + 0.5 * torch.isin(torch.arange(8), torch.tensor(places))[:, None] * apart[7]

    assert kinship(shifted(0, 1), crowds) > 0 == kinship(apart, crowds)
    assert kinship(shifted(1, 2, 4, 5), crowds) == 0
    assert kinship(shifted(0, 1), crowds[:0]) == 0


@pytest.mark.parametrize("mirrored", [True, False])
def test_a_face_is_judged_with_its_mirror_image_if_inference_does(mirrored):
    recipe, seen, judged = Recipe(1, mirrored=mirrored), [], []
    trainer = Trainer(build(TINY), TINY.side, patterns(), recipe, torch.device("cpu"))
    trainer.network.register_forward_hook(lambda _, given, made: seen.extend([*given, made]))
    trainer.objective.register_forward_pre_hook(lambda _, given: judged.append(given[0]))
    trainer.step()
    pixels, outputs = (each.split(trainer.batch) for each in seen)
    assert pixels[0].flip(3).equal(pixels[-1]) == mirrored
    assert judged[0].allclose((outputs[0] + outputs[-1]) / 2)


def test_a_template_that_cannot_tell_two_people_apart_is_best_short():
    objective, faces = Distillation(patterns(), 16), torch.tensor([0, 1])
    between = objective.targets[faces].mean(0).expand(2, -1) * 16**0.5

    def loss(templates):
        torch.manual_seed(0)
        return objective(templates, faces)

    assert loss(between) < loss(F.normalize(between) * 16**0.5)


def test_a_factor_scales_every_rate():
    def rates(factor):
        recipe = Recipe(1, rate=factor)
        trainer = Trainer(build(TINY), TINY.side, patterns(), recipe, torch.device("cpu"))
        return np.array([group["lr"] for each in trainer.optimisers for group in each.param_groups])

    assert rates(0.5) == pytest.approx(rates(1) / 2) and rates(1).all()


def test_the_rates_warm_up_and_fall_to_zero_wherever_a_run_is_taken_up():
    unbroken, resumed = new_trainer(patterns(), 2), new_trainer(patterns(), 2)
    rates = []
    for step in range(unbroken.steps):
        resumed.go_to(step)
        ours, theirs = (
            [o.param_groups[0]["lr"] for o in t.optimisers] for t in (unbroken, resumed)
        )
        assert ours == theirs
        rates.append(ours[0] / Recipe.binary_rate)
        unbroken.step()
    assert rates == pytest.approx([1 / 1.16, *(1 - step / 16 for step in range(1, 16))])


ONE_OF_TWO = """
import contextlib, runpy, sys, weakref, torch
from bitface.training.run import process_group
rank, test = int(sys.argv[1]), runpy.run_path(sys.argv[2])
store = torch.distributed.FileStore("store", 2)
with process_group("gloo", store=store, rank=rank, world_size=2):
    group = weakref.ref(torch.distributed.group.WORLD)
    with contextlib.closing(test["new_trainer"](test["patterns"](taught=False))) as trainer:
        test["np"].save(f"{rank}.npy", test["gradient_of_a_step"](trainer).numpy())
assert group() is None, "the group's threads are still there, and may abort the exit"
"""


def test_two_processes_gradients_are_averaged():
    path = os.pathsep.join([str(ROOT / "tests"), *filter(None, sys.path)])
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", ONE_OF_TWO, rank, __file__],
            env=os.environ | {"PYTHONPATH": path},
        )
        for rank in "01"
    ]
    assert [process.wait(300) for process in processes] == [0, 0]

    alone = []
    for rank in (0, 1):
        trainer = new_trainer(patterns(taught=False))
        trainer.rank, trainer.ranks = rank, 2  # Its share of the batch, with nobody to talk to.
        alone.append(gradient_of_a_step(trainer).numpy())
    assert not np.allclose(*alone, atol=1e-3)
    for rank in (0, 1):
        assert np.load(f"{rank}.npy") == pytest.approx(np.mean(alone, 0), abs=1e-5)
