"""From a compiled model and its corpus to all that the naming rule needs.

The cohort and the sketcher come from training faces. The limits of confidence and the bars come
from held-out people, and the golden model makes every embedding.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bitface.console import track
from bitface.network.model import Inference, Model
from bitface.nn.golden import Golden
from bitface.recognition.metrics import Floats, all_pairs, unit
from bitface.recognition.profile import FaceProfile
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.cohort import Cohort
from bitface.recognition.rule.confidence import Limits, confidence
from bitface.recognition.rule.impression import Impression
from bitface.recognition.rule.sketch import Sketcher
from bitface.training import damage
from bitface.training.corpus import Corpus
from bitface.vision.crops import FACE, SIDE, WHOLE, Window

from . import bars
from .clustering import cluster

Embed: TypeAlias = Callable[[NDArray[np.uint8]], Floats]
"""From N crops to their embeddings."""
See: TypeAlias = Callable[[NDArray[np.uint8]], Impression]
Photos: TypeAlias = NDArray[np.int64]
"""One person's faces, by their places in the corpus."""

FEWEST_PEOPLE = 100
_MOST_PEOPLE = 3000
_BATCH = 16
COHORT_FACES, _COHORT_DAMAGED_SHARE = 6000, 0.25
_CROWDS_A_KIND, _LOOK_ALIKES = 24, 32
_DAMAGE = (*dict.fromkeys(damage.KINDS), damage.distorted, damage.in_a_pleated_mask)
_RIVALS_SHARE = 0.17
"""With more, fewer people are named in a large gallery; with less, more strangers at one camera."""

_OVERLAP_SHARE = 0.25
"""With more, fewer people are named at their own camera; with less, damage needs higher bars."""

_POOLING_GAIN = 0.02
"""Held-out people have no sets from one camera, so this is from ORL and its damaged copies."""

_SHARES_BELOW = Limits(to_name=0.01, to_enrol=0.05, ordinary=0.4)
"""So many of the held-out faces lie below each limit."""
_OF_THE_MEDIAN = Limits(to_name=0.6, to_enrol=0.7, ordinary=0.95)
"""With too few faces to find those places, each limit is this share of the median confidence."""

_CAUTION = 0.25
"""With too few people, the floor lies this share of the way from the worst look-alike to 1."""
_WORST = 0.9999
"""Not the very worst pair, which is likely one photo filed under two names."""
_LOWEST_FLOOR = 0.7
_FEWEST_WITNESSES, _BLIND_FLOOR = 5, 0.999
"""A network that has learnt only a handful of people sees one of them in every face."""


def calibrate(model: Model, corpus: Corpus, parent: Calibration | None = None) -> Calibration:
    """`parent` is that of the model which this one was fine-tuned from."""
    golden, inference, profile = Golden(model), Inference(model.passes), FaceProfile(FACE)

    def embed(crops: NDArray[np.uint8]) -> Floats:
        batches = np.array_split(crops, math.ceil(len(crops) / _BATCH))
        pixels = (np.stack([profile.pixels(model, crop) for crop in some]) for some in batches)
        sums = np.concatenate([golden.run(some, inference) for some in pixels])
        return model.template(sums, model.passes) * (model.output_scale / model.passes)

    held_out = len(set(corpus.people[corpus.held_out]))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        if held_out >= FEWEST_PEOPLE:
            return measured(embed, corpus)
        return cautious(embed, corpus, held_out, parent)


def measured(embed: Embed, corpus: Corpus, *, doubts: bool = True) -> Calibration:
    """`doubts` is for a recogniser with a confidence: else none is refused, damaged or sketched."""
    rng = np.random.default_rng(0)
    people = _by_person(corpus, corpus.held_out, rng)[:_MOST_PEOPLE]
    others = _of_many_people(corpus, rng)
    rule = Calibration(
        len(people),
        pooling_gain=_POOLING_GAIN,
        rivals_share=_RIVALS_SHARE,
        overlap_share=_OVERLAP_SHARE if doubts else 0,
        cohort=_cohort(embed, corpus, others, _COHORT_DAMAGED_SHARE if doubts else 0, rng),
        sketcher=Sketcher.fit(corpus.crops[others]) if doubts else None,
    )
    profile = FaceProfile(FACE, rule)

    def see(crops: NDArray[np.uint8]) -> Impression:
        return Impression(embed(crops), profile.sketches(crops))

    seen = see(corpus.crops[np.concatenate(people)])
    photos = _split(seen, people)
    everybody = bars.People(photos, _thumbnails(corpus.crops[[own[0] for own in people]]))
    damaged = []
    if doubts:
        limits = np.quantile(confidence(seen.embedding), dataclasses.astuple(_SHARES_BELOW))
        rule = dataclasses.replace(rule, limits=_limits(limits))
        crowds = [_look_alikes(people, photos, rng) for _ in range(_CROWDS_A_KIND)]
        for kind in track(_DAMAGE, "Calibrating"):
            damaged.append([_damaged(see, corpus, crowd, kind) for crowd in crowds])

    return bars.measure(everybody, damaged, rule)


def cautious(
    embed: Embed, corpus: Corpus, held_out: int, parent: Calibration | None
) -> Calibration:
    """For a model with too few people to measure a rate: stay well clear of every look-alike.

    Training pushes its own people apart, so only those held out show what strangers score. A
    fine-tuned model also keeps the bars, the cohort and the sketcher of its `parent`.
    """
    trained_on = np.random.default_rng(0).permutation(np.flatnonzero(~corpus.held_out))
    faces = np.concatenate([corpus.held_out_faces(2000), trained_on[:2000]])
    embeddings = embed(corpus.crops[faces])
    worst = float(np.quantile(all_pairs(embeddings, corpus.people[faces])[1], _WORST))
    inherited = parent if parent and parent.sizes else Calibration(0)
    blind = held_out < _FEWEST_WITNESSES and not inherited.sizes
    floor = max(worst + _CAUTION * (1 - worst), _BLIND_FLOOR if blind else _LOWEST_FLOOR)

    # The network is surer of the faces that it has learnt than it will be of any other.
    unseen = embeddings[corpus.held_out[faces]] if held_out else embeddings
    limits = np.median(confidence(unseen)) * np.array(dataclasses.astuple(_OF_THE_MEDIAN))
    return dataclasses.replace(
        inherited, people=held_out, floor=round(floor, 4), limits=_limits(limits)
    )


def _limits(values: Floats) -> Limits:
    return Limits(*values.astype(float).round(4).tolist())


def _of_many_people(corpus: Corpus, rng: np.random.Generator) -> list[int]:
    """Training faces, of as many different people as there are."""
    people = _by_person(corpus, ~corpus.held_out, rng)
    in_turn = [own[turn] for turn in range(bars.SEVERAL) for own in people if turn < len(own)]
    return in_turn[:COHORT_FACES]


def _cohort(
    embed: Embed, corpus: Corpus, faces: list[int], damaged_share: float, rng: np.random.Generator
) -> Cohort:
    crops = corpus.crops[faces]
    unlucky = rng.random(len(faces)) < damaged_share
    crops[unlucky] = _changed(damage.damage, crops[unlucky], FACE)
    return cluster(embed(crops), corpus.people[faces])


def _look_alikes(
    people: Sequence[Photos], photos: Sequence[Impression], rng: np.random.Generator
) -> list[Photos]:
    """A photo each of the people who are most like one other."""
    firsts = unit([own.embedding[0] for own in photos])
    nearest = np.argsort(-(firsts @ firsts[rng.integers(len(people))]))
    return [people[person][:1] for person in nearest[1 : 1 + _LOOK_ALIKES]]


def _damaged(see: See, corpus: Corpus, crowd: list[Photos], kind: damage.Kind) -> bars.People:
    """Every face gets the very same damage, as from one camera."""

    def alike(faces: Tensor) -> Tensor:
        """A kind draws its strength and shape once for all channels of a picture."""
        return kind(faces.transpose(0, 1)).transpose(0, 1)

    window = WHOLE if kind is damage.distorted else FACE
    crops = _changed(alike, corpus.crops[np.concatenate(crowd)], window)
    return bars.People(_split(see(crops), crowd))


def _by_person(corpus: Corpus, chosen: NDArray[np.bool_], rng: np.random.Generator) -> list[Photos]:
    """Up to `SEVERAL` of each person's `chosen` faces. People and faces are in random order."""
    faces: dict[int, list[int]] = {}
    for face in rng.permutation(np.flatnonzero(chosen)).tolist():
        faces.setdefault(int(corpus.people[face]), []).append(face)
    return [np.array(faces[person][: bars.SEVERAL]) for person in rng.permutation(list(faces))]


def _split(faces: Impression, people: Sequence[Photos]) -> list[Impression]:
    """`faces` are those of `people`, one person after another."""
    ends = np.cumsum([len(own) for own in people])
    return [faces[end - len(own) : end] for own, end in zip(people, ends, strict=True)]


def _thumbnails(crops: NDArray[np.uint8]) -> Floats:
    """8 x 8 pixels of the whole crop, whatever its brightness and contrast."""
    small = crops.reshape(-1, 8, SIDE // 8, 8, SIDE // 8).mean((2, 4)).reshape(len(crops), -1)
    return unit(small - small.mean(1, keepdims=True))


def _changed(change: damage.Kind, crops: NDArray[np.uint8], window: Window) -> NDArray[np.uint8]:
    """`crops`, with that `window` changed."""
    copies = torch.tensor(crops)
    windows = copies[:, None][window.index]
    windows.copy_((change(windows / 255).clamp(0, 1) * 255).round())
    return copies.numpy()
