import numpy as np
import pytest
import torch

from bitface.training import damage
from bitface.training.augment import augment, unlucky_crowds
from bitface.vision.crops import FACE
from bitface.vision.faces import find_faces


@pytest.fixture(scope="module")
def crop(photos):
    return find_faces(photos["s5"][0])[0].crop


def copies(crop, side=48, damaged_share=0.0):
    torch.manual_seed(0)
    crowds = unlucky_crowds(400, damaged_share)
    return augment(torch.tensor(crop).expand(400, -1, -1), FACE, side, crowds)


def likeness(faces, crop):
    """Each face's correlation with what inference sees, and with its mirror image."""
    plain = torch.tensor(FACE.pixels(crop, faces.shape[-1]))
    return torch.stack([(faces * view).mean((1, 2, 3)) for view in (plain, plain.flip(1))])


@pytest.mark.parametrize("side", [24, 48])
def test_copies_are_standardised_and_near_what_inference_sees_but_all_differ(crop, side):
    faces = copies(crop, side)
    deviation, mean = torch.std_mean(faces, (1, 2, 3))
    assert mean.abs().max() < 1e-4 and (deviation - 1).abs().max() < 1e-4
    best = likeness(faces, crop).amax(0)
    assert 0.75 < best.median() < 0.97 and len(best.unique()) == len(faces)


def test_half_of_the_copies_are_mirrored():
    ramp = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (64, 1))
    assert 0.4 < likeness(copies(ramp), ramp).argmax(0).float().mean() < 0.6


def test_the_share_that_is_asked_for_is_damaged(crop):
    changed = (copies(crop) != copies(crop, damaged_share=0.25)).flatten(1).any(1)
    assert 0.15 < changed.float().mean() < 0.35


def test_each_crowd_is_either_distorted_or_damaged(crop, monkeypatch):
    def flat(crop):
        return copies(crop, damaged_share=1).std((1, 2, 3)).view(-1, 8) < 0.5

    monkeypatch.setattr("bitface.training.augment._NOISE", 0)
    with monkeypatch.context() as patch:
        patch.setattr("bitface.training.augment.distorted", torch.zeros_like)
        patch.setattr("bitface.training.augment.damage", torch.clone)
        distorted = flat(crop)
    monkeypatch.setattr("bitface.training.augment.distorted", torch.clone)
    monkeypatch.setattr("bitface.training.augment.damage", torch.zeros_like)
    assert flat(crop).equal(~distorted) and 0.25 < distorted.float().mean() < 0.55
    assert distorted.all(1).equal(distorted.any(1))


@pytest.mark.parametrize("count", [2, 8, 21])
def test_a_batch_of_any_size_has_crowds(count):
    places = unlucky_crowds(count, 1).flatten().tolist()
    assert count - 8 < len(set(places)) == len(places) > max(places) > 0


def test_a_crowd_is_damaged_alike_and_two_crowds_are_not(crop):
    torch.manual_seed(0)
    faces = damage.damage((torch.tensor(crop[14:62, 8:56]) / 255).expand(100, 2, -1, -1))
    within, between = (faces.diff(dim=dim).abs().mean((1, 2, 3)).median() for dim in (1, 0))
    assert within < 0.2 * between


def detail(faces):
    return faces.diff(dim=3).square().mean()


def coarse_detail(faces):
    return detail(torch.nn.functional.avg_pool2d(faces, 4))


def cheeks(faces):
    return (faces[..., :16].mean((1, 2, 3)) / faces[..., 32:].mean((1, 2, 3))).log().abs().mean()


EYES, MOUTH = slice(17, 23), slice(40, 48)


def only(rows, spared, clean, faces):
    change = (faces - clean).abs()
    return change[:, :, rows].mean() > 0.1 > 0.01 > change[:, :, spared].mean()


EFFECTS = {
    damage.soft: lambda clean, faces: coarse_detail(faces) < 0.7 * coarse_detail(clean),
    damage.oversharpened: lambda clean, faces: (
        detail(faces) > 3 * detail(clean) and abs(faces.mean() - clean.mean()) < 0.01
    ),
    damage.grainy: lambda clean, faces: detail(faces) > 3 * detail(clean),
    damage.dark: lambda clean, faces: faces.mean() < 0.3 * clean.mean(),
    damage.burnt_out: lambda clean, faces: (
        (faces >= 1).float().mean() > 0.3 + (clean >= 1).float().mean()
    ),
    damage.side_lit: lambda clean, faces: cheeks(faces) > cheeks(clean) + 0.5,
    damage.dappled: lambda clean, faces: (
        (faces <= clean).all() and (faces / clean).flatten(1).std(1).median() > 0.1
    ),
    damage.lined: lambda clean, faces: (
        detail(faces) > 2 * detail(clean) and ((faces - clean).abs() > 0.05).float().mean() < 0.25
    ),
    damage.under_a_brim: lambda clean, faces: (
        (faces - clean)[:, :, :6].abs().mean() > 5 * (faces - clean)[:, :, MOUTH].abs().mean() > 0
    ),
    damage.masked: lambda clean, faces: only(MOUTH, slice(0, 18), clean, faces),
    damage.in_dark_glasses: lambda clean, faces: only(EYES, MOUTH, clean, faces),
    damage.in_spectacles: lambda clean, faces: (
        (faces - clean)[:, :, 10:30].abs().mean()
        > 0.05
        > 0.01
        > (faces - clean)[:, :, MOUTH].abs().mean()
    ),
    damage.patched: lambda clean, faces: 0.1 < ((faces - clean).abs() > 0.02).float().mean() < 0.6,
    damage.turned: lambda clean, faces: all(
        face.equal(clean[0].flip(1, 2)) or face.equal(clean[0].mT.flip(1, 2)) for face in faces
    ),
}


@pytest.mark.parametrize("kind", dict.fromkeys(damage.KINDS), ids=lambda kind: kind.__name__)
def test_each_kind_of_damage_does_what_its_name_says(crop, kind):
    torch.manual_seed(0)
    clean = (torch.tensor(crop[14:62, 8:56]) / 255).expand(100, 1, -1, -1)
    assert EFFECTS[kind](clean, kind(clean))


def test_distortion_changes_a_crowds_proportions_alike_and_leaves_it_aligned():
    torch.manual_seed(0)
    rows = torch.arange(64.0)[:, None].expand(200, 2, 64, 64)
    shown = damage.distorted(rows)[..., 32]
    assert shown[:, 0].equal(shown[:, 1])
    assert (shown[:, 0, 38] - 38).abs().max() < 0.5
    heights = (shown[:, 0, 50] - shown[:, 0, 26]) / 24
    assert heights.min() < 0.85 and heights.max() > 1.2


def test_distortion_bulges_about_the_middle_and_leaves_the_eyes_in_place():
    torch.manual_seed(0)
    shown = damage.distorted(torch.arange(64.0).expand(200, 1, 64, 64))[:, 0, 35] - 31.5
    assert (shown + shown.flip(1)).abs().max() < 0.01
    assert (shown[:, 43] - 11.5).abs().max() < 2
    cheek_to_nose = (shown[:, 53] - shown[:, 48]) / (shown[:, 34] - shown[:, 29])
    assert cheek_to_nose.min() < 0.95 and cheek_to_nose.max() > 1.2


def test_damage_gives_what_an_8_bit_camera_could():
    levels = damage.damage(torch.rand(100, 1, 48, 48)) * 255
    assert levels.min() >= 0 and levels.max() <= 255 and levels.allclose(levels.round())
