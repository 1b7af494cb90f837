"""What training minimises: the distance to a teacher, or without one, CosFace over the people."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .corpus import Corpus

_COSFACE_SCALE, _COSFACE_MARGIN = 32.0, 0.2


class Distillation(nn.Module):
    """1 - cosine to the teacher; through a linear head, later dropped, if their widths differ.

    A face's target is half its own embedding and half its person's mean, less the mean of all
    targets: what every face shares says nothing of who it is.
    """

    def __init__(self, corpus: Corpus, width: int) -> None:
        super().__init__()
        assert corpus.embeddings is not None
        embeddings, people = torch.tensor(corpus.embeddings), torch.tensor(corpus.people)
        sums = torch.zeros(int(people.max()) + 1, embeddings.shape[1])
        targets = F.normalize(
            embeddings + F.normalize(sums.index_add_(0, people, embeddings))[people]
        )
        self.targets = targets - targets[~torch.tensor(corpus.held_out)].mean(0)
        same = embeddings.shape[1] == width
        self.head = nn.Identity() if same else nn.Linear(width, embeddings.shape[1], bias=False)

    def forward(self, templates: Tensor, faces: Tensor) -> Tensor:
        targets = self.targets[faces].to(templates.device)
        return 1 - F.cosine_similarity(self.head(templates), targets).mean()


class CosFace(nn.Module):
    """Wang and others, "CosFace: Large Margin Cosine Loss for Deep Face Recognition", CVPR 2018."""

    def __init__(self, corpus: Corpus, width: int) -> None:
        super().__init__()
        self.people = torch.tensor(corpus.people)
        self.centres = nn.Parameter(F.normalize(torch.randn(int(self.people.max()) + 1, width)))

    def cosines(self, templates: Tensor) -> Tensor:
        return F.linear(F.normalize(templates), F.normalize(self.centres))

    def forward(self, templates: Tensor, faces: Tensor) -> Tensor:
        people = self.people[faces].to(templates.device)
        margins = _COSFACE_MARGIN * F.one_hot(people, len(self.centres))
        return F.cross_entropy(_COSFACE_SCALE * (self.cosines(templates) - margins), people)
