"""Other recognisers' accuracy, on the faces that bitface finds and by `evaluate`'s method.

At the door, each gets bitface's rule, with a cohort and bars that are measured for it as
`bitface train` measures ours. None has a confidence, so no face is refused or damaged,
and none is sketched.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import by_group, cli, faces, heading, row
from photos import Photos
from recognisers import Dlib, Lbph, SFace
from strangers import Bench

import bitface
from bitface.console import track
from bitface.evaluation import Survey
from bitface.evaluation.open_set import open_set
from bitface.recognition.metrics import unit
from bitface.recognition.rule.impression import Impression
from bitface.training.calibrating.calibration import COHORT_FACES, measured
from bitface.training.corpus import Corpus
from bitface.vision import pictures
from bitface.vision.faces import Box, Face

app = cli()

GALLERIES = (1, 1), (4, 3), (20, 3)
"""So many are enrolled, from up to so many photos."""


@dataclass(frozen=True)
class Some:
    """One in `every` of the people in `photos`."""

    photos: Photos
    every: int

    @property
    def people(self):
        return dict(list(self.photos.people.items())[:: self.every])

    def faces(self):
        found = self.photos.faces()
        return {file: found[file] for own in self.people.values() for file in own if file in found}


class Templates:
    """A peer's templates. They are kept in `cache`, under a digest of the picture that it saw."""

    def __init__(self, peer, cache):
        self.peer, self.folder = peer, cache / peer.name
        self.folder.mkdir(0o700, parents=True, exist_ok=True)

    def of_files(self, found, embed=lambda template: template):
        return {
            file: Impression.unsketched(embed(self._one(file, face)))
            for file, face in track(found.items(), self.peer.name)
        }

    def of_crops(self, crops):
        found = [Face(np.array(crop), Box(0, 0, *crop.shape)) for crop in crops]
        return np.array([self._one(None, face) for face in track(found, self.peer.name)])

    def _one(self, file, face):
        view = self.peer.prepare(file, face)
        path = self.folder / f"{hashlib.sha256(view.tobytes()).hexdigest()}.npy"
        if not path.exists():
            np.save(path, self.peer.embed(view))
        return np.load(path)


def at_the_door(sets, impressions, calibration):
    """One recogniser's figures, by the title of their row. `impressions` are by set and file."""
    figures = {}
    for title, some in sets.items():
        people = Survey(some.people, []).by_person(impressions[title])
        for enrolled, most in [(20, 1)] if some.photos.aligned else GALLERIES:
            door = open_set(people, calibration, enrolled, most)
            right = "" if door.named_right is None else f"{door.named_right:.1%}; "
            figures[f"{title}, {enrolled} from {most}"] = f"{right}{door.strangers_named:.2%}"
    return figures


def our_column(model, sets):
    with bitface.open("golden", model=model) as board:
        bench = Bench(board)
        impressions = {title: bench.impressions(some.faces()) for title, some in sets.items()}
        return at_the_door(sets, impressions, bench.calibration)


def peers_column(templates, sets, corpus):
    """A peer's templates are made fit for cosines: what all faces share is taken off."""
    peer = templates.peer
    mean = peer.vectors(templates.of_crops(corpus.crops[~corpus.held_out])).mean(0)

    def centred(own):
        return unit(peer.vectors(own) - mean)

    calibration = measured(lambda crops: centred(templates.of_crops(crops)), corpus, doubts=False)
    impressions = {title: templates.of_files(some.faces(), centred) for title, some in sets.items()}
    return at_the_door(sets, impressions, calibration)


def pairs_column(templates, survey, photos):
    peer = templates.peer
    pairs = survey.score(templates.of_files(photos.faces()), None, likeness=peer.likeness).figures()
    return {
        "Bytes": f"{peer.bytes:,}",
        "LFW": f"{pairs['accuracy']:.2%} ± {100 * pairs['accuracy_deviation']:.2f}",
        "LFW, true accepts at 0.1% false": f"{pairs['true_accepts_at_0.1%']:.1%}",
    }


def for_calibration(corpus, every):
    """One in `every` of the held-out people, and as large a part of a cohort: a face a person."""
    rng = np.random.default_rng(0)
    people, first_faces = np.unique(corpus.people, return_index=True)
    held_out = corpus.held_out[first_faces]
    cohort = rng.permutation(first_faces[~held_out])[: COHORT_FACES // every]
    witnesses = np.flatnonzero(np.isin(corpus.people, people[held_out][::every]))
    kept = np.concatenate([cohort, witnesses])
    return Corpus(corpus.crops[kept], corpus.people[kept], corpus.held_out[kept])


def table(title, columns):
    heading(title, *columns)
    for name in next(iter(columns.values())):
        row(name, *(figures[name] for figures in columns.values()))


@app.command()
def main(
    lfw: Path,
    orl: Path,
    groups: Path,
    sface: Path,
    folders: list[Path],
    model: str = "default",
    every: int = 1,
    cache: Path = Path("build/found"),
):
    """SFACE is OpenCV Zoo's ONNX file, and FOLDERS are the shipped models' training crops.

    The peers are slow, so only one in EVERY person may be used, for their calibration and of LFW
    and the groups. LFW's pairs are then left out. The rest is as for strangers.py.
    """
    survey = Survey.of(lfw, lfw / "pairs.txt")
    sets = {
        "LFW": Some(Photos(survey.people, cache), every),
        "ORL": Some(Photos(pictures.by_person(orl), cache), 1),
    }
    for group, people in by_group(groups).items():
        sets[f"UTKFace, {group}"] = Some(Photos(people, cache, aligned=True), every)
    corpus = for_calibration(faces(folders), every)
    peers = {peer.name: Templates(peer, cache) for peer in (SFace(sface), Dlib(), Lbph())}

    heading("", "People", "Faces")
    for title, some in sets.items():
        row(title, len(some.people), len(some.faces()))
    row("Held out", len(set(corpus.people[corpus.held_out])), "up to 3 each")
    row("Cohort", cohort := (~corpus.held_out).sum(), cohort)

    if every == 1:
        web = sets["LFW"].photos
        table("", {name: pairs_column(own, survey, web) for name, own in peers.items()})
    columns = {name: peers_column(own, sets, corpus) for name, own in peers.items()}
    table("Named right; strangers named", {"bitface": our_column(model, sets), **columns})


if __name__ == "__main__":
    app()
