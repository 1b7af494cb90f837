import numpy as np
import pytest

from bitface import Match
from bitface.recognition.door.doorway import Doorway, Sighting
from bitface.recognition.metrics import unit
from bitface.vision.faces import Box
from helpers import bare

AXES = np.eye(6, dtype=np.float32)
ENROLLED = {"ada": AXES[0], "bo": AXES[1]}
HERE, THERE = Box(0, 0, 100, 100), Box(300, 0, 400, 100)


def judge(pooled):
    nearest = max(ENROLLED, key=lambda name: ENROLLED[name] @ pooled.embedding)
    similarity = float(ENROLLED[nearest] @ unit(pooled.embedding))
    return Match(nearest if similarity >= 0.8 else None, similarity)


def face(axis, cosine=1.0, towards=5, box=HERE, sureness=1.0):
    """A frame with one face, which has that cosine to an axis."""
    direction = cosine * AXES[axis] + (1 - cosine**2) ** 0.5 * AXES[towards]
    return [Sighting(box, bare(sureness * direction))]


def reports(frames, step=1 / 8):
    doorway = Doorway(judge)
    due = [visit for n, faces in enumerate(frames) for visit in doorway.frame(n * step, faces)]
    return [(visit.visit, visit.name) for visit in due + doorway.close()]


ADA, BO, STRANGER, REFUSED = face(0), face(1), face(2), [Sighting(HERE, None)]
CASES = {
    "staying": ([ADA] * 50, [(1, "ada")]),
    "missed briefly": ([ADA] * 9 + [[]] * 8 + [ADA] * 9, [(1, "ada")]),
    "coming back": ([ADA] * 9 + [[]] * 30 + [ADA] * 9, [(1, "ada"), (2, "ada")]),
    "a glimpse": ([ADA] * 2, []),
    "a stranger, staying": ([STRANGER] * 99, [(1, None)]),
    "a stranger, passing": ([STRANGER] * 3 + [[]] * 30, [(1, None)]),
    "in single file": ([ADA] * 9 + [BO] * 9 + [STRANGER] * 9, [(1, "ada"), (2, "bo"), (3, None)]),
    "side by side": ([ADA + face(1, box=THERE)] * 9, [(1, "ada"), (2, "bo")]),
    "changing places": (
        [ADA + face(2, box=THERE)] * 20 + [face(0, box=THERE) + STRANGER] * 20,
        [(1, "ada"), (2, None)],
    ),
    "clear soon": ([face(0, 0.6)] * 5 + [ADA] * 9, [(1, "ada")]),
    "clear at last": ([face(0, 0.6)] * 99 + [ADA] * 9, [(1, None), (1, "ada")]),
    "one lucky frame": ([face(0, 0.6)] * 9 + [ADA] + [face(0, 0.6)] * 9, [(1, None)]),
    "sure frames count for more": ([face(0, 0.5, sureness=0.2)] * 2 + [ADA], [(1, "ada")]),
    "unsure ones for less": ([face(0, 0.5)] * 2 + [face(0, sureness=0.2)], [(1, None)]),
    "a turned head": ([ADA] * 9 + [face(0, 0.5)] * 30 + [ADA] * 9, [(1, "ada")]),
    "turned too far to judge": ([ADA] * 9 + [REFUSED] * 50 + [ADA] * 9, [(1, "ada")]),
    "a look-alike elsewhere": (
        [ADA] * 9 + [face(0, 0.5, box=THERE)] * 9,
        [(1, "ada"), (2, None)],
    ),
    "an enrolled look-alike in the same place": (
        [ADA] * 9 + [face(1, 0.85, towards=0)] * 12,
        [(1, "ada"), (2, "bo")],
    ),
    "found twice": (
        [face(0, 0.85, towards=4) + face(0, 0.85, box=THERE)] * 30,
        [(1, "ada")],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_visit_is_reported_as_often_as_there_is_news(case):
    frames, expected = CASES[case]
    assert reports(frames) == expected


def test_a_name_is_reported_with_the_third_frame():
    doorway = Doorway(judge)
    assert [len(doorway.frame(n / 8, ADA)) for n in range(5)] == [0, 0, 1, 0, 0]


def test_a_slow_device_does_not_end_a_visit_but_a_lost_stream_does():
    assert reports([ADA] * 9, step=4) == [(1, "ada")]
    doorway = Doorway(judge)
    visits = [v for seconds in (0, 0.1, 0.2, 60, 60.1, 60.2) for v in doorway.frame(seconds, ADA)]
    assert [(visit.seconds, visit.visit) for visit in visits] == [(0, 1), (60, 2)]
