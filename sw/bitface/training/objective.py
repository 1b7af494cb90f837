"""What training minimises: the squared error to a target, and a term that tells people apart.

A target has a root mean square of 1. The template with the least squared error is the mean of
the targets that the picture might have, so it is shorter the less the picture shows. Its root mean
square is therefore the network's confidence. Under a cosine loss, length would say nothing.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .corpus import Corpus

_COSFACE_SCALE, _COSFACE_MARGIN = 32.0, 0.2
_CONTRAST_WEIGHT, _CONTRAST_SCALE, _CONTRAST_MARGIN = 0.05, 16.0, 0.1
_RIVALS = 4096
_KINSHIP_WEIGHT = 0.6


def _squared_error(templates: Tensor, directions: Tensor) -> Tensor:
    return F.mse_loss(templates, directions * math.sqrt(directions.shape[1]))


def kinship(templates: Tensor, crowds: Tensor) -> Tensor:
    """How alike the faces in each of `crowds` come out, which share nothing but their damage.

    The squared error weighs a shift that the damage gives every face no more than noise. But noise
    only loses a name, and a shared shift gives it to a stranger.
    """
    alike = templates[crowds]
    products_of_pairs = alike.sum(1).square().sum() - alike.square().sum()
    return _KINSHIP_WEIGHT * products_of_pairs / templates.numel()


class Distillation(nn.Module):
    """The teacher's embedding is the target, which must also be nearer than other people's.

    A face's target is half its own embedding and half its person's mean, less the mean of all
    targets: what every face shares says nothing of who it is. Embeddings of another width than the
    templates are projected onto their principal axes, or padded with zeros.
    """

    targets: Tensor
    people: Tensor
    trained_on: Tensor

    def __init__(self, corpus: Corpus, width: int) -> None:
        super().__init__()
        assert corpus.embeddings is not None
        embeddings, people = torch.tensor(corpus.embeddings), torch.tensor(corpus.people)
        trained_on = torch.tensor(~corpus.held_out).nonzero()[:, 0]
        sums = torch.zeros(int(people.max()) + 1, embeddings.shape[1])
        means = F.normalize(sums.index_add_(0, people, embeddings))
        targets = F.normalize(embeddings + means[people])
        targets -= targets[trained_on].mean(0)
        if targets.shape[1] > width:
            targets = targets @ torch.linalg.eigh(targets[trained_on].T.cov())[1][:, -width:]
        targets = F.normalize(F.pad(targets, (0, width - targets.shape[1])))
        for name, tensor in (("targets", targets), ("people", people), ("trained_on", trained_on)):
            self.register_buffer(name, tensor, persistent=False)

    def forward(self, templates: Tensor, faces: Tensor) -> Tensor:
        rivals = self.trained_on[torch.randint(len(self.trained_on), (_RIVALS,))]
        directions, targets = F.normalize(templates), self.targets[faces]
        own = (directions * targets).sum(1, keepdim=True) - _CONTRAST_MARGIN
        others = (directions @ self.targets[rivals].T).masked_fill(
            self.people[faces, None] == self.people[rivals], -1
        )
        contrast = -(_CONTRAST_SCALE * torch.cat([own, others], 1)).log_softmax(1)[:, 0].mean()
        return _squared_error(templates, targets) + _CONTRAST_WEIGHT * contrast


class CosFace(nn.Module):
    """Without a teacher, each person has a learnt centre, which is also their faces' target.

    Wang and others, "CosFace: Large Margin Cosine Loss for Deep Face Recognition", CVPR 2018.
    """

    people: Tensor

    def __init__(self, corpus: Corpus, width: int) -> None:
        super().__init__()
        self.register_buffer("people", torch.tensor(corpus.people), persistent=False)
        self.centres = nn.Parameter(F.normalize(torch.randn(int(self.people.max()) + 1, width)))

    def cosines(self, templates: Tensor) -> Tensor:
        return F.linear(F.normalize(templates), F.normalize(self.centres))

    def forward(self, templates: Tensor, faces: Tensor) -> Tensor:
        people = self.people[faces]
        margins = _COSFACE_MARGIN * F.one_hot(people, len(self.centres))
        contrast = F.cross_entropy(_COSFACE_SCALE * (self.cosines(templates) - margins), people)
        return _squared_error(templates, F.normalize(self.centres.detach()[people])) + contrast
