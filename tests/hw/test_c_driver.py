"""The C driver against the Verilated design's SPI pins, and against Python."""

import ctypes
import itertools
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from amaranth.hdl import Fragment
from PIL import Image, ImageFilter

import bitface
import spi_board
from bitface.compiler.packing import Packed
from bitface.compiler.schedule import plan
from bitface.hw.flow import c_driver, verilog
from bitface.hw.flow.export import flash_area
from bitface.network.architecture import Architecture, InputSpec, LayerSpec, MapShape
from bitface.network.model import Inference, Model
from bitface.nn.golden import Golden
from bitface.recognition.metrics import unit
from bitface.recognition.profile import FaceProfile
from bitface.recognition.rule.calibration import Calibration
from bitface.recognition.rule.cohort import Cohort
from bitface.recognition.rule.confidence import Limits, confidence
from bitface.recognition.rule.impression import Impression
from bitface.recognition.rule.scoring import Index
from bitface.recognition.rule.sketch import UNKNOWN, Sketcher
from bitface.sim.benches.stimulus import awkward_pictures, random_model
from bitface.spec import flash
from bitface.spec.geometry import Feature, Geometry, Shape
from bitface.spec.protocol import Opcode
from bitface.spec.spi import with_boot_flash
from bitface.spec.targets import target
from bitface.vision import quality
from bitface.vision.crops import FACE, WHOLE, Window
from bitface.vision.faces import Box, Face
from c_host import Host
from helpers import noise_crop, tiny_face_model
from spi_board import GEOMETRY, SpiBoard


def network(picture, *layers, seed=0, passes=1):
    """The first random one from `seed` on that the core can run."""
    models = (random_model(Architecture(picture, layers), each) for each in range(seed, seed + 50))
    return replace(next(model for model in models if plan(model, GEOMETRY).fits), passes=passes)


def dense(outputs, **more):
    return LayerSpec("dense", outputs, **more)


BITS = InputSpec(MapShape(3, 5, 7), bits=3)
MODELS = {
    "mirrored bytes": network(
        InputSpec(MapShape(2, 7, 5), signed=False), LayerSpec.stem(16), dense(5), passes=2
    ),
    "flat bytes": network(InputSpec(MapShape(3, 3, 5)), LayerSpec("pixels", 3), dense(9)),
    "flat bits": network(BITS, dense(16), dense(10), passes=2),
    "two replies": network(InputSpec(MapShape(9, 1, 1), signed=False), dense(16), dense(133)),
    "streamed": network(
        InputSpec(MapShape(1024, 1, 1), bits=1), dense(160, planes=1), dense(10, planes=1)
    ),
}
SMALL = MODELS["flat bits"]
PICTURE = awkward_pictures(BITS, 0)[0]


@pytest.fixture(scope="module")
def library():
    return spi_board.library()


def template(model, pixels):
    (sums,) = Golden(model).run(pixels, Inference(model.passes))
    return model.template(sums, model.passes).tolist()


def wired(board):
    return lambda sent: board.exchange(sent) if board.ready() else None


def connected(library, model, more_files=None):
    packed = Packed(model, GEOMETRY)
    host = Host(c_driver.files(packed) | (more_files or {}))
    board = SpiBoard(library, flash_area(packed))
    assert host.open(wired(board)) == "OK"
    return host, board


@pytest.mark.parametrize("kind", MODELS)
def test_the_outputs_are_pythons(library, kind):
    model = MODELS[kind]
    assert bool(Packed(model, GEOMETRY).stream) == (kind == "streamed")
    host, _ = connected(library, model)
    for pixels in awkward_pictures(model.architecture.input, 0)[::3]:
        assert host.run(pixels) == ("OK", template(model, pixels))
    assert host.faults == 0


def test_a_picture_for_pixel_adders_is_packed_as_in_python():
    picture = InputSpec(MapShape(3, 5, 7), signed=False)
    model = network(picture, LayerSpec("conv", 16), dense(5))
    features = GEOMETRY.features & ~Feature.MULTIPLIERS | Feature.PIXEL_ADDERS
    packed = Packed(model, replace(GEOMETRY, shape=Shape(4, 16, 1, 4), features=features))
    files = c_driver.files(packed)
    files["bitface.c"] += "void just_pack(uint8_t *to, const int16_t *from) { pack(to, from); }\n"
    pixels = awkward_pictures(picture, 0)[0]
    body = ctypes.create_string_buffer(packed.schedule.picture_bytes)
    Host(files).c.just_pack(body, pixels.tobytes())
    assert len(body) == 4 * 6 * 9
    assert packed.run_request(0, pixels, Inference(1)).endswith(body.raw)


def test_inputs_are_quantised_as_in_python_and_a_pixel_out_of_range_is_refused():
    model = replace(SMALL, input_scale=0.25)
    host, inputs = Host(c_driver.files(Packed(model, GEOMETRY))), np.arange(-24, 24) / 16
    host.c.bitface_quantise.restype = ctypes.c_int16
    quantised = [host.c.bitface_quantise(ctypes.c_float(each)) for each in inputs]
    assert quantised == model.quantise(inputs).tolist()
    assert host.run(np.full(BITS.shape, BITS.range[1] + 1)) == ("BAD_PIXEL", [0] * 10)


def flipped(frame, rng):
    return (int.from_bytes(frame) ^ 1 << int(rng.integers(8 * len(frame)))).to_bytes(len(frame))


def slipped(frame, rng):
    """As if a clock had been missed."""
    bits = np.unpackbits(np.frombuffer(frame, np.uint8))
    return np.packbits(np.append(np.delete(bits, rng.integers(16)), 1)).tobytes()


DAMAGE = {
    "a bit sent": lambda board, sent, rng: board.exchange(flipped(sent, rng)),
    "a bit read": lambda board, sent, rng: flipped(board.exchange(sent), rng),
    "a clock sending": lambda board, sent, rng: board.exchange(slipped(sent, rng)),
    "a clock reading": lambda board, sent, rng: slipped(board.exchange(sent), rng),
    "cut short": lambda board, sent, rng: board.exchange(sent, int(rng.integers(40))),
    "lost": lambda board, sent, rng: bytes(len(sent)),
    "a restart": lambda board, sent, rng: board.rewrite(b"") or b"\xff" * len(sent),
}


def test_a_damaged_frame_is_never_taken_for_an_answer(library):
    host, board = connected(library, SMALL)
    rng, harms, met = np.random.default_rng(0), [], Counter()

    def transfer(sent):
        harm = harms.pop(0) if harms else None
        return board.ready() and (harm(board, sent, rng) if harm else board.exchange(sent))

    assert host.open(transfer) == "OK"
    # A run is three transfers: the request, and a reply for each pass.
    for seed, (kind, which) in enumerate(itertools.product(DAMAGE, range(3))):
        pixels, before = awkward_pictures(BITS, seed)[0], host.faults
        harms[:] = [None] * which + [DAMAGE[kind]]
        assert host.run(pixels) == ("OK", template(SMALL, pixels)), (kind, which)
        met[kind] += host.faults - before
    assert min(met.values()) >= 1, met


def test_a_line_that_stays_bad_gives_no_outputs_and_then_recovers(library):
    host, board = connected(library, SMALL)
    rng = np.random.default_rng(0)

    def second_pass_damaged(sent):
        received = wired(board)(sent)
        return flipped(received, rng) if received[0] == 2 and received[2] == 1 else received

    lines = [second_pass_damaged]
    assert host.open(lambda sent: lines[-1](sent)) == "OK"
    assert host.run(PICTURE) == ("GARBLED", [0] * 10)
    lines.append(lambda sent: None)
    assert host.run(PICTURE) == ("NO_ANSWER", [0] * 10)
    lines.append(wired(board))
    assert host.run(PICTURE) == ("OK", template(SMALL, PICTURE))
    assert host.open(lambda sent: bytes(len(sent))) == "GARBLED"


def test_a_host_that_restarts_drops_the_replies_of_its_last_life(library):
    host, board = connected(library, SMALL)
    old = Packed(SMALL, GEOMETRY).run_request(1, -1 - PICTURE, Inference(passes=20))
    board.transfer(flash.with_crc(old))
    assert (host.open(wired(board)), host.faults) == ("OK", 0)
    assert host.run(PICTURE) == ("OK", template(SMALL, PICTURE))


def test_another_model_no_model_and_another_core_are_told_apart(library):
    host, board = connected(library, SMALL)
    board.rewrite(flash_area(Packed(network(BITS, dense(16), dense(10), seed=1), GEOMETRY)))
    assert host.run(PICTURE) == ("WRONG_MODEL", [0] * 10)
    board.rewrite(flash_area(Packed(SMALL, GEOMETRY))[:-8] + bytes(8))
    assert host.open(wired(board)) == "NO_MODEL"
    elsewhere = Host(c_driver.files(Packed(SMALL, Geometry.of())))
    assert elsewhere.open(wired(board)) == "WRONG_CORE"


def test_a_damaged_stream_gives_no_outputs(library):
    host, board = connected(library, model := MODELS["streamed"])
    area = bytearray(flash_area(Packed(model, GEOMETRY)))
    area[-100] ^= 1
    board.rewrite(area)
    assert host.run(np.zeros(1024)) == ("BAD_FLASH", [0] * 10)


def test_a_picture_is_packed_as_python_packs_it_for_the_wide_shape():
    """No core is simulated, so the greeting is cut out of the driver."""
    for model in MODELS["mirrored bytes"], SMALL:
        packed, sent = Packed(model, Geometry.of("wide")), []
        files = c_driver.files(packed)
        files["bitface.c"] = files["bitface.c"].replace("board->in_step ?", "true ?")
        host, pixels = Host(files), awkward_pictures(model.architecture.input, 0)[0]
        assert host.open(sent.append) == host.run(pixels)[0] == "NO_ANSWER"
        assert sent[-1][0] == Opcode.RUN.value
        request = packed.run_request(sent[-1][1], pixels, Inference(model.passes))
        assert sent[-1] == flash.with_crc(request)


# Faces

NAMES = ['"};\n#error */', "??/\\", "Zoë 李 7", "a\0b", "x" * 5000]


def in_c(name):
    return name and name.encode().replace(b"\0", b"\xc0\x80")


def exported(cli, *options):
    """The C files of `bitface verilog`. Converting the core is slow, and others test it."""

    def name_of(top, _):
        Fragment.get(top, None)
        return type(top).__name__

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verilog, "convert", name_of)
        ran = cli("verilog", "-o", "ip", *options)
    assert ran.status == 0, ran.err
    return {path.name: path.read_text() for path in Path("ip").glob("*.[ch]")}


def test_an_exported_gallery_gives_pythons_names_through_the_pins(library, cli):
    tiny_face_model().save("tiny.safetensors")
    with bitface.open("golden", model="tiny.safetensors", aligned=True) as python:
        for seed, name in enumerate(NAMES):
            python.enroll(name, noise_crop(seed))
        options = "--model", "tiny.safetensors", "--device", "golden"
        assert c_driver.GALLERY_FILE not in exported(cli, *options)
        gallery = exported(cli, *options, "--gallery", "gallery.db")[c_driver.GALLERY_FILE]
        assert Path("ip", c_driver.GALLERY_FILE).stat().st_mode & 0o077 == 0

        host, _ = connected(library, python.model, {c_driver.GALLERY_FILE: gallery})
        for seed, name in enumerate([*NAMES, None]):
            status, match, face = host.identify(crop := noise_crop(seed))
            expected = python.identify(crop)
            assert (status, face["outputs"].tolist()) == ("OK", python.embed(crop).tolist())
            assert (match.name, match.nearest) == (in_c(name), in_c(expected.nearest))
            assert expected.name == name

    status, match, *_ = host.identify(noise_crop(0) // 16)
    assert (status, match.name) == ("TOO_DARK", None)
    other = c_driver.files(Packed(replace(python.model, passes=3), GEOMETRY))
    with pytest.raises(AssertionError, match="exported for another model"):
        Host(other | {c_driver.GALLERY_FILE: gallery})


def test_the_default_models_driver_compiles_and_suits_the_boards_bitstream(cli):
    Host(files := exported(cli, "--board", "upduino", "--link", "spi"))
    geometry = target("upduino").geometry()
    packed = Packed(Model.load(), with_boot_flash(geometry, geometry.flash))
    assert files == c_driver.files(packed)
    assert Path("ip/flash.bin").read_bytes() == flash_area(packed)
    assert Path("ip/bitface_core.v").read_text() == "SpiCore"


def face_host(profile, index=None, side=12):
    """The driver of a face model, with no board."""
    model = network(InputSpec.grey(side), dense(16), dense(32))
    packed = Packed(profile.attach(replace(model, input_scale=1 / 32)), Geometry.of())
    index = index or Index(["ada"], np.ones((1, 32)), Calibration(0))
    gallery = c_driver.gallery(packed, index, 0.01)
    host = Host(c_driver.files(packed) | {c_driver.GALLERY_FILE: gallery})
    host.open(lambda sent: None)
    return host, packed.model


@pytest.mark.parametrize(
    ("window", "side"), [(FACE, 48), (WHOLE, 20), (Window(0.3, 20.6, 41.2), 50)]
)
def test_the_window_is_cut_and_standardised_as_in_python(window, side):
    host, model = face_host(profile := FaceProfile(window), side=side)
    for crop in map(noise_crop, range(10)):
        assert (host.identify(crop)[-1]["pixels"] == profile.pixels(model, crop).ravel()).all()


SKETCHER = Sketcher.fit(np.array([*map(noise_crop, range(100, 300))]))


def test_a_crop_is_sketched_as_in_python():
    host, _ = face_host(FaceProfile(FACE, Calibration(0, overlap_share=0.2, sketcher=SKETCHER)))
    for crop in map(noise_crop, range(10)):
        assert host.identify(crop)[-1]["sketch"] == pytest.approx(SKETCHER.sketches(crop), abs=1e-5)


def test_crops_are_refused_as_in_python():
    host, _ = face_host(FaceProfile(FACE))
    words, seen = {"dark": "TOO_DARK", "contrast": "TOO_FLAT", "blurred": "TOO_BLURRED"}, set()
    for seed, (blur, gain, black) in enumerate(
        itertools.product(np.arange(0, 4, 0.25), (0.15, 1), (0, 60))
    ):
        blurred = Image.fromarray(noise_crop(seed)).filter(ImageFilter.GaussianBlur(float(blur)))
        stretched = (np.asarray(blurred) - 128.0) * (1 + blur) + 128
        crop = (stretched * gain + black).clip(0, 255).astype(np.uint8)
        fault = quality.fault(Face(crop, Box(0, 0, 64, 64))) or ""
        seen.add(expected := next((words[word] for word in words if word in fault), "OK"))
        assert host.call("check", crop) == expected
    assert seen == {"OK", *words.values()}


def test_a_person_whose_sketch_is_unknown_is_not_exported():
    calibration = Calibration(0, overlap_share=0.2, sketcher=SKETCHER)
    index = Index.of(["ada"], Impression(np.ones((1, 32)), np.full((1, 128), UNKNOWN)), calibration)
    with pytest.raises(bitface.GalleryError, match="'ada' is damaged"):
        face_host(FaceProfile(FACE, calibration), index)


@pytest.mark.parametrize("enrolled", [1, 4, 30])
def test_the_rule_is_pythons_with_its_cohort_doubt_overlap_rivals_and_ties(enrolled):
    rng = np.random.default_rng(enrolled)
    bars = np.array([[0.1, 0.2, 0.3], [0.15, 0.25, 0.35]])
    calibration = Calibration(
        people=100,
        sizes=[1, 100],
        bars=bars.tolist(),
        bars_of_several=(bars + np.array([[0.3], [0.04]])).tolist(),
        usual_spread=0.07,
        pooling_gain=0.05,
        rivals_share=0.125,
        overlap_share=0.2,
        sketcher=SKETCHER,
        cohort=Cohort(rng.integers(-100, 100, (64, 32)).astype(np.int8)),
        limits=Limits(to_name=400.0, to_enrol=450.0, ordinary=1000.0),
    )
    people = rng.normal(size=(enrolled, 32))
    people[-1] = people[0] + 0.1 * people[-1]  # One face under two names.
    owners = [*range(enrolled), *range(1, enrolled, 2)]
    pictures = (people[owners] + rng.normal(size=(len(owners), 32)) / 4) * 900

    def sketches(count):
        """In a plane, so that they overlap by anything from -1 to 1."""
        return unit(rng.normal(size=(count, 2)) @ SKETCHER.axes[:2])

    enrolments = Impression(pictures, sketches(len(owners)))
    index = Index.of([f"p{owner}" for owner in owners], enrolments, calibration)
    host, _ = face_host(FaceProfile(FACE, calibration), index)

    noise = rng.normal(size=(300, 32)) * rng.uniform(0, 2.5, (300, 1))
    faces = (rng.choice(people, 300) + noise) * rng.uniform(200, 1200, (300, 1))
    outcomes = Counter()
    for face in Impression(faces.astype(np.int64), sketches(300)):
        status, match = host.name(face.embedding, face.sketch)
        (person,), (similarity,), (threshold,) = index.search(face[None], 0.01)
        nearest = in_c(index.names[person])
        if confidence(face.embedding) < calibration.limits.to_name:
            assert (status, match.name, match.nearest) == ("TOO_UNCLEAR", None, None)
        else:
            assert (status, match.nearest) == ("OK", nearest)
            assert match.name == (nearest if similarity >= threshold else None)
            found = match.similarity, match.threshold
            assert found == pytest.approx((similarity, threshold), abs=1e-5)
        outcomes[status, bool(match.name)] += 1
    assert len(outcomes) == 3 and min(outcomes.values()) >= 10
