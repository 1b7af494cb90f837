import threading

import numpy as np
import pytest
from PIL import Image, ImageFilter

import bitface
from bitface.recognition.door.doorway import CHANCES
from bitface.vision.camera import video
from films import film
from helpers import scene


def at_the_door(photo, zoom=1.8):
    return scene((320, 240), (photo, zoom, int(160 - 46 * zoom), int(120 - 56 * zoom)))


def timed(pictures):
    return [(n / 8, picture) for n, picture in enumerate(pictures)]


def test_a_slow_reader_gets_the_newest_frame():
    taken, finished = threading.Event(), threading.Event()

    def camera():
        yield 0, "first"
        taken.wait()
        yield from ((n, "later") for n in range(1, 100))
        finished.set()
        raise OSError("unplugged")

    frames = video.newest(camera())
    assert next(frames)[0] == 0
    taken.set()
    finished.wait()
    assert next(frames)[0] == 99
    with pytest.raises(OSError, match="unplugged"):
        next(frames)


def test_watch_reports_each_visit_in_a_video(board, photos, cli):
    walls = [
        scene((320, 240), *[(photos[who][1], 1.8, 40 + 2 * step, 20)] if who else [])
        for who, count in (("s5", 30), ("s22", 30), (None, 6), ("s6", 30))
        for step in range(count)
    ]
    ran = cli("watch", film("door.mp4", walls, 24), "--device", "golden", "--json")
    assert [(r["visit"], r["name"], round(r["seconds"])) for r in ran.records] == [
        (1, "s5", 0),
        (2, None, 1),
        (3, "s6", 3),
    ]
    assert list(ran.records[0]) == ["seconds", "name", "similarity", "frames", "visit"]
    assert "cannot read video from none.mp4" in cli("watch", "none.mp4", "--device", "golden").err


def test_people_who_walk_up_out_of_focus_are_named_once(board, photos):
    rng, frames = np.random.default_rng(0), []
    for name in board.people():
        for step in range(12):
            soft = at_the_door(photos[name][1], 0.45 + 0.05 * step)
            soft = soft.filter(ImageFilter.GaussianBlur(1.2))
            frames.append(rng.normal(soft, 4).clip(0, 255).astype(np.uint8))
        frames += [at_the_door(photos[name][1], 2)] * 10 + [scene((320, 240))] * 20
    assert [visit.name for visit in board.watch(timed(frames)) if visit.name] == [*board.people()]


def test_a_visit_needs_more_than_a_photo_does(board, photos):
    picture = at_the_door(photos["s5"][4])
    index, face = board.index(), board.impression(*next(board.main_faces([picture])))
    rates = np.geomspace(1e-30, 1, 300)
    just_enough = next(rate for rate in rates if index.search(face[None], rate).named[0])
    names = []
    for board.stranger_rate in (just_enough, 10 * CHANCES * just_enough):
        names += [visit.name for visit in board.watch(timed([picture] * 4))]
    assert names == [None, "s5"]


def test_a_still_scene_is_not_sent_to_the_device(board, photos, monkeypatch):
    submitted, submit = [], board.device.submit
    monkeypatch.setattr(board.device, "submit", lambda p: submitted.append(p) or submit(p))
    still = [at_the_door(photos["s5"][1])] * 100 + [at_the_door(photos["s6"][1])] * 4
    assert [visit.name for visit in board.watch(timed(still))] == ["s5", "s6"]
    assert len(submitted) < 20


def test_the_lit_frames_of_a_live_strobe_make_one_visit(board, photos):
    frames = [Image.new("L", (320, 240), 2), at_the_door(photos["s5"][1])] * 24
    assert [visit.name for visit in board.watch(timed(frames))] == ["s5"]


def test_a_failing_source_or_frame_loses_no_visit(board, photos, capsys):
    def camera():
        yield from timed([b"", *[at_the_door(photos["s22"][0])] * 3])
        raise OSError("unplugged")

    visits = board.watch(camera())
    assert next(visits).name is None
    with pytest.raises(OSError, match="unplugged"):
        next(visits)
    assert "the file is empty" in capsys.readouterr().err


def test_watching_goes_on_when_everybody_is_forgotten(board, photos):
    visits = board.watch(timed([at_the_door(photos["s5"][1])] * 3))
    with bitface.Gallery() as gallery:
        for name in gallery.people():
            gallery.forget(name)
    assert [visit.name for visit in visits] == [None]
