import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from bitface import NoFaceError, PictureError
from bitface.vision import detector, quality
from bitface.vision.alignment import LANDMARKS, Placement
from bitface.vision.batch import find_in_all
from bitface.vision.crops import WHOLE
from bitface.vision.faces import ANY_TURN, OTHER_TURNS, Face, Photo, find_faces
from helpers import noise_crop, scene


def test_a_placement_is_recovered_from_its_landmarks():
    turn, shift = 2.5 * np.exp(0.3j), 40 + 17j
    found = Placement.fit(turn * LANDMARKS + shift)
    assert (found.turn, found.shift) == pytest.approx((turn, shift))


@pytest.mark.parametrize("zoom", [1, 3, 10])
def test_the_view_of_an_enlarged_crop_is_the_crop(zoom):
    crop = np.asarray(Image.fromarray(noise_crop(0)).filter(ImageFilter.GaussianBlur(1)))
    photo = Image.fromarray(crop).resize((64 * zoom,) * 2, Image.NEAREST)
    assert np.abs(Placement(1, 0).scaled(zoom).view(photo, WHOLE, 64) - crop.astype(int)).mean() < 1


def errors_under_a_shadow(photos):
    """How far each face's landmarks move, in pixels of the crop."""
    light = np.interp(np.arange(92), (40, 52), (0.12, 1))
    for photo in (photo for own in photos.values() for photo in own[:3]):
        shaded = (np.asarray(Image.open(photo)) * light).astype(np.uint8)
        with contextlib.suppress(NoFaceError):
            right, found = (find_faces(picture)[0].placement for picture in (photo, shaded))
            apart = (found.turn - right.turn) * LANDMARKS + found.shift - right.shift
            yield np.abs(apart / right.turn).mean()


def test_evening_the_light_keeps_a_hard_shadow_from_misleading_the_landmarks(photos, monkeypatch):
    misled = sum(error > 2.5 for error in errors_under_a_shadow(photos))
    monkeypatch.setattr(detector, "_evenly_lit", lambda pixels, _: pixels)
    without = sum(error > 2.5 for error in errors_under_a_shadow(photos))
    assert 2 * misled < without


def test_in_ordinary_light_the_landmarks_are_dlibs_own(photos, monkeypatch):
    """So a released model gives such a photo the template that it always did."""
    some = [photo for own in photos.values() for photo in own[:3]]
    crops = [find_faces(photo)[0].crop for photo in some]
    monkeypatch.setattr(detector, "_evenly_lit", lambda pixels, _: pixels)
    assert np.array_equal(crops, [find_faces(photo)[0].crop for photo in some])


def test_the_main_face_is_large_and_central(photos):
    wall = scene((900, 400), (photos["s5"][0], 1.2, 0, 0), (photos["s6"][0], 2.5, 330, 60))
    main, other = find_faces(wall, down_to=0)
    assert main.box.left > 300 > other.box.right
    assert quality.rivalry([main, other]) is None


@pytest.mark.parametrize(
    "picture",
    [np.zeros((300, 300), np.uint8), np.tile(noise_crop(0), (5, 5)), np.zeros((1, 5000), np.uint8)],
    ids=["black", "noise", "line"],
)
def test_no_face_is_found_where_there_is_none(picture):
    with pytest.raises(NoFaceError):
        find_faces(picture)


def test_an_aligned_crop_must_have_the_crops_size(photos):
    with pytest.raises(PictureError, match="64 x 64 pixels, not 92 x 112"):
        find_faces(photos["s5"][0], aligned=True)


def test_a_large_batch_keeps_its_order_and_its_errors(photos):
    files = [*photos["s5"], "missing.png", *photos["s6"]]
    found = list(find_in_all(files))
    assert isinstance(found.pop(10), PictureError)
    for file, own in zip(files[:10] + files[11:], found, strict=True):
        assert (own[0].crop == find_faces(file)[0].crop).all()


def test_every_sample_face_can_be_judged(photos):
    assert {quality.fault(find_faces(file)[0]) for own in photos.values() for file in own} == {None}


def test_poor_faces_are_refused_with_the_reason(photos):
    face = find_faces(photos["s5"][0])[0]
    blurred = np.asarray(Image.fromarray(face.crop).filter(ImageFilter.GaussianBlur(3)))
    poor = {
        "dark": Face(face.crop // 12, face.box),
        "contrast": Face(face.crop // 20 + 200, face.box),
        "blurred": Face(blurred, face.box),
        "small": Face(face.crop, face.box, placement=Placement(0.5, 0)),
        "turned": Face(face.crop, face.box, landmarks=LANDMARKS + np.array([0, 0, 0, 0, 15])),
    }
    for reason, bad in poor.items():
        assert reason in quality.fault(bad)


def test_workers_follow_a_change_of_folder(people_folder, monkeypatch):
    folder, names = people_folder(2), [f"{n}.pgm" for n in range(1, 11)] * 2
    for person in ("s5", "s6"):
        monkeypatch.chdir(folder / person)
        first, *_ = find_in_all(names)
        assert (first[0].crop == find_faces(names[0])[0].crop).all()


def test_a_large_face_does_not_hide_the_small_ones(photos):
    small = [(photos["s6"][n], 1.6, 300 + 900 * n, 200) for n in range(3)]
    wall = scene((4000, 1500), (photos["s5"][0], 5, 1700, 700), *small)
    assert len(find_faces(wall, down_to=0)) == 4


def test_a_bystander_does_not_replace_a_main_face_that_is_hard_to_detect(photos, monkeypatch):
    detect = Photo._detect

    def doubting(*arguments):
        return [replace(f, score=-0.1 if f.box.left > 150 else 1) for f in detect(*arguments)]

    monkeypatch.setattr(Photo, "_detect", doubting)
    wall = scene((480, 300), (photos["s5"][0], 2, 170, 30), (photos["s6"][0], 1, 0, 0))
    assert find_faces(wall)[0].box.left > 150


def test_the_saved_detector_finds_the_same_and_is_not_needed(photos, monkeypatch):
    def crop(cache):
        monkeypatch.setenv("BITFACE_CACHE", cache)
        detector._dlib.cache_clear()
        return find_faces(photos["s5"][0])[0].crop.tobytes()

    fresh = crop("cache")
    (saved,) = Path("cache").iterdir()
    whole, written = saved.read_bytes(), saved.stat().st_ino
    assert crop("cache") == fresh and saved.stat().st_ino == written
    saved.write_bytes(whole[:999])
    assert crop("cache") == fresh and saved.read_bytes() == whole
    assert crop(str(saved / "cannot be made")) == fresh


def test_threads_get_the_answers_that_one_would(photos):
    walls = [scene((150 + 9 * n, 200), (photos["s5"][n], 1.4, 5, 9)) for n in range(8)]

    def crop(wall):
        return find_faces(wall)[0].crop.tobytes()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(crop, walls * 4)) == list(map(crop, walls)) * 4


@pytest.mark.parametrize("turns", range(4))
def test_a_turned_photo_gives_the_same_crop_and_its_own_coordinates(photos, turns):
    upright = scene((400, 300), (photos["s5"][0], 2, 20, 10))
    (expected,) = find_faces(upright)
    outline = Image.new("L", upright.size)
    outline.paste(255, expected.box)

    given = upright.rotate(-90 * turns, expand=True)
    (face,) = find_faces(given, turns=ANY_TURN)
    assert (face.turns, face.crop.tobytes()) == (turns, expected.crop.tobytes())
    assert face.box == outline.rotate(-90 * turns, expand=True).getbbox()
    assert np.abs(face.placement.view(given, WHOLE, 64) - face.crop.astype(int)).max() <= 2


def test_the_other_turns_of_an_upright_photo_show_no_face(photos):
    with pytest.raises(NoFaceError):
        find_faces(photos["s5"][0], turns=OTHER_TURNS)


@pytest.mark.parametrize("count", [3, 14])
@pytest.mark.parametrize("kind", ["array", "image"])
def test_a_source_may_reuse_its_buffer(kind, count, photos):
    files = [*photos["s5"], *photos["s6"]][:count]

    def camera():
        array, image = np.empty((112, 92), np.uint8), Image.new("L", (92, 112))
        for file in files:
            image.paste(Image.open(file))
            array[:] = image
            yield array if kind == "array" else image

    assert len({found[0].crop.tobytes() for found in find_in_all(camera())}) == count
