import numpy as np

from bitface.evaluation.open_set import open_set
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.confidence import Limits, with_confidence
from helpers import bare

FACES = bare(with_confidence(np.eye(7), 1))
RULE = Calibration(0, floor=0.5, limits=Limits(to_enrol=0.5))


def test_a_refused_photo_is_a_miss():
    people = {str(n): [face] * 4 + [None] for n, face in enumerate(FACES[:6])}
    door = open_set(people, RULE, enrolled=20, photos=3)
    assert (door.enrolled, door.named_right, door.strangers_named) == (3, 0.5, 0)


def test_a_photo_that_only_enrolment_refuses_comes_as_a_visit():
    people = {str(n): [face, bare(0.4 * FACES.embedding[6])] for n, face in enumerate(FACES[:6])}
    assert open_set(people, RULE, enrolled=3, photos=1).named_right == 0


def test_visits_may_be_other_versions_of_the_photos():
    people = {str(n): [face] * 2 for n, face in enumerate(FACES[:6])}
    assert open_set(people, RULE, 3, 1).named_right == 1
    assert open_set(people, RULE, 3, 1, visits={n: [FACES[6]] * 2 for n in people}).named_right == 0


def test_any_name_that_a_stranger_gets_is_counted():
    people = {str(n): [face] for n, face in enumerate(FACES[:2])}
    assert open_set(people, RULE, 1, 1).strangers_named == 0
    assert open_set(people, RULE, 1, 1, beside=[("x", FACES[:2].pooled())]).strangers_named == 1
