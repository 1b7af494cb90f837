import numpy as np
import pytest

from bitface.recognition.metrics import all_pairs
from bitface.recognition.rule.sketch import Sketcher, overlap
from bitface.vision.faces import find_faces


@pytest.fixture(scope="module")
def crops(photos):
    """Five of each person, one person after another."""
    return np.array([find_faces(photo)[0].crop for own in photos.values() for photo in own[:5]])


@pytest.fixture(scope="module")
def sketcher(crops):
    return Sketcher.fit(crops)


def test_a_sketch_is_the_same_in_a_mirror_and_in_less_light(crops, sketcher):
    sketches = sketcher.sketches(crops)
    assert sketcher.sketches(crops[0]) == pytest.approx(sketches[0], abs=1e-5)
    for changed in crops[..., ::-1], crops // 2 + 20:
        assert overlap(sketches, sketcher.sketches(changed)).min() > 0.99


def test_strangers_overlap_only_if_they_wear_the_same(crops, sketcher):
    striped = crops.copy()
    striped[:, 30:32] = 20
    people = np.arange(len(crops)) // 5
    bare, alike = (all_pairs(sketcher.sketches(some), people)[1] for some in (crops, striped))
    assert bare.mean() < 0.1 and alike.mean() > 0.5


def test_a_blank_crop_has_a_sketch(sketcher):
    assert np.isfinite(sketcher.sketches(np.zeros((64, 64), np.uint8))).all()
