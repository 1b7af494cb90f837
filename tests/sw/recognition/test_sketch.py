from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

import bitface
from bitface.recognition.metrics import all_pairs, unit
from bitface.recognition.profile import FaceProfile
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.cohort import Cohort
from bitface.recognition.rule.sketch import SIZE, Sketcher, overlap
from bitface.vision.crops import FACE
from bitface.vision.faces import find_faces
from helpers import noise_crop, tiny_face_model


@pytest.fixture(scope="module")
def crops(photos):
    """Five of each person, one person after another."""
    return np.array([find_faces(photo)[0].crop for own in photos.values() for photo in own[:5]])


@pytest.fixture(scope="module")
def sketcher(crops):
    return Sketcher.fit(crops)


def test_a_sketch_is_the_same_in_a_mirror_and_on_a_lighter_grey(crops, sketcher):
    sketches = sketcher.sketches(crops)
    assert sketcher.sketches(crops[0]) == pytest.approx(sketches[0], abs=1e-5)
    assert sketcher.sketches(crops[..., ::-1]) == pytest.approx(sketches, abs=1e-4)
    dim = crops // 2
    assert sketcher.sketches(dim + 100) == pytest.approx(sketcher.sketches(dim), abs=1e-4)


def striped(crop):
    return np.where(np.isin(np.arange(64), (30, 31))[:, None], 20, crop)


def sharpened(crop):
    return Image.fromarray(crop).filter(ImageFilter.UnsharpMask(1, 200, 0))


def blurred(crop):
    return Image.fromarray(crop).filter(ImageFilter.GaussianBlur(1))


@pytest.mark.parametrize("change", [striped, sharpened, blurred])
def test_strangers_overlap_only_if_they_wear_the_same_or_share_a_poor_camera(
    crops, sketcher, change
):
    people, changed = np.arange(len(crops)) // 5, np.array([*map(change, crops)])
    bare, alike = (all_pairs(sketcher.sketches(some), people)[1] for some in (crops, changed))
    assert bare.mean() < 0.1 and alike.mean() > 0.5


def test_a_blank_crop_has_a_sketch(sketcher):
    assert np.isfinite(sketcher.sketches(np.zeros((64, 64), np.uint8))).all()


@pytest.fixture
def model():
    """Through its file. Whatever the face, its threshold is 0.5 and a quarter of the overlap."""
    calibration = Calibration(
        people=999,
        sizes=(1, 9),
        bars=[[0.5] * 3] * 2,
        overlap_share=0.25,
        cohort=Cohort(np.zeros((1, 16), np.int8)),
        sketcher=Sketcher.fit(np.array([*map(noise_crop, range(100, 400))])),
    )
    FaceProfile(FACE, calibration).attach(tiny_face_model()).save("model.safetensors")
    return bitface.Model.load("model.safetensors")


def opened(model):
    return bitface.open("golden", model=model, aligned=True)


def thresholds(board, *seeds):
    return [board.identify(noise_crop(seed)).threshold for seed in seeds]


def test_a_board_sketches_the_pictures_that_a_person_has_now(model):
    two = FaceProfile.of(model).sketches(np.array([noise_crop(0), noise_crop(1)]))
    unlike, halfway = (0.5 + 0.25 * overlap(two[0], other) for other in (two[1], unit(two.sum(0))))
    assert unlike < 0.6 < halfway < 0.7
    with opened(model) as board:
        board.enroll("ada", noise_crop(0))
        assert thresholds(board, 0, 1) == pytest.approx([0.75, unlike])
        board.enroll("ada", noise_crop(1), force=True)
        assert thresholds(board, 0, 1) == pytest.approx([halfway] * 2)
    with opened(model) as board:
        board.gallery.forget_picture("ada", board.gallery.pictures("ada")[0])
        assert thresholds(board, 0, 1) == pytest.approx([unlike, 0.75])
        assert board.verify("ada", noise_crop(1)).threshold == pytest.approx(0.75)


def test_a_visit_is_judged_with_its_frames_sketches(model):
    strict = FaceProfile(FACE, replace(FaceProfile.of(model).calibration, overlap_share=0.6))
    for each, name in (model, "ada"), (strict.attach(model), None):
        with opened(each) as board:
            board.enroll("ada", noise_crop(0))
            visits = board.watch([(frame / 8, noise_crop(0)) for frame in range(4)])
            assert [visit.name for visit in visits] == [name]


def test_a_damaged_picture_is_taken_to_overlap_wholly_and_the_user_is_told(model, capsys):
    with opened(model) as board:
        board.enroll("ada", noise_crop(0))
    file, pixels = Path("gallery.db"), noise_crop(0).tobytes()[-99:]
    file.write_bytes(file.read_bytes().replace(pixels, pixels[::-1]))
    with opened(model) as board:
        assert thresholds(board, 0, 1) == pytest.approx([0.75, 0.75])
    assert capsys.readouterr().err.count("until picture 1 is forgotten") == 1


def test_so_is_one_that_is_forgotten_during_a_search(model):
    with opened(model) as board:
        board.enroll("ada", noise_crop(0))
    with opened(model) as board:
        index, face = board.index(), board.impression(*next(board.main_faces([noise_crop(1)])))
        board.forget("ada")
        assert index.search(face[None]).threshold == pytest.approx([0.75])


@pytest.mark.parametrize("mean", [None, np.zeros(64), np.full(SIZE, np.nan)])
def test_a_model_with_a_damaged_sketcher_is_refused(model, mean):
    tensors = {**model.profile.tensors, "sketcher.mean": mean}
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    with pytest.raises(bitface.ModelError, match="profile is damaged"):
        FaceProfile.of(replace(model, profile=replace(model.profile, tensors=kept)))
