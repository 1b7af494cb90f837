"""`bitface train` from end to end: check, crop, learn, compile, calibrate."""

import ctypes
import dataclasses
import importlib
import os
import platform
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from bitface.compiler.schedule import plan
from bitface.console import note, track
from bitface.errors import BitfaceError
from bitface.network import description
from bitface.network.architecture import Architecture
from bitface.network.model import Model
from bitface.nn.compiling.compiler import compile_network, decompile
from bitface.nn.network import build
from bitface.recognition.profile import FaceProfile
from bitface.recognition.rule.calibration import Calibration
from bitface.spec.targets import Target
from bitface.vision.crops import FACE

from . import checkpoint, corpus, growth
from .calibrating.calibration import calibrate
from .trainer import Recipe, Trainer

FINE_TUNING = Recipe(
    epochs=10,
    binary_rate=0.0005,
    float_rate=0.001,
    weight_decay=0,
    hardening=None,
    frozen_norms=True,
)
FROM_SCRATCH = Recipe(epochs=24)

_PLENTY = 10_000
"""So many faces are enough to measure batch norm's statistics anew."""
_PASSES = 2
_CHECKPOINT_SECONDS = 30


def train(
    folders: Sequence[Path],
    output: Path,
    board: Target,
    *,
    network: str | None = None,
    init: str | None = None,
    retrain: bool = False,
    teachers: Sequence[Path] = (),
    aligned: bool = False,
    resume: bool = False,
    licence: str | None = None,
    **settings: float,
) -> None:
    """Train a model for `board` on `folder/<person>/<photo>`. `settings` change the `Recipe`.

    `init` names a model to fine-tune or, with `retrain`, to begin the whole recipe from.
    The model keeps its `licence`, unless another is given.
    Crops and the checkpoint stay in `<output>.work` until the model has been written.
    """
    start = Model.load(init) if init else None
    if retrain and not start:
        raise BitfaceError("--retrain needs --init, the model to begin from")
    architecture = _architecture(network, start, retrain)
    tuned = None if retrain else start
    plan(architecture, board.geometry()).require_fit(board.name)
    side = architecture.side
    if output.is_dir():
        raise BitfaceError(f"{output} is a folder; give the name of a file")
    recipe = FINE_TUNING if tuned else FROM_SCRATCH
    recipe = dataclasses.replace(recipe, mirrored=architecture.can_mirror, **settings)  # type: ignore[arg-type]
    work = output.with_name(f"{output.name}.work")
    saved = work / "checkpoint.safetensors"
    if saved.exists() and not resume:
        raise BitfaceError(f"{work} holds an unfinished run: add --resume, or delete it")
    if resume and not saved.exists():
        note(f"{work} holds no checkpoint, so training starts from the beginning")

    keep_freed_memory()
    with _processes() as (first, device):
        if first:
            work.mkdir(0o700, parents=True, exist_ok=True)
            corpus.gather(folders, teachers, work, aligned=aligned)
        if dist.is_initialized():
            dist.barrier()
        faces = corpus.reopen(work)
        if len(faces.people) >= _PLENTY:
            recipe = dataclasses.replace(recipe, frozen_norms=False)
        torch.manual_seed(recipe.seed)
        module = decompile(tuned) if tuned else build(architecture)
        if start and retrain:
            growth.inherit(module, architecture, start)
        trainer = Trainer(module, side, faces, recipe, device)
        run = {
            "faces": faces.fingerprint,
            "layers": description.to_dict(architecture),
            "settings": dataclasses.asdict(recipe),
            "--init": start and start.identity,
        }
        with closing(trainer):
            if saved.exists():
                checkpoint.restore(saved, trainer, run)
                note(f"resuming at step {trainer.done} of {trainer.steps}")
            elif start:
                trainer.centre_on_people()
            _learn(trainer, saved, run)

    if first:
        provenance = {
            "bitface": version("bitface"),
            "data": [folder.absolute().name for folder in folders],
            "faces": len(trainer.faces),
            "processes": trainer.ranks,
            "teachers": [teacher.name for teacher in teachers],
            "init": start and start.identity,
            "licence": licence or (start and start.provenance.get("licence")),
            "recipe": run["settings"],
        }
        parent = FaceProfile.of(tuned).calibration if tuned and tuned.profile else None
        finish(trainer, provenance, parent).save(output)
        shutil.rmtree(work)
        note(f"wrote {output}")


def _architecture(network: str | None, start: Model | None, retrain: bool) -> Architecture:
    if not start:
        return description.load(network or "default")
    architecture = description.load(network) if network else start.architecture
    if retrain:
        growth.ancestors(architecture, start.architecture)
    elif architecture != start.architecture:
        raise BitfaceError(
            "--init brings its own network, which is not the one that --network names; "
            "with --retrain, it may grow into that one"
        )
    return architecture


@contextmanager
def _processes() -> Iterator[tuple[bool, torch.device]]:
    """Join torchrun's other processes, if any. Gives: is this the first one, and its device."""
    cuda = torch.cuda.is_available()
    device = (
        torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if cuda else torch.device("cpu")
    )
    if not dist.is_torchelastic_launched():
        yield True, device
        return
    if cuda:
        torch.cuda.set_device(device)
    # The others wait while the first crops the photos.
    with process_group("nccl" if cuda else "gloo", timeout=timedelta(days=1)):
        yield dist.get_rank() == 0, device


@contextmanager
def process_group(backend: str, **options: Any) -> Iterator[None]:
    """Join the other processes. Close any `Trainer` before leaving.

    The group's threads end only when nothing refers to it. One that is still freeing its last
    message when Python exits is killed as it asks for the GIL, and that aborts the process.
    """
    # PyTorch imports this on demand, and its default arguments would then keep the group for ever.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group(backend, **options)
    try:
        yield
    finally:
        dist.destroy_process_group()


def keep_freed_memory() -> None:
    """Stop glibc from mapping every large tensor afresh, which can triple a step's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def _learn(trainer: Trainer, path: Path, run: dict[str, Any]) -> None:
    steps = range(trainer.done, trainer.steps)
    losses: list[float] = []
    started = saved = time.monotonic()
    for _ in track(steps, "Training", trainer.steps, trainer.done) if trainer.rank == 0 else steps:
        losses.append(trainer.step())
        if trainer.rank:
            continue
        epoch, step = divmod(trainer.done, trainer.steps_per_epoch)
        if step == 0 or time.monotonic() - saved > _CHECKPOINT_SECONDS:
            checkpoint.save(path, trainer, run)
            saved = time.monotonic()
        if step == 0:
            rate = len(losses) * trainer.batch / (time.monotonic() - started)
            validation = trainer.validate()
            note(
                f"epoch {epoch}/{trainer.recipe.epochs}: loss {sum(losses) / len(losses):.4f}, "
                f"{rate:.0f} faces/s" + (f", {validation}" if validation else "")
            )
            losses, started = [], time.monotonic()


def finish(trainer: Trainer, provenance: dict[str, Any], parent: Calibration | None) -> Model:
    """Compile the network, and calibrate the compiled model."""
    trainer.settle(4000)
    model = compile_network(trainer.network, trainer.pixels(trainer.some_faces(256)))
    model = dataclasses.replace(
        model, passes=_PASSES, mirror=model.architecture.can_mirror, provenance=provenance
    )

    calibration = calibrate(model, trainer.corpus, parent)
    if calibration.warning:
        note(calibration.warning)
    return FaceProfile(FACE, calibration).attach(model)
