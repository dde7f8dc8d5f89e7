"""From evidence to chances. The head starts from weights that need no labels, and stays near them.

Shapes: S texts of K clauses in all, C categories, L labels, D the vectors' width. For each
clause and category, a softmax chooses between the labels and no opinion. A text has an opinion if
any of its clauses has it, so whole reviews can be learnt from too.

Most mistakes are of the category. Evidence from neighbouring clauses or from the whole review adds
under 0.01 of F1. So does fine-tuning the embedder, which each held-out fold would have to repeat.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.analysis.evidence import Evidence
from absa.report.tally import COMPLAINTS, PRAISE

# A weight for each column of the evidence, by maximum likelihood on reviews of foods, courses and
# restaurants. Those have no stars and few written scores, so the weights of both are set by hand.
_EMBEDDER_TOPICS = 0.0, -0.25, 2.18, 0.16, 0.55, 1.71, 0.18, 2.68, -3.35, 0.36
_EMBEDDER_TONES = {
    COMPLAINTS: (-3.7, -1.14, -0.67, 0.15, 0.31, 0.47, 0.5, -0.14, -0.47, -0.7, -1.63),
    None: (-4.71, -0.08, -0.77, -0.06, 1.25, -0.01, -0.09, -0.15, -0.91, -0.4, -0.25),
    PRAISE: (-3.98, 0.7, 0.05, 0.26, -0.06, 0.43, -0.18, 0.35, -0.66, -0.36, 1.18),
}
# A classifier knows no topics, and is as sure of a plain statement as of an opinion.
_CLASSIFIER_TOPICS = 0.01, -0.36, 2.27, 0.19, 0.83, 1.74, 0.0, 2.88, -3.34, 0.0
_CLASSIFIER_TONES = {
    COMPLAINTS: (-4.28, -0.59, -0.07, -0.28, 0.83, 0.0, 0.0, 0.0, 0.0, 0.0, -1.31),
    None: (-5.15, -0.41, -0.43, 0.11, 0.88, 0.0, 0.0, 0.0, 0.0, 0.0, -0.11),
    PRAISE: (-3.36, 0.36, -0.09, 0.67, 0.49, 0.0, 0.0, 0.0, 0.0, 0.0, 0.28),
}
_STARS = {COMPLAINTS: (-0.7, -3.0, 0.4), None: (0.0, 0.0, 0.0), PRAISE: (0.3, 0.2, -3.0)}
_SCORES = {COMPLAINTS: (0.0, -6.0, -6.0), None: (-3.0, 2.5, -3.0), PRAISE: (-6.0, -6.0, 0.0)}
# The standard deviations of the prior, for each weight of `Head.changes`.
_SPREADS = {
    "topics": 0.25,
    "tone": 0.25,
    "category": 1.0,
    "pair": 0.35,
    "subject": 1.7,
    "feeling": 0.4,
}
_ON_TOPIC = 3.5  # with it for a topic's logit, the tones best tell whether a clause has any opinion
_STEPS = 40
_FOLDS = 10


class Prior(NamedTuple):
    topics: Tensor  # [10]
    tone: Tensor  # [17, L]


def prior_of(sides: Sequence[str | None], classifies: bool) -> Prior:
    """`sides` says which labels are praise or complaints."""
    tones = _CLASSIFIER_TONES if classifies else _EMBEDDER_TONES
    tone = torch.tensor([tones[side] + _STARS[side] + _SCORES[side] for side in sides]).T
    tone[0] -= torch.tensor([sides.count(side) for side in sides]).log()
    return Prior(torch.tensor(_CLASSIFIER_TOPICS if classifies else _EMBEDDER_TOPICS), tone)


class Head(nn.Module):
    """The category at `rest` also takes the opinions that the others leave."""

    def __init__(self, like: Evidence, prior: Prior, rest: int | None = None) -> None:
        super().__init__()
        self.topics, self.tone = prior
        self.rest = rest
        categories, labels, width = like.topics.shape[1], prior.tone.shape[1], like.vectors.shape[1]
        shapes = {"topics": self.topics.shape, "tone": self.tone.shape, "category": (categories, 1)}
        shapes |= {"pair": (categories, labels), "subject": (width, categories)}
        shapes["feeling"] = width, labels
        self.changes = nn.ParameterDict({name: torch.zeros(own) for name, own in shapes.items()})

    def forward(self, x: Evidence) -> Tensor:
        """`[S, C, L]` the chance that each text has each opinion."""
        change = {name: _SPREADS[name] * own for name, own in self.changes.items()}
        about = x.topics @ (self.topics + change["topics"]) + x.vectors @ change["subject"]
        feels = x.tone @ (self.tone + change["tone"]) + x.vectors @ change["feeling"]
        logits = about[:, :, None] + feels[:, None] + change["category"] + change["pair"]
        chances = _chances(logits)
        if self.rest is not None:
            chances = _with_rest(chances, _chances(feels + _ON_TOPIC), self.rest)
        absent = (-0.999 * chances).log1p()
        return -absent.new_zeros(x.texts, *absent.shape[1:]).index_add(0, x.owners, absent).expm1()

    @torch.enable_grad()
    def fit(self, x: Evidence, truth: Tensor) -> "Head":
        optimiser = torch.optim.LBFGS(
            self.parameters(), max_iter=_STEPS, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimiser.zero_grad()
            value = F.binary_cross_entropy(self(x).clamp(0, 1), truth.float(), reduction="sum")
            value = value + sum(weight.square().sum() for weight in self.parameters()) / 2
            value.backward()
            return value.detach()

        if x.texts:
            optimiser.step(loss)
        return self


@torch.no_grad()
def held_out(x: Evidence, truth: Tensor, prior: Prior, reviews: Sequence[Hashable]) -> Tensor:
    """Each text's chances from a head that has seen nothing of its review."""
    numbers = {review: number for number, review in enumerate(dict.fromkeys(reviews))}
    folds = torch.tensor([numbers[review] % _FOLDS for review in reviews])
    chances = torch.empty(truth.shape)
    for fold in folds.unique():
        held = folds == fold
        chances[held] = Head(x, prior).fit(_part(x, ~held), truth[~held])(_part(x, held))
    return chances


def _chances(logits: Tensor) -> Tensor:
    """Of each label, against no opinion."""
    return F.pad(logits, (0, 1)).softmax(-1)[..., :-1]


def _with_rest(chances: Tensor, anywhere: Tensor, rest: int) -> Tensor:
    """`[K, C, L]`, where `anywhere` is the `[K, L]` chance of an opinion on any subject.

    A complaint that is near no category gives each a faint chance, and so would count nowhere. The
    rest gets what the likeliest other category leaves, and less of it as the opinion is less plain.
    """
    is_rest = (torch.arange(chances.shape[1]) == rest)[:, None]
    left = anywhere - (chances * ~is_rest).amax(1)
    return chances.maximum(is_rest * (anywhere * left)[:, None])


def _part(x: Evidence, texts: Tensor) -> Evidence:
    kept = texts[x.owners]
    owners = (texts.cumsum(0) - 1)[x.owners[kept]]
    return Evidence(int(texts.sum()), owners, x.vectors[kept], x.topics[kept], x.tone[kept])
