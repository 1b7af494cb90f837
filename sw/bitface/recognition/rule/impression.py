"""All that the rule takes from a picture of a face."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bitface.recognition.metrics import Floats, unit

from .confidence import pool


@dataclass(frozen=True, eq=False)
class Impression:
    """Of one face, or with a row for each of several. It is indexed as an array is."""

    embedding: Floats
    sketch: Floats
    """Empty, for a model that makes no sketches."""

    @classmethod
    def unsketched(cls, embedding: ArrayLike) -> Self:
        floats = np.asarray(embedding, np.float32)
        return cls(floats, floats[..., :0])

    @classmethod
    def stack(cls, faces: Iterable[Self]) -> Self:
        embeddings, sketches = zip(*((face.embedding, face.sketch) for face in faces), strict=True)
        return cls(np.array(embeddings), np.array(sketches))

    def __len__(self) -> int:
        return len(self.embedding)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(self.embedding[chosen], self.sketch[chosen])

    def __iter__(self) -> Iterator[Self]:
        return map(type(self), self.embedding, self.sketch)

    def pooled(self) -> Self:
        """One for these several pictures of a face."""
        return type(self)(pool(self.embedding), unit(self.sketch.sum(0)))
