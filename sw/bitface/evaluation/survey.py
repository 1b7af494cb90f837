"""A folder of people, measured."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from bitface.console import note, track
from bitface.defaults import STRANGER_RATE
from bitface.errors import BitfaceError, PictureError
from bitface.recognition.board import Board, Seen, main_face
from bitface.recognition.metrics import Floats, roc, unit
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.confidence import confidence
from bitface.recognition.rule.impression import Impression
from bitface.vision import pictures

from . import pairs
from .open_set import OpenSet, open_set

_FALSE_ACCEPTS = 0.001


@dataclass(frozen=True)
class Results:
    """A pair with a refused photo is an error in `folds`; in the ROC, it is never accepted."""

    photos: int
    refused: int
    unfit_to_enrol: int
    """Those refused, and those that only enrolment refuses."""
    folds: list[float]
    genuine: Floats
    impostor: Floats
    open_set: OpenSet | None

    def figures(self) -> dict[str, object]:
        """None stands for what the folder cannot measure."""
        true_accepts = None
        if self.folds:
            _, false, true = roc(self.genuine, self.impostor)
            true_accepts = float(true[false <= _FALSE_ACCEPTS].max(initial=0))
        door = self.open_set
        return {
            "photos": self.photos,
            "refused": self.refused / self.photos,
            "refused_at_enrolment": self.unfit_to_enrol / self.photos,
            "pairs": len(self.genuine) + len(self.impostor),
            "accuracy": float(np.mean(self.folds)) if self.folds else None,
            "accuracy_deviation": float(np.std(self.folds)) if self.folds else None,
            "true_accepts_at_0.1%": true_accepts,
            "enrolled": door and door.enrolled,
            "named_right": door and door.named_right,
            "strangers_named": door and door.strangers_named,
        }


def cosine(one: Floats, other: Floats) -> float:
    return float(unit(one) @ unit(other))


def impressions_of(
    board: Board, files: Iterable[str], seen: Iterable[Seen], refused: Callable[[str], None] = note
) -> dict[str, Impression]:
    """Of the files that `identify` would not refuse, from what `board` has `seen` in each."""
    impressions = {}
    for file, found in zip(track(files, "Embedding"), map(main_face, seen), strict=True):
        if isinstance(found, PictureError):
            refused(f"refused {file}: {found}")
        else:
            impressions[file] = board.impression(*found)
    return impressions


@dataclass(frozen=True)
class Survey:
    people: Mapping[str, list[str]]
    pairs: list[pairs.Pair]

    @classmethod
    def of(cls, folder: Path, pair_list: Path | None = None) -> Self:
        """With a pair list, only its photos take part."""
        people = pictures.by_person(folder)
        if not pair_list:
            if len(people) < 2:
                raise BitfaceError(f"{folder} needs folders of two people or more")
            return cls(people, pairs.draw(people))
        listed = pairs.read(pair_list, people)
        used = {file for pair in listed for file in pair[:2]}
        kept = {name: [file for file in files if file in used] for name, files in people.items()}
        return cls({name: files for name, files in kept.items() if files}, listed)

    @property
    def files(self) -> list[str]:
        return [file for files in self.people.values() for file in files]

    def measure(self, board: Board, enrolled: int, photos: int) -> Results:
        impressions = impressions_of(board, self.files, board.see(self.files))
        calibration = board.profile.calibration
        return self.score(impressions, calibration, enrolled, photos, board.stranger_rate)

    def by_person(
        self, impressions: Mapping[str, Impression]
    ) -> dict[str, list[Impression | None]]:
        return {name: [*map(impressions.get, files)] for name, files in self.people.items()}

    def score(
        self,
        impressions: Mapping[str, Impression],
        calibration: Calibration | None,
        enrolled: int = 0,
        photos: int = 0,
        rate: float = STRANGER_RATE,
        likeness: Callable[[Floats, Floats], float] = cosine,
    ) -> Results:
        """From the impressions of the photos that were not refused. `likeness` is for the pairs."""
        if not impressions:
            raise BitfaceError("none of the photos could be used")
        similarity = np.array(
            [
                likeness(impressions[a].embedding, impressions[b].embedding)
                if a in impressions and b in impressions
                else np.nan
                for a, b, _ in self.pairs
            ]
        )
        same = np.array([pair.same for pair in self.pairs], bool)
        everybody = self.by_person(impressions)
        least = calibration.limits.to_enrol if calibration else 0
        fit = sum(int(confidence(each.embedding) >= least) for each in impressions.values())
        return Results(
            len(self.files),
            len(self.files) - len(impressions),
            len(self.files) - fit,
            pairs.fold_accuracies(similarity, same.tolist()) if self.pairs else [],
            np.nan_to_num(similarity[same], nan=-np.inf),
            np.nan_to_num(similarity[~same], nan=-np.inf),
            open_set(everybody, calibration, enrolled, photos, rate) if calibration else None,
        )
