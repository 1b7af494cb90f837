"""Finding the faces of many pictures: in order, on all cores, and in little memory."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial

from .errors import PictureError
from .faces import Face, find_faces
from .pictures import Picture

_ALONE = 12
"""So many pictures are done sooner than worker processes start."""
_ROUND = 256


def find_or_fail(picture: Picture, *, aligned: bool, every: bool) -> list[Face] | PictureError:
    try:
        return find_faces(picture, aligned=aligned, every=every)
    except PictureError as error:
        return error


def find_in_all(
    pictures: Iterable[Picture], *, aligned: bool = False, every: bool = False
) -> Iterator[list[Face] | PictureError]:
    """For each picture, its faces or what is wrong with it."""
    find = partial(find_or_fail, aligned=aligned, every=every)
    pictures = iter(pictures)
    batch = list(itertools.islice(pictures, _ROUND))
    if aligned or len(batch) <= _ALONE:
        yield from map(find, itertools.chain(batch, pictures))
        return

    import joblib  # Unlike multiprocessing, it does not run the caller's script again.

    # A round at a time, or the workers would run ahead of a slow device without bound.
    with joblib.Parallel(n_jobs=-1, return_as="generator") as parallel:
        while batch:
            yield from parallel(map(joblib.delayed(find), batch))
            batch = list(itertools.islice(pictures, _ROUND))
