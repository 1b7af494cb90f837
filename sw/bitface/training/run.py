"""`bitface train` from end to end: check, crop, learn, compile, calibrate."""

import ctypes
import os
import platform
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from ..architecture import Architecture
from ..console import note, track
from ..nn.network import build
from . import checkpoint, corpus
from .trainer import Recipe, Trainer

_CHECKPOINT_SECONDS = 30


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
            accuracy = trainer.validate()
            note(
                f"epoch {epoch}/{trainer.recipe.epochs}: loss {sum(losses) / len(losses):.4f}, "
                f"{rate:.0f} faces/s" + (f", held-out pairs {accuracy:.2%}" if accuracy else "")
            )
            losses, started = [], time.monotonic()
