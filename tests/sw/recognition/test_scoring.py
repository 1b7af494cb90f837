from dataclasses import replace

import numpy as np
import pytest

from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.cohort import Cohort
from bitface.recognition.rule.confidence import Limits, confidence, pool, with_confidence
from bitface.recognition.rule.impression import Impression
from bitface.recognition.rule.scoring import Index
from helpers import bare

CALIBRATION = Calibration(500, [1, 10, 100], [[0.5, 0.6, 0.7], [0.3, 0.4, 0.5], [0.35, 0.45, 0.55]])


@pytest.mark.parametrize(
    ("enrolled", "rate", "bar"),
    [
        (1, 0.003, 0.6),
        (100, 0.03, 0.35),
        (10, 0.003 / 10**0.5, 0.45),
        (10_000, 0.003, 0.55),
        (10, 3e-5, 0.6),
        (10, 0.3, 0.2),
    ],
)
def test_bars_are_interpolated_and_extended(enrolled, rate, bar):
    assert CALIBRATION.bar(enrolled, rate) == pytest.approx(bar)


def test_what_everybody_shares_raises_the_threshold():
    own, names = np.eye(11), list("abcdefghij")
    for camera, expected in ((0, 0.4), (1, 0.4 + 0.5 * 0.5)):
        index = Index(names, own[:10] + camera * own[10], CALIBRATION)
        (person,), (similarity,), (threshold,) = index.search(bare([own[3] + camera * own[10]]))
        assert (person, similarity, threshold) == pytest.approx((3, 1, expected))


def test_a_model_may_give_the_rivals_another_share():
    own, calibration = np.eye(11), replace(CALIBRATION, rivals_share=0.125)
    index = Index(list("abcdefghij"), own[:10] + own[10], calibration)
    assert index.search(bare([own[3] + own[10]])).threshold == pytest.approx([0.4 + 0.625 * 0.5])


def test_a_face_enrolled_under_two_names_gets_neither():
    _, similarity, threshold = Index(["a", "b"], [[1, 0], [1, 0]], CALIBRATION).search(
        bare([[1, 0]])
    )
    assert similarity < threshold


def test_a_persons_pictures_are_pooled_and_the_surer_count_for_more():
    pictures = with_confidence([[1, 0, 0], [0, 0, 1], [0, 1, 0]], [0.8, 0.5, 0.6])
    index = Index(["a", "b", "a"], pictures, CALIBRATION)
    assert index.search(bare([[0.8, 0.6, 0]])).similarity == pytest.approx([1])
    assert index.embedding("a") == pytest.approx(pool(pictures[::2]))
    assert confidence(index.embedding("a")) == pytest.approx(0.7)


AXES = np.eye(12)
TYPICAL = AXES[11]
WITH_COHORT = replace(CALIBRATION, cohort=Cohort(TYPICAL[None].astype(np.int8)))


def test_a_likeness_counts_for_less_between_typical_faces():
    ordinary = 0.6 * AXES[0] + 0.8 * TYPICAL
    thresholds = Index(["a"], [ordinary], WITH_COHORT).search(bare([AXES[0], ordinary])).threshold
    assert thresholds == pytest.approx([0.6 + 0.8 / 2, 0.6 + 0.8])


def test_the_best_score_wins_and_not_the_best_cosine():
    index = Index(["typical", "rare"], [AXES[0] + TYPICAL, AXES[1]], WITH_COHORT)
    assert index.search(bare([AXES[0] + 0.6 * AXES[1]])).person == [1]


def test_enrolling_people_unlike_one_never_lowers_their_threshold():
    names = list("abcdefghij")
    old, new = (
        Index(names, AXES[:10], c).search(bare(AXES[:1])) for c in (CALIBRATION, WITH_COHORT)
    )
    assert old.threshold == pytest.approx([0.4]) and new.threshold > 0.6


@pytest.mark.parametrize(("enrolled", "sharing"), [(1, 1), (2, 2), (4, 4), (10, 4)])
def test_up_to_four_people_share_the_rate_whatever_their_rivals_score(enrolled, sharing):
    index = Index("abcdefghij"[:enrolled], AXES[:enrolled], WITH_COHORT)
    threshold = index.search(bare(AXES[:1])).threshold
    assert threshold == pytest.approx([0.6 + 0.1 * np.log10(sharing)])


def test_a_person_with_several_pictures_has_a_bar_of_their_own():
    calibration = replace(CALIBRATION, bars_of_several=[[0.6, 0.7, 0.8], [0.4, 0.5, 0.6]])
    index = Index([*"aa", *"bcdefghij"], AXES[[10, *range(10)]], calibration)
    assert index.search(bare(AXES[:2])).threshold == pytest.approx([0.5, 0.4])


@pytest.mark.parametrize(("cosine", "bar"), [(1, 0.6), (0.8, 0.6), (0.7, 0.55), (0, 0.5)])
@pytest.mark.parametrize("count", [2, 5])
def test_only_varied_pictures_earn_a_lower_bar(cosine, bar, count):
    lower = [[0.4, 0.5, 0.6], [0.2, 0.3, 0.4]]
    calibration = replace(CALIBRATION, bars_of_several=lower, usual_spread=0.4)
    directions = cosine**0.5 * AXES[0] + (1 - cosine) ** 0.5 * AXES[1 : 1 + count]
    pictures = with_confidence(directions, np.linspace(0.5, 0.9, count))
    made = Index(["a"] * count, pictures, calibration)
    amended = Index(["a"], pictures[:1], calibration).with_person("a", bare(pictures))
    for index in (made, amended):
        assert index.search(bare(AXES[:1])).threshold == pytest.approx([bar], abs=1e-5)


@pytest.mark.parametrize(("cosine", "gain"), [(1, 0), (0.9, 0.025), (0.8, 0.05), (0.6, 0)])
def test_pictures_from_one_camera_need_a_higher_bar_than_one_of_them(cosine, gain):
    calibration = replace(
        WITH_COHORT, bars_of_several=WITH_COHORT.bars, pooling_gain=0.05, usual_spread=0.4
    )
    pictures = cosine**0.5 * AXES[0] + (1 - cosine) ** 0.5 * AXES[1:4]
    alone = Index("aaa", pictures, calibration)
    among_others = Index("aaabcdefg", [*pictures, *AXES[4:10]], calibration)
    for index, bar in (alone, 0.6), (among_others, calibration.bar(1, 0.003 / 4)):
        assert index.search(bare(AXES[:1])).threshold == pytest.approx([bar + gain], abs=1e-5)


def test_a_poor_picture_is_no_variety():
    lower = [[0.4, 0.5, 0.6], [0.2, 0.3, 0.4]]
    calibration = replace(CALIBRATION, bars_of_several=lower, limits=Limits(to_enrol=0.4))
    pictures = with_confidence(AXES[[0, 0, 1]], [0.5, 0.5, 0.3])
    assert Index("aaa", pictures, calibration).search(bare(AXES[:1])).threshold == pytest.approx(
        [0.6]
    )


def test_without_bars_the_floor_alone_decides():
    index = Index("aab", AXES[:3], Calibration(5, floor=0.7, usual_spread=1.5))
    assert index.search(bare(AXES[[0, 2]])).threshold == pytest.approx([0.7, 0.7])


def test_doubt_raises_the_threshold_only_if_both_are_below_the_ordinary_range():
    calibration = replace(CALIBRATION, limits=Limits(ordinary=0.5))
    faces = with_confidence(AXES[[0] * 4], [0.9, 0.5, 0.4, 0.1])
    sure, doubtful = (Index(["a"], [face], calibration).search(bare(faces)) for face in faces[1:3])
    assert sure.threshold == pytest.approx([0.6] * 4, abs=1e-3)
    assert doubtful.threshold == pytest.approx(0.6 + 0.5 * np.array([0, 0, 0.2, 0.4]), abs=1e-3)


def test_poor_pictures_are_not_matched():
    calibration = replace(CALIBRATION, limits=Limits(to_enrol=0.4))
    pictures = with_confidence(AXES[:3], [0.3, 0.3, 0.5])
    index = Index(["a", "b", "b"], pictures, calibration)
    assert (index.names, index.poor) == (["b"], ["a", "b"])
    assert index.search(bare(AXES[:3])).similarity == pytest.approx([0, 0, 1])


def test_a_claim_is_verified_against_that_person_alone():
    verdicts = Index(list("abcdefghij"), AXES[:10], CALIBRATION).verify("c", bare(AXES[1:3]))
    assert verdicts.named.tolist() == [False, True]
    assert verdicts.threshold == pytest.approx([0.6, 0.6])


def test_a_large_gallery_costs_the_cohort_no_more_than_a_small_one(monkeypatch):
    asked, typicality = [], Cohort.typicality
    monkeypatch.setattr(Cohort, "typicality", lambda c, e: asked.append(len(e)) or typicality(c, e))
    people = np.random.default_rng(0).normal(size=(5000, 12))
    index = Index([str(n) for n in range(5000)], people, WITH_COHORT)
    assert index.embedding("4999") == pytest.approx(people[4999], abs=1e-5)
    index.search(bare(people[:1]))
    assert asked == [1, 6]


def test_an_index_can_live_in_the_matrix_that_it_is_given():
    names, pictures = list("abacb"), AXES[:5].astype(np.float32)
    copied = Index(names, pictures, CALIBRATION)
    assert (pictures == AXES[:5]).all()
    owning = Index(names, pictures, CALIBRATION, overwrite=True)
    assert pictures[0] == pytest.approx((AXES[0] + AXES[2]) / np.linalg.norm(AXES[0] + AXES[2]))
    assert all((owning.embedding(name) == copied.embedding(name)).all() for name in "abc")


@pytest.mark.parametrize("name", ["a", "c"])
def test_an_amended_index_is_as_one_made_anew(name):
    amended = Index(["a", "b"], AXES[:2], WITH_COHORT).with_person(name, bare(AXES[2:4]))
    kept = {other: row for other, row in zip("ab", AXES, strict=False) if other != name}
    anew = Index([*kept, name, name], [*kept.values(), *AXES[2:4]], WITH_COHORT)
    assert amended.names == anew.names
    assert np.array_equal(amended.search(bare(AXES[:4])), anew.search(bare(AXES[:4])))


SKETCHING = replace(WITH_COHORT, overlap_share=0.25)


def test_a_likeness_counts_for_less_between_pictures_that_overlap():
    index = Index.of(["a"], Impression(AXES[:1], AXES[:1]), SKETCHING)
    faces = Impression(AXES[[0] * 4], np.array([AXES[0], 0.6 * AXES[0], AXES[1], -AXES[0]]))
    for verdicts in index.search(faces), index.verify("a", faces):
        assert verdicts.threshold == pytest.approx([0.85, 0.75, 0.6, 0.6])


def test_only_the_nearest_persons_good_pictures_are_sketched_and_only_once():
    asked, calibration = [], replace(SKETCHING, limits=Limits(to_enrol=0.4))
    pictures = with_confidence(AXES[[0, 1, 0, 0]], [0.5, 0.5, 0.3, 0.5])
    index = Index("abaa", pictures, calibration, lambda n: asked.append(n.tolist()) or AXES[n])
    for _ in range(2):
        threshold = index.search(Impression(AXES[:1], AXES[3:4])).threshold
        assert threshold == pytest.approx([calibration.bar(1, 0.003 / 2) + 0.25 * 0.5**0.5])
    assert asked == [[0, 3]]


@pytest.mark.parametrize("name", ["a", "c"])
def test_an_amended_index_has_everybodys_own_sketch(name):
    index = Index.of("abz", Impression(AXES[:3], AXES[:3]), SKETCHING)
    index.sketch(0)
    amended = index.with_person(name, Impression(AXES[3:4], AXES[3:4]))
    amended = amended.with_person("y", Impression(AXES[4:5], AXES[4:5]))
    sketches = {other: amended.sketch(n).argmax() for n, other in enumerate(amended.names)}
    assert sketches == {"a": 0, "b": 1, "z": 2, "y": 4, name: 3}
