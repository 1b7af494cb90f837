"""Do these photos show the person whose name they are about to get?

Two mistakes are looked for: a photo of somebody else among a person's photos, and a person who is
enrolled already under another name.
"""

from collections.abc import Sequence

import numpy as np

from .metrics import Floats, unit
from .rule.confidence import Limits, confidence, pool
from .rule.impression import Impression
from .rule.scoring import Index

_UNLIKE = (0.3, 0.45, 0.58)
"""Two faces are two people's if their cosine is below this share of their confidence: for two
photos, for a photo and a pool, and for two pools. They are set on ORL, so that about three fifths,
three quarters and nine tenths of its pairs of two people are below them."""
_USUAL_CONFIDENCE, _MOST_CONFIDENCE = 0.55, 0.7
"""What is taken for a model that has no confidence, and at most for any."""
_MISTAKEN, _SUSPECTED = 0.0005, 0.03
"""The stranger rates at which a newcomer is taken for somebody who is enrolled: at first, and once
one of their photos has been."""


def objections(
    index: Index, name: str, photos: Impression, labels: Sequence[str]
) -> dict[int, str]:
    """Why some of the `photos` should not be enrolled as `name`, by their places.

    `name` is spelt as in the index, if it is there. `labels` are what to call the photos.
    """
    resembled = _others_resembled(index, name, photos, _MISTAKEN / len(photos))
    reasons = {place: _looks_like(other) for place, other in resembled.items()}
    if rest := [place for place in range(len(photos)) if place not in reasons]:
        if name in index.names:
            more = _for_the_enrolled(index, name, photos.embedding[rest])
        else:
            rate = _SUSPECTED if resembled else _MISTAKEN
            more = _for_a_newcomer(index, name, photos[rest], [labels[p] for p in rest], rate)
        reasons |= {rest[place]: reason for place, reason in more.items()}
    return reasons


def _looks_like(other: str) -> str:
    return f"it looks like {other!r}, who is enrolled"


def _for_a_newcomer(
    index: Index, name: str, photos: Impression, labels: Sequence[str], rate: float
) -> dict[int, str]:
    alike = _like_each_other(index, photos.embedding)
    strays = [place for place in range(len(photos)) if place not in alike]
    if len(alike) <= len(strays):  # There is no telling which of them is meant.
        opposite = dict.fromkeys(alike, strays[0]) | dict.fromkeys(strays, alike[0])
        return {
            p: f"it and {labels[other]} seem to show two people" for p, other in opposite.items()
        }
    reasons = dict.fromkeys(strays, f"it does not look like the other photos of {name!r}")
    # Together, photos may show a likeness that each is too poor to show.
    for other in _others_resembled(index, name, photos[alike].pooled()[None], rate).values():
        reasons |= dict.fromkeys(alike, _looks_like(other))
    return reasons


def _for_the_enrolled(index: Index, name: str, photos: Floats) -> dict[int, str]:
    person, several = index.embedding(name), index.has_several(name)
    alike = _gather(index, person, photos, several)
    # One photo of a stranger may pass by chance, and then vouch for their others.
    if len(alike) > 1 and _margins(index, person, pool(photos[alike]), several + 1) < 0:
        alike = []
    reason = f"it does not look like the pictures that {name!r} has"
    return {place: reason for place in range(len(photos)) if place not in alike}


def _like_each_other(index: Index, photos: Floats) -> list[int]:
    """The most typical photo, and those that go with it."""
    first = int(np.argmax(unit(photos) @ unit(photos).sum(0)))
    others = np.delete(np.arange(len(photos)), first)
    return [first, *others[_gather(index, photos[first], photos[others], several=False)].tolist()]


def _gather(index: Index, face: Floats, photos: Floats, several: bool) -> list[int]:
    """Keep adding to `face` the photo that is most like it, while one is like it at all."""
    alike: list[int] = []
    while len(alike) < len(photos):
        margins = _margins(index, pool([face, *photos[alike]]), photos, int(several or bool(alike)))
        margins[alike] = -np.inf
        if margins.max() < 0:
            break
        alike.append(int(margins.argmax()))
    return alike


def _margins(index: Index, face: Floats, others: Floats, pools: int) -> Floats:
    """Below 0 for each of `others` that is not the same person as `face`."""
    calibration = index.calibration
    if not calibration.bars:  # Nothing says that this model's cosines are like others'.
        return np.zeros(others.shape[:-1])
    sureness = np.minimum(np.sqrt(confidence(face) * confidence(others)), _MOST_CONFIDENCE)
    if calibration.limits == Limits():
        sureness = np.full_like(sureness, _USUAL_CONFIDENCE)
    margins: Floats = unit(others) @ unit(face) - _UNLIKE[pools] * sureness
    return margins


def _others_resembled(index: Index, name: str, photos: Impression, rate: float) -> dict[int, str]:
    """Whom each photo would be named as, if that is anybody but `name`."""
    if not index.names:
        return {}
    verdicts, resembled = index.search(photos, rate), {}
    for place, photo in enumerate(photos.embedding):
        nearest = index.names[verdicts.person[place]]
        # A face that has two names already gets neither, but must not have a third.
        names = [nearest] if verdicts.named[place] else index.tied(photo)
        if names and name not in names:
            resembled[place] = names[0]
    return resembled
