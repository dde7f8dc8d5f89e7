"""From evidence to chances. The head starts from weights that need no labels, and stays near them.

Shapes: S texts of K clauses in all, C categories, L labels, D the vectors' width. For each
clause and category, a softmax chooses between the labels and no opinion. A text has an opinion if
any of its clauses has it, so whole reviews can be learnt from too.

Most mistakes are of the category. Evidence from neighbouring clauses or from the whole review adds
under 0.01 of F1. So does fine-tuning the embedder, which each held-out fold would have to repeat.
"""

from collections.abc import Hashable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.analysis.evidence import Evidence
from absa.report.tally import COMPLAINTS, PRAISE

# A weight for each column of the evidence, by maximum likelihood on reviews of foods, courses and
# restaurants. Those have no stars, so the last three weights of each tone are set by hand.
TOPICS = (0.0, -0.28, 2.45, 0.17, -0.11, 1.74, 2.48)
EMBEDDER_TONES = {
    COMPLAINTS: (-3.64, -1.15, -0.75, 0.22, 0.67, 0.21, -1.29, -0.7, -3.0, 0.4),
    None: (-4.72, 0.05, -0.84, -0.16, 1.15, -0.06, -0.37, 0.0, 0.0, 0.0),
    PRAISE: (-3.62, 0.83, -0.18, 0.39, 0.16, 0.58, 0.45, 0.3, 0.2, -3.0),
}
CLASSIFIER_TONES = {  # a classifier is as sure of a plain statement as of an opinion
    COMPLAINTS: (-4.28, -0.59, -0.07, -0.28, 0.83, 0.0, -1.31, -0.7, -3.0, 0.4),
    None: (-5.15, -0.41, -0.43, 0.11, 0.88, 0.0, -0.11, 0.0, 0.0, 0.0),
    PRAISE: (-3.36, 0.36, -0.09, 0.67, 0.49, 0.0, 0.28, 0.3, 0.2, -3.0),
}
# The standard deviations of the prior, for each weight of `Head.changes`.
_SPREADS = {
    "topics": 0.4,
    "tone": 0.4,
    "category": 1.0,
    "pair": 0.5,
    "subject": 2.0,
    "feeling": 0.55,
}
_STEPS = 40
_FOLDS = 10


def prior_of(sides: Sequence[str | None], classifies: bool) -> Tensor:
    """`[10, L]` the weights of the tone. `sides` says which labels are praise or complaints."""
    tones = CLASSIFIER_TONES if classifies else EMBEDDER_TONES
    prior = torch.tensor([tones[side] for side in sides]).T
    prior[0] -= torch.tensor([sides.count(side) for side in sides]).log()
    return prior


class Head(nn.Module):
    def __init__(self, like: Evidence, prior: Tensor) -> None:
        super().__init__()
        self.topics, self.tone = torch.tensor(TOPICS), prior
        categories, labels, width = like.topics.shape[1], prior.shape[1], like.vectors.shape[1]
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
        absent = (-0.999 * F.pad(logits, (0, 1)).softmax(2)[..., :-1]).log1p()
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
def held_out(x: Evidence, truth: Tensor, prior: Tensor, reviews: Sequence[Hashable]) -> Tensor:
    """Each text's chances from a head that has seen nothing of its review."""
    numbers = {review: number for number, review in enumerate(dict.fromkeys(reviews))}
    folds = torch.tensor([numbers[review] % _FOLDS for review in reviews])
    chances = torch.empty(truth.shape)
    for fold in folds.unique():
        held = folds == fold
        chances[held] = Head(x, prior).fit(_part(x, ~held), truth[~held])(_part(x, held))
    return chances


def _part(x: Evidence, texts: Tensor) -> Evidence:
    kept = texts[x.owners]
    owners = (texts.cumsum(0) - 1)[x.owners[kept]]
    return Evidence(int(texts.sum()), owners, x.vectors[kept], x.topics[kept], x.tone[kept])
