import numpy as np
import pytest
from PIL import Image

from bitface import NoFaceError, PictureError
from bitface.recognition.enrolment import objections
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.confidence import with_confidence
from bitface.recognition.rule.scoring import Index
from films import film
from helpers import bare, scene

AXES = np.eye(32)
RULE = Calibration(people=999, sizes=(1, 9), bars=[[0.5, 0.55, 0.6]] * 2)


def photos_of(people):
    """A photo for each letter. Two of one person have a cosine of 0.8, and of two people, 0."""
    return with_confidence([2 * AXES[ord(p) - 97] + AXES[8 + n] for n, p in enumerate(people)], 1)


@pytest.mark.parametrize(
    ("name", "people", "refused", "reason"),
    [
        ("cy", "ccc", [], ""),
        ("ada", "aa", [], ""),
        ("ada", "ccc", [0, 1, 2], "not look like the pictures that 'ada' has"),
        ("ada", "aca", [1], "not look like the pictures that 'ada' has"),
        ("ada", "accc", [1, 2, 3], "not look like the pictures that 'ada' has"),
        ("ada", "ab", [1], "looks like 'bo'"),
        ("cy", "cdc", [1], "not look like the other photos of 'cy'"),
        ("cy", "cd", [0, 1], "two people"),
        ("cy", "ccdd", [0, 1, 2, 3], "two people"),
        ("cy", "cac", [1], "looks like 'ada'"),
        ("cy", "aa", [0, 1], "looks like 'ada'"),
    ],
)
def test_which_photos_are_objected_to(name, people, refused, reason):
    *offered, ada, bo = photos_of(f"{people}ab")
    found = objections(Index(["ada", "bo"], [ada, bo], RULE), name, bare(offered), people)
    assert sorted(found) == refused
    assert not refused or any(reason in each for each in found.values())


def test_a_strangers_lucky_photo_does_not_bring_in_their_others():
    ada, *stranger = photos_of("accc")
    stranger[0] = stranger[0] + 0.25 * ada
    index = Index(["ada"], [ada], RULE)
    assert objections(index, "ada", bare(stranger[:1]), "c") == {}
    assert sorted(objections(index, "ada", bare(stranger), "ccc")) == [0, 1, 2]


def test_a_face_with_two_names_gets_no_third():
    once, again = photos_of("aa")
    index = Index(["ada", "bo"], [once, once], RULE)
    assert "looks like" in objections(index, "cy", bare([again]), ["a"])[0]


def test_the_wrong_person_is_refused_by_name_and_force_overrides(board, photos):
    before = board.people()
    for name, offered, message in (
        ("S5", photos["s22"][:3], r"s22.1\.pgm: it does not look like the pictures that 's5' has"),
        ("s5", photos["s6"][:1], r"s6.1\.pgm: it looks like 's6'"),
        ("again", photos["s5"][1:5], r"s5.2\.pgm: it looks like 's5'"),
        ("new", [photos["s22"][0], photos["s35"][0]], r"s22.1\.pgm.* two people"),
    ):
        with pytest.raises(PictureError, match=message):
            board.enroll(name, offered)
    assert board.people() == before
    board.enroll("again", photos["s5"][0], force=True)
    assert board.people() == before | {"again": 1}


def test_honest_photos_are_taken_and_named_at_once(board, photos):
    for name, own in photos.items():
        board.enroll(name, own[3:6])
        board.enroll(name, own[6])
        assert board.identify(own[6]).name == name


def test_a_bystander_is_not_enrolled_unless_by_force(board, photos):
    wall = scene((640, 480), (photos["s22"][0], 3, 182, 72), (photos["s35"][0], 1.3, 500, 20))
    wall.paste(20, (200, 180, 440, 400))
    with pytest.raises(PictureError, match="may be a bystander's"):
        board.enroll("s22", wall)
    board.enroll("s35", wall, force=True)
    assert board.identify(photos["s35"][0]).name == "s35"


def test_a_source_may_use_its_buffer_again(board, photos):
    def camera(buffer):
        for photo in photos["s11"][:3]:
            buffer[:] = np.asarray(Image.open(photo))
            yield buffer

    board.enroll("s11", camera(np.empty((112, 92), np.uint8)))
    assert board.people()["s11"] == 3


def sitting(shown):
    return [scene((320, 240), (photo, 1.8, 77, 20)) for photo in shown for _ in range(2)]


def test_a_video_gives_a_few_varied_frames(board, photos):
    assert 3 <= board.enroll_video("s11", film("a.mp4", sitting(photos["s11"][:9]))) <= 5
    assert board.identify(photos["s11"][9]).name == "s11"
    assert board.enroll_video("s12", film("still.mp4", sitting(photos["s12"][:1] * 4))) == 1


def test_a_video_of_two_people_is_refused(board, photos):
    both = film("a.mp4", sitting(photos["s22"][:2] + photos["s35"][:3]))
    with pytest.raises(PictureError, match=r"two people, at 0\.0 s and at 0\.5 s"):
        board.enroll_video("s35", both)
    board.enroll_video("s35", both, force=True)
    assert [board.identify(photos[who][0]).name for who in ("s22", "s35")] == [None, "s35"]


def test_a_camera_is_not_watched_for_ever(board, photos):
    def camera(picture):
        for seconds in range(0, 60, 5):
            yield seconds, picture
        pytest.fail("it is still looking")

    with pytest.raises(NoFaceError, match="no frame could be used"):
        board.enroll_video("s11", camera(scene((64, 64))))
    assert board.enroll_video("s11", camera(photos["s11"][0])) == 1
