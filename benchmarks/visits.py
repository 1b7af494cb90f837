"""How a door does: who is named in a visit, and what enrolment refuses.

The approaches are filmed, and go through `watch`. The other visits are too many for that. They are
put together from retakes of each photo's crop, which go through the network and the `Doorway`.
"""

import tempfile
from functools import partial
from pathlib import Path

import av
import numpy as np
from common import cli, heading, row
from photos import Photos
from PIL import Image, ImageFilter

import bitface
from bitface.evaluation import Survey
from bitface.recognition.door.doorway import CHANCES, Doorway, Sighting
from bitface.recognition.enrolment import objections
from bitface.recognition.metrics import unit
from bitface.recognition.rule.confidence import confidence
from bitface.recognition.rule.impression import Impression
from bitface.recognition.rule.scoring import Index
from bitface.training.run import keep_freed_memory
from bitface.vision import pictures
from bitface.vision.faces import Box, Face

app = cli()
RNG = np.random.default_rng(0)
RATE = 8
"""Frames a second."""
BOX = Box(0, 0, 64, 64)
HOPELESS = 0.35
"""A face with a lower cosine than this to everybody is not searched for, to save time."""
RETAKES, GALLERIES, STRANGERS = 2, 100, 20
ENROLLED, PHOTOS = 20, 3
WEB_VISITORS, WEB_PEOPLE, WEB_PHOTOS = 120, 800, 4


def percent(outcomes):
    return f"{100 * np.mean(outcomes):.2f}"


# Approaches.


def scene(photo, zoom):
    wall = Image.new("L", (640, 480), 70)
    face = Image.open(photo).resize((int(92 * zoom), int(112 * zoom)), Image.LANCZOS)
    wall.paste(face, (320 - face.width // 2, 240 - face.height // 2))
    return wall


def approach(photo):
    """Small, out of focus and grainy for 1.5 s; then close and sharp; then gone."""
    for step in range(12):
        soft = scene(photo, 0.45 + 0.05 * step).filter(ImageFilter.GaussianBlur(1.2))
        yield RNG.normal(soft, 4).clip(0, 255).astype(np.uint8)
    yield from [np.asarray(scene(photo, 2))] * 10
    yield from [np.full((480, 640), 70, np.uint8)] * 20


def approaches(board, orl, film):
    """Twelve people are enrolled from their first three photos, as far as those are taken."""
    names = [f"s{number}" for number in range(1, 13)]
    for name in names:
        found = board.subjects(orl / name / f"{n}.pgm" for n in range(1, PHOTOS + 1))
        board.store(name, [each for each in found if not isinstance(each, bitface.PictureError)])

    heading("Twelve approach with", "Named", "Wrong names", "Reported unknown", "Visits counted")
    for title, number in (("an enrolled photo", 2), ("another photo", 4)):
        frames = [frame for name in names for frame in approach(orl / name / f"{number}.pgm")]
        with av.open(film, "w") as file:
            stream = file.add_stream("libx264", RATE, {"preset": "veryfast"}, width=640, height=480)
            for frame in frames:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
            file.mux(stream.encode())
        seconds_each = len(frames) / len(names) / RATE
        reports = [(names[int(v.seconds / seconds_each)], v) for v in board.watch(film)]
        row(
            title,
            len({who for who, visit in reports if visit.name == who}),
            sum(visit.name not in (who, None) for who, visit in reports),
            sum(visit.name is None for _, visit in reports),
            len({visit.visit for _, visit in reports}),
        )


# Visits.


def impressions(board, crops):
    """Of the crops that are not refused."""
    seen = board.see_faces([Face(crop, BOX)] for crop in crops)
    return [board.impression(*found) for (found,) in seen if isinstance(found[1], np.ndarray)]


def retake(crop):
    """As in another frame: a little turned, moved, soft and grainy."""
    moved = Image.fromarray(crop).rotate(
        RNG.normal(0, 2), Image.BICUBIC, translate=tuple(RNG.normal(0, 0.8, 2)), fillcolor=128
    )
    soft = moved.filter(ImageFilter.GaussianBlur(RNG.uniform(0, 0.8)))
    return RNG.normal(soft, 3).clip(0, 255).astype(np.uint8)


def judged(looks, seconds):
    """All that a doorway asks about while somebody shows another of their `looks` each second."""
    pools = []
    doorway = Doorway(lambda pooled: pools.append(pooled) or bitface.Match(None, 0.0))
    for second in range(seconds):
        takes = looks[RNG.integers(len(looks))]
        for frame in range(RATE):
            doorway.frame(second + frame / RATE, [Sighting(BOX, takes[RNG.integers(len(takes))])])
    return Impression.stack(pools)


def distinct(pools):
    return pools[np.unique(pools.embedding, axis=0, return_index=True)[1]]


def gallery(board, people, names):
    owners, photos = zip(*((n, photo) for n in names for photo in people[n][:PHOTOS]), strict=True)
    return Index.of(owners, Impression.stack(photos), board.profile.calibration)


def visits(board, title, crops, fit):
    """The enrolled come with a photo that is not in the gallery; strangers, with all of theirs."""
    looks = {
        name: [impressions(board, [retake(crop) for _ in range(RETAKES)]) for crop in own]
        for name, own in crops.items()
    }
    names = [name for name, own in looks.items() if all(own) and len(fit[name]) == len(own)]
    short = {name: [judged([look], 2) for look in looks[name][PHOTOS:]] for name in names}
    long = {name: distinct(judged(looks[name], 60)) for name in names}

    def named_in(index, enrolled, pools):
        near = pools[(unit(pools.embedding) @ enrolled.T).max(1) >= HOPELESS]
        if not len(near):
            return set()
        verdicts = index.search(near, board.stranger_rate / CHANCES)
        assert verdicts.threshold.min() > HOPELESS
        return {index.names[person] for person in verdicts.person[verdicts.named]}

    for size in (1, 4, ENROLLED):
        right, strangers = [], []
        for _ in range(GALLERIES):
            order = RNG.permutation(names).tolist()
            index = gallery(board, fit, order[:size])
            named = partial(named_in, index, unit([*map(index.embedding, index.names)]))
            for name in index.names[:4]:
                right.append(named(short[name][RNG.integers(len(short[name]))]) == {name})
            strangers += [bool(named(long[name])) for name in order[size:][:STRANGERS]]
        row(title, len(names), size, percent(right), percent(strangers))


# Enrolment.


def shuffled(photos):
    return Impression.stack(photos)[RNG.permutation(len(photos))]


def enrolment(board, title, fit):
    """Twenty others are enrolled. A trial counts as refused if any of its photos is."""
    names = [name for name, own in fit.items() if len(own) > 1]
    outcomes = {}

    def trial(case, index, name, photos):
        refused = objections(index, name, Impression.stack(photos), [""] * len(photos))
        outcomes.setdefault(case, []).append(bool(refused))

    for number in range(max(len(names), 400)):
        name = names[number % len(names)]
        others = RNG.choice([other for other in names if other != name], ENROLLED + 1, False)
        own, stranger = (shuffled(fit[who]) for who in (name, others[0]))
        known = gallery(board, fit, others[1:])
        with_one = known.with_person(name, own[:1])
        trial("honest: a newcomer, from up to three", known, name, own[:PHOTOS])
        trial("honest: one more, to one", with_one, name, own[1:2])
        trial("one of two is a stranger's", known, name, [own[0], stranger[0]])
        trial("a stranger's, to one", with_one, name, stranger[:1])
        if len(own) > PHOTOS:
            with_three = known.with_person(name, own[:PHOTOS])
            trial("honest: one more, to three", with_three, name, own[PHOTOS:][:1])
            trial("honest: up to three more, to one", with_one, name, own[1:][:PHOTOS])
            trial("a stranger's two or three, to three", with_three, name, stranger[:PHOTOS])
            trial("a known face, under a second name", with_three, "", own[PHOTOS:][:PHOTOS])
    for case, refused in sorted(outcomes.items(), key=lambda item: "honest" not in item[0]):
        row(title, case, len(refused), percent(refused))


def crops_of(people, cache):
    faces = Photos(people, cache).faces()
    return {name: [faces[f].crop for f in files if f in faces] for name, files in people.items()}


@app.command()
def main(
    orl: Path, lfw: Path | None = None, model: str = "default", cache: Path = Path("build/found")
):
    """LFW holds pairs.txt. The faces that are found stay in CACHE, as for strangers.py."""
    keep_freed_memory()
    sets = {"ORL": crops_of(pictures.by_person(orl), cache)}
    if lfw:
        everyone = crops_of(Survey.of(lfw, lfw / "pairs.txt").people, cache)
        several = [(name, own[:WEB_PHOTOS]) for name, own in everyone.items() if len(own) > 1]
        sets["LFW"] = dict(several[:WEB_PEOPLE])

    with (
        tempfile.TemporaryDirectory() as folder,
        bitface.open("golden", model=model, gallery=Path(folder, "gallery.db")) as board,
    ):
        least = board.profile.limits.to_enrol
        fit = {
            title: {
                name: [e for e in impressions(board, own) if confidence(e.embedding) >= least]
                for name, own in crops.items()
            }
            for title, crops in sets.items()
        }
        heading("People", "Photos", "Trials", "Refused, %")
        for title in sets:
            enrolment(board, title, fit[title])

        heading("People", "Of", "Enrolled", "Named right in 2 s, %", "Strangers named in 60 s, %")
        for title, crops in sets.items():
            enough = [(name, own) for name, own in crops.items() if len(own) > PHOTOS]
            visits(board, title, dict(enough[:WEB_VISITORS]), fit[title])

        approaches(board, orl, str(Path(folder, "approach.mp4")))


if __name__ == "__main__":
    app()
