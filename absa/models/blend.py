"""A linear model whose answers are mixed with a category network's.

An LSTM cannot learn much from a few hundred rows, and a linear model can. This one reads the TF-IDF
of each word's runs of 2 to 5 characters, so it understands other forms of a word, and words without
a vector. With vectors it also reads their sum and their extremes, and how near a sentence comes to
each category's name. Without them it reads the lexicon's marks. Cues point to the usual
categories, and a written score settles a label. A blend's attention mixes the network's with each
word's part in the linear answer, in the same shares as their logits.

Shapes: B sentences, N tokens, A aspects, C categories, L labels, G n-grams, D the vectors' width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.data.batches import CategoryBatch
from absa.data.examples import Example
from absa.data.features import Features, cueing, numbering
from absa.data.lexicon import SIGNS, marks
from absa.data.scores import scored
from absa.data.tokens import words as words_in
from absa.models.layers import WordVectors
from absa.models.output import Output

CUE = 0.3  # what a cue adds to its category's score, before the labels correct that
_USUAL_LENGTH = 14  # tokens
_SCORED = 1.5  # and what a written score adds to its label's, which outweighs any other word


@dataclass(frozen=True, kw_only=True)
class Mixed(Output):
    """It has the network's attention until it is `explained`, since the rest takes time."""

    chances: Tensor  # [B, C, L] of each pair, from the linear model, which alone is cross-validated
    as_given: Tensor  # [A, L] the logits without the gain that found categories' rare labels get
    as_found: Tensor  # [A, L] the logits that the aspects would have, had the model found them
    explain: Callable[["Mixed"], "Mixed"]

    def explained(self) -> "Mixed":
        return self.explain(self)


class Mixture(NamedTuple):
    """How much the two models' logits count in one task."""

    linear: float
    network: float
    bias: float
    share: float  # the network's, from 0 to 1

    def mix(self, linear: Tensor, network: Tensor) -> Tensor:
        return self.linear * linear + self.network * network + self.bias


@dataclass
class Blend:
    """The linear model, and how it is mixed in. It lives on the CPU, and takes no gradient."""

    grams: list[str]
    idf: Tensor  # [G]
    vectors: Tensor  # [seen, D] the training words' pretrained vectors, or zeros
    mean: Tensor  # [D] the mean training token
    centre: Tensor  # [2 · D]
    names: Tensor  # [C, D] the directions of the categories' names
    mean_similarity: Tensor = field(metadata={"stored": "usual"})  # [C] of a sentence to each name
    rates: Tensor  # [C] the share of sentences that mention each category
    weights: Tensor  # [G + 3 · D, W]. The W columns are the C categories, any opinion, C · L labels
    biases: Tensor  # [W]
    calibration: Tensor  # the weights of `calibration_features`
    detection: Sequence[float]  # a Mixture
    polarity: Sequence[float]  # another
    temperature: float = 1.0  # the factor that makes logits of the linear model's scores of labels
    label_bias: Sequence[float] = (0.0,)  # [L] what a found category's rare labels gain
    wary: bool = False  # whether words that it does not know make it less sure of a label
    cues: Sequence[Sequence[str]] = ()  # each category's stems, if it finds categories by them
    cut: float | None = None  # the threshold's logit, which is taken off the bias of `detection`
    sides: Sequence[int] = ()  # [L] as `Score.side`, if it reads written scores

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def number(self) -> Callable[[str], bytes]:
        return numbering(self.grams)

    @cached_property
    def cue(self) -> Callable[[str], bytes]:
        return cueing(self.cues or [()] * len(self.rates))

    def read(self, network: nn.Module, examples: Sequence[Example], words: Tensor) -> Features:
        distinct, places = np.unique(words.numpy(), return_inverse=True)
        vectors = centred(pretrained(network, self.vectors, torch.from_numpy(distinct)), self.mean)
        return Features(examples, self.number, self.idf, vectors, places, self.centre)

    def scores(self, features: Features) -> tuple[Tensor, Tensor]:
        """The raw scores of detection `[B, C + 1]` and of polarity `[B, C, L]`."""
        return self.by_task(features.times(self.weights) + self.biases)

    def similarity(self, features: Features) -> Tensor:
        """`[B, C]` the cosine of each category's name with the sentence's nearest word."""
        cosines = F.normalize(features.vectors) @ self.names.T
        return features.by_sentence(cosines[features.words], "amax")

    def cued(self, features: Features) -> Tensor:
        """`[B, C]` 1 where a sentence has a cue to a category."""
        return features.by_sentence(features.by_token(self.cue), "amax")

    def written(self, examples: Sequence[Example]) -> Tensor:
        """`[B, C, L]` what the labels gain by written scores.

        A score is for the categories of its phrase, or for any if it is alone and that has none.
        It gives way to a word of the other side, as in "Great food, slow service 😡".
        """
        gains = torch.zeros(len(examples), len(self.rates), len(self.sides) or 1)
        for row, example in enumerate(examples if self.sides else ()):
            phrases = scored(text := example.sentence.text)
            for start, end, score in phrases:
                own = words_in(text[start:end])
                if any(SIGNS[mark] == -score.side for _, mark in marks(own)):
                    continue
                named = torch.tensor([list(self.cue(word)) for word in ("", *own)]).any(0)
                named |= len(phrases) == 1 and not named.any()
                gains[row, named] = _SCORED * (torch.tensor(self.sides) == score.side)
        return gains

    def calibration_features(self, scores: Tensor, features: Features) -> Tensor:
        """`[B, C, 11]` what decides whether a category is mentioned, or without `cues` the first 7.

        The last says that a short sentence has little room for a second category.
        """
        cued, similarity = self.cued(features), self.similarity(features)
        own, opinion, rates = scores[:, :-1] + CUE * cued, scores[:, -1:], self.rates
        scaled = own + rates, own / (rates * (1 - rates) + 0.01).sqrt(), rates.clamp(min=1e-4).log()
        rival = (own + rates).amax(1, keepdim=True)
        every = [*scaled, opinion, rival, similarity - self.mean_similarity, torch.ones(())]
        if self.cues:
            length = (torch.from_numpy(features.lengths)[:, None] / _USUAL_LENGTH).log()
            others = cued.amax(1, keepdim=True) - cued
            every += cued, others, length, length * (own + rates < rival)
        return torch.stack(torch.broadcast_tensors(*every), 2)

    def logits(
        self, network: nn.Module, examples: Sequence[Example], batch: CategoryBatch
    ) -> tuple[Tensor, Tensor, Features]:
        """The linear model's own, of detection `[B, C]` and labels `[B, C, L]`, and its input."""
        features = self.read(network, examples, batch.words)
        mentions, labels = self.scores(features)
        found = self.calibration_features(mentions, features) @ self.calibration
        return found, labels, features

    def answer(self, network: nn.Module, batch: CategoryBatch) -> Output:
        device, host = batch.words.device, batch.to("cpu")
        detection, polarity = Mixture(*self.detection), Mixture(*self.polarity)
        with torch.autocast("cpu", enabled=False):
            found, labels, features = self.logits(network, batch.examples, host)

        def explain(own: Mixed) -> Mixed:
            both, naming = self._evidence(features, host, own.logits)
            alpha = _mixed_attention(both, own.attention, polarity.share)
            beta = _mixed_attention(naming, own.detection_attention, detection.share)
            return replace(own, attention=alpha, detection_attention=beta, penalty=None)

        mix = partial(detection.mix, found.to(device))
        output = network(replace(batch, mix=mix))
        asked, written = (host.owners, host.categories), self.written(batch.examples)
        labels = labels + written
        linear = labels[asked].to(device)
        logits = polarity.mix(linear, output.logits)
        is_scored = written[asked].any(1, keepdim=True).to(device)
        logits = logits.where(~is_scored, self.temperature * linear)  # no network reads a score
        as_found = logits + logits.new_tensor(self.label_bias)
        if self.wary:  # the label may rest on just those words, and the rest is only the usual one
            known = features.familiarity()[host.owners, None].clamp(min=0.1).to(device)
            known = known.where(~is_scored, 1.0)
            logits, as_found = known * logits, known * as_found
        mixed = None if output.detection is None else mix(output.detection)
        chosen = logits.where(batch.mentioned.any(1)[batch.owners, None], as_found)
        own = vars(output) | {"logits": chosen, "detection": mixed, "explain": explain}
        return Mixed(**own, chances=self.chances(found, labels), as_given=logits, as_found=as_found)

    def chances(self, found: Tensor, labels: Tensor) -> Tensor:
        """`[B, C, L]` from the linear model's `logits`."""
        return found.sigmoid()[..., None] * (self.temperature * labels).softmax(2)

    def _evidence(
        self, features: Features, batch: CategoryBatch, logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The words behind each aspect `[K, N]`, and behind each category's detection `[C, N]`.

        An aspect rests on the words that name its category, and on those that give its label.
        """
        naming, judging = self.by_task(features.contributions(self.weights).float())
        slots, asked = (batch.owners, batch.ranks), batch.owners.new_zeros(batch.aspect_mask.shape)
        categories = asked.index_put(slots, batch.categories)[features.owners]  # [N, K]
        answers = asked.index_put(slots, logits.argmax(1).cpu())[features.owners]
        judging = judging.flatten(1).gather(1, categories * logits.shape[1] + answers)
        naming = _shares(naming[:, :-1] + CUE * features.by_token(self.cue), features)
        both = (naming.gather(1, categories) + _shares(judging, features)) / 2
        return (both * batch.aspect_mask[features.owners]).T, naming.T

    def by_task(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        count = len(self.rates)
        return columns[:, : count + 1], columns[:, count + 1 :].unflatten(1, (count, -1))


class Blended(nn.Module):
    """A network and its linear model as one module, for batches that have their `examples`."""

    def __init__(self, network: nn.Module, blend: Blend) -> None:
        super().__init__()
        self.network, self.blend, self.training = network, blend, network.training
        self.batch_scale = getattr(network, "batch_scale", 1)

    def forward(self, batch: CategoryBatch) -> Output:
        return self.blend.answer(self.network, batch)


def pretrained(network: nn.Module, seen: Tensor, words: Tensor) -> Tensor:
    """The words' vectors as the file gave them. The network's own rows past `seen` never change."""
    vectors, beyond = seen.index_select(0, words.clamp(max=len(seen) - 1)), words >= len(seen)
    if seen.shape[1]:
        table = next((each for each in network.modules() if isinstance(each, WordVectors)), None)
        rest = words[beyond]
        vectors[beyond] = table(rest.to(table.frozen.device)).float().cpu() if table else 0.0
    return vectors


def centred(vectors: Tensor, mean: Tensor) -> Tensor:
    """A word without a vector stays at zero."""
    return (vectors - mean) * (vectors.abs().sum(1, keepdim=True) > 0)


def _shares(contributions: Tensor, features: Features) -> Tensor:
    """Weights that sum to 1 over each sentence, and favour its largest positive contributions."""
    weights = contributions.clamp(min=0).square() + 1e-12
    return weights / features.by_sentence(weights, "sum")[features.owners]


def _mixed_attention(linear: Tensor, network: Tensor | None, share: float) -> Tensor | None:
    return None if network is None else linear.to(network.device).lerp(network.float(), share)
