import numpy as np
import pytest

from bitface.evaluation.open_set import open_set
from bitface.recognition.metrics import unit
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.confidence import confidence
from bitface.recognition.rule.impression import Impression
from bitface.training.calibrating import bars
from bitface.training.calibrating.calibration import cautious, measured
from bitface.training.calibrating.clustering import cluster
from bitface.training.corpus import Corpus
from helpers import bare


def population(rng, groups, people):
    """Four photos each of people who resemble their group."""
    who = groups[np.arange(people) % len(groups)] + rng.normal(size=(people, groups.shape[1]))
    return unit(who[:, None] + 0.4 * rng.normal(size=(people, 4, groups.shape[1])))


def bare_people(photos):
    return bars.People([bare(own) for own in photos])


def calibrate(everybody, cohort, damaged=()):
    return bars.measure(bare_people(everybody), damaged, Calibration(len(everybody), cohort=cohort))


def strangers_named(crowd, calibration, enrolled, photos):
    people = {str(n): list(bare(own)) for n, own in enumerate(crowd)}
    return open_set(people, calibration, enrolled, photos).strangers_named


def test_the_rate_holds_for_new_people_who_are_all_of_one_group():
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(4, 64))
    cohort = cluster(population(rng, groups, 2000)[:, 0], np.arange(2000))
    calibration = calibrate(population(rng, groups, 160), cohort)
    crowd = {str(n): list(bare(own)) for n, own in enumerate(population(rng, groups[:1], 200))}
    for enrolled in (1, 3, 20, 100):
        for photos in (1, 3):
            door = open_set(crowd, calibration, enrolled, photos)
            assert door.strangers_named < 0.01 and door.named_right > 0.9


def test_damage_that_makes_faces_alike_raises_the_bar():
    rng = np.random.default_rng(0)
    nothing, mask = np.zeros((1, 64)), rng.normal(size=(1, 64))
    everybody, masked = population(rng, nothing, 24), population(rng, mask, 100)
    cohort = cluster(population(rng, nothing, 400)[:, 0], np.arange(400))
    unwary = calibrate(everybody, cohort)
    wary = calibrate(everybody, cohort, [[bare_people(population(rng, mask, 100))]])
    assert strangers_named(masked, unwary, 1, 1) > 0.5
    assert strangers_named(masked, wary, 1, 1) < 0.01
    assert strangers_named(masked, wary, 4, 1) < 0.01
    # The unmasked people's several photos would need a far lower bar, but get only so much off.
    assert wary.bar(1, 0.003, several=True) == pytest.approx(wary.bar(1, 0.003) - 0.07, abs=1e-3)


def test_damage_that_the_sketches_show_leaves_the_bar_low():
    rng = np.random.default_rng(0)
    everybody = bare_people(population(rng, np.zeros((1, 64)), 24))
    masked = population(rng, rng.normal(size=(1, 64)), 100)
    crowd = bars.People([Impression(own, np.ones((4, 1))) for own in masked])
    blind, seeing = (
        bars.measure(everybody, [[crowd]], Calibration(24, overlap_share=share)).bar(1, 0.003)
        for share in (0, 0.25)
    )
    assert blind - seeing == pytest.approx(0.25, abs=1e-3)


def test_a_few_people_under_two_names_do_not_set_the_bar():
    everybody = population(np.random.default_rng(0), np.zeros((1, 64)), 100)
    crowd = everybody.copy()
    crowd[:12] = crowd[12:24]  # That is 0.24% of the pairs, and the crowd may have 0.06%.
    assert calibrate(everybody[:24], None, [[bare_people(crowd)]]).bar(1, 0.0003) < 0.6


def test_people_with_one_photo_are_strangers_to_those_with_several():
    rng = np.random.default_rng(0)
    several = list(population(rng, np.zeros((1, 64)), 60))
    look_alikes = [unit(own[:1] + 0.15 * rng.normal(size=64)) for own in several]
    calibration = calibrate(several + look_alikes, None)
    assert calibration.bar(20, 0.003, several=True) > calibration.bar(20, 0.003) - 0.05


def test_with_one_photo_of_everybody_any_pictures_that_differ_count_as_one_cameras():
    everybody = population(np.random.default_rng(0), np.zeros((1, 64)), 24)[:, :1]
    calibration = bars.measure(bare_people(everybody), (), Calibration(24, pooling_gain=0.05))
    own = calibration.own_bars(1, 0.003, np.array([0, 0.15, 0.5]))
    assert own - calibration.bar(1, 0.003) == pytest.approx([0, 0.05, 0.05])


def test_the_usual_spread_is_that_between_a_persons_photos():
    everybody = population(np.random.default_rng(0), np.zeros((1, 64)), 24)
    cosines = (everybody[:, 0] * everybody[:, 1]).sum(1)
    assert calibrate(everybody, None).usual_spread == pytest.approx(1 - cosines.mean(), abs=0.02)


def test_pooling_gains_more_with_a_noisier_network():
    rng = np.random.default_rng(0)
    who, noise = rng.normal(size=(60, 1, 64)), rng.normal(size=(60, 3, 64))
    rule = Calibration(60, pooling_gain=0.02)
    gains = [
        bars.measure(bare_people(unit(who + power**0.5 * noise)), (), rule).pooling_gain
        for power in (0.5, 3, 1000)
    ]
    assert gains == pytest.approx([0.02, 0.06, 0.18], rel=0.15)


def test_no_centre_of_the_cohort_is_one_person():
    rng = np.random.default_rng(0)
    hermit = rng.normal(size=64)
    faces = np.concatenate([[hermit], rng.normal(size=(400, 64)), [hermit] * 49])
    cohort = cluster(faces, np.concatenate([np.arange(401), [0] * 49]))
    assert cohort.centres.dtype == np.int8 and len(cohort.centres) > 10
    assert (unit(cohort.centres) @ unit(faces).T).max() < 0.9


def textures(people, held_out):
    """Three photos of each person, who is a patch of noise."""
    rng = np.random.default_rng(0)
    who = rng.uniform(60, 200, (people, 1, 64, 64)) + rng.normal(0, 15, (people, 3, 64, 64))
    owners = np.arange(3 * people) // 3
    return Corpus(who.reshape(-1, 64, 64).clip(0, 255).astype(np.uint8), owners, owners < held_out)


def embed(crops):
    """Some of the window's pixels, so that the confidence is their contrast."""
    pixels = crops[:, 16:60:4, 10:54:4].reshape(len(crops), -1) / 80
    return pixels - pixels.mean(1, keepdims=True)


def test_a_corpus_gives_all_that_the_rule_needs():
    corpus = textures(200, held_out=40)
    calibration = measured(embed, corpus)
    sureness = confidence(embed(corpus.crops[corpus.held_out]))
    assert (sureness < calibration.limits.to_enrol).mean() == pytest.approx(0.05, abs=0.01)
    assert calibration.limits.to_name < calibration.limits.to_enrol < calibration.limits.ordinary
    assert calibration.sizes[-1] == 20 and calibration.bars != calibration.bars_of_several != []
    assert len(calibration.cohort.centres) > 10 and calibration.warning is None
    assert calibration.pooling_gain > 0 and calibration.overlap_share > 0 and calibration.sketcher


def test_with_few_people_a_model_keeps_its_parents_rule_and_gets_limits_of_its_own():
    parent, corpus = measured(embed, textures(200, held_out=30), doubts=False), textures(10, 2)
    tuned = cautious(embed, corpus, 2, parent)
    assert (tuned.bars, tuned.cohort) == (parent.bars, parent.cohort) and tuned.floor >= 0.7
    assert 0 == parent.limits.to_name < tuned.limits.to_name < confidence(embed(corpus.crops)).min()
