"""From evidence to chances. The head starts from weights that need no labels, and stays near them.

Shapes: S texts of K clauses in all, C categories, L labels, D the width of an embedding. For each
clause and category, a softmax chooses between the labels and no opinion. A text has an opinion if
any of its clauses has it, so whole reviews can be learnt from too.
"""

from collections.abc import Hashable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.analysis.evidence import Evidence
from absa.report.tally import COMPLAINTS, PRAISE

# A weight for each column of the evidence, by maximum likelihood on reviews of foods, courses and
# restaurants. Those have no stars, whose weights are set near the mood's.
TOPICS = (-0.15, 0.18, 2.11, 0.24, 1.2, 2.38, 1.67)
TONES = {
    COMPLAINTS: (-3.63, -1.16, -0.43, -0.7, 1.43, -0.75, -0.7),
    None: (-4.63, -0.44, -0.58, -0.03, -0.72, -0.02, 0.0),
    PRAISE: (-3.14, 0.4, -0.04, 0.89, 0.43, 0.18, 0.3),
}
# The standard deviations of the prior, for each weight of `Head.changes`.
_SPREADS = {
    "topics": 0.4,
    "tone": 0.4,
    "category": 1.0,
    "pair": 0.5,
    "subject": 2.5,
    "feeling": 0.7,
}
_STEPS = 40
_FOLDS = 10


class Head(nn.Module):
    """`sides` says of each label whether it is praise, a complaint or neither."""

    def __init__(self, like: Evidence, sides: Sequence[str | None]) -> None:
        super().__init__()
        self.topics, self.tone = torch.tensor(TOPICS), torch.tensor([TONES[s] for s in sides]).T
        self.tone[0] -= torch.tensor([sides.count(side) for side in sides]).log()
        categories, labels, width = like.topics.shape[1], len(sides), like.meaning.shape[1]
        shapes = {"topics": self.topics.shape, "tone": self.tone.shape, "category": (categories, 1)}
        shapes |= {"pair": (categories, labels), "subject": (width, categories)}
        shapes["feeling"] = width, labels
        self.changes = nn.ParameterDict({name: torch.zeros(own) for name, own in shapes.items()})

    def forward(self, x: Evidence) -> Tensor:
        """`[S, C, L]` the chance that each text has each opinion."""
        change = {name: _SPREADS[name] * own for name, own in self.changes.items()}
        about = x.topics @ (self.topics + change["topics"]) + x.meaning @ change["subject"]
        feels = x.tone @ (self.tone + change["tone"]) + x.meaning @ change["feeling"]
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
def held_out(
    x: Evidence, truth: Tensor, sides: Sequence[str | None], reviews: Sequence[Hashable]
) -> Tensor:
    """Each text's chances from a head that has seen nothing of its review."""
    numbers = {review: number for number, review in enumerate(dict.fromkeys(reviews))}
    folds = torch.tensor([numbers[review] % _FOLDS for review in reviews])
    chances = torch.empty(truth.shape)
    for fold in folds.unique():
        held = folds == fold
        chances[held] = Head(x, sides).fit(_part(x, ~held), truth[~held])(_part(x, held))
    return chances


def _part(x: Evidence, texts: Tensor) -> Evidence:
    kept = texts[x.owners]
    owners = (texts.cumsum(0) - 1)[x.owners[kept]]
    return Evidence(int(texts.sum()), owners, x.meaning[kept], x.topics[kept], x.tone[kept])
