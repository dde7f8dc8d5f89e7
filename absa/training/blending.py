"""Fitting a `Blend`: ridge regression, then its calibration, mixture and threshold.

All three are chosen on answers to sentences that the answering model has not learnt from. Ridge
regression gives its cross-validated answers in closed form, which scikit-learn has only for single
rows, so that one regression is solved here.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.data.datasets import CategoryDataset
from absa.data.examples import Example
from absa.data.features import Features, grams_in, numbering, tf_idf, vocabulary
from absa.data.schema import name_words
from absa.evaluation.scoring import Observed, infer
from absa.models.blend import Blend, Mixture, centred, pretrained

Answer = tuple[Example, Tensor, Tensor]  # logits of detection [C], and of its aspects [K, L]

FOLDS = 10
_MOST_ROWS = 5_000  # the cost is cubic in them, and with more the network needs little help
_MOST_WEIGHTS = 1 << 23
_MOST_GRAMS = 100_000
_DETECTION_RIDGE, _POLARITY_RIDGE = 1.0, 0.7
_BIAS, _CATEGORY_BIAS = 0.1, 0.3  # how freely the intercepts move, beside rows of length 1
_HALF_TRUST = 100  # the dev sentences at which the network gets half of the share that they suggest


class Fitted(NamedTuple):
    blend: Blend
    dev: Observed  # held-out answers
    every: Observed  # for dev, then for the other sentences that the linear model learnt from


def folds_of(examples: Sequence[Example]) -> np.ndarray:
    """Each example's fold. Equal texts share one."""
    texts: dict[str, int] = {}
    return np.array([texts.setdefault(e.sentence.text, len(texts)) % FOLDS for e in examples])


@torch.no_grad()
def fit_blend(
    network: nn.Module,
    dev: CategoryDataset,
    examples: Sequence[Example],
    vectors: Tensor,
    seed: int,
) -> Fitted:
    """A blend for a trained `network`. The `examples` to learn from may include those of `dev`.

    `vectors` has the pretrained vectors of the training words, and no columns if there are none.
    """
    learnt = CategoryDataset(_sample(examples, seed), dev.schema)
    blend, features, grams = _unfitted(network, learnt, vectors)
    mentions, labels = _fit_weights(blend, features.share * grams, features.dense, learnt)
    inputs = blend.calibration_features(mentions, blend.similarity(features))
    blend.calibration = _logistic(inputs, learnt)
    temperature = _temperature(labels, learnt)

    # Dev comes first. Where the linear model has learnt a sentence, it is cross-validated.
    crossed = _by_example(learnt.examples, inputs @ blend.calibration, labels)
    answers = {id(own[0]): own for own in (*_linear_answers(blend, network, dev), *crossed)}
    held, mentioned, labelled = zip(*answers.values(), strict=True)
    every = CategoryDataset(held, dev.schema)
    found, logits = torch.stack(mentioned), temperature * torch.cat(labelled)
    dev_found, dev_logits = found[: len(dev)], logits[: len(dev.labels)]  # views

    outputs = [output for _, output in infer(network, dev)]
    detected = [each.detection.float().cpu() for each in outputs if each.detection is not None]
    own = torch.cat(detected) if detected else torch.zeros_like(dev_found)
    scale, bias = _logistic(torch.stack([own, torch.ones_like(own)], 2), dev).tolist()
    detection = _mixture(dev_found, own, scale, bias, dev, _detection_loss)
    dev_found[:] = detection.mix(dev_found, own)
    own = torch.cat([output.logits.float().cpu() for output in outputs])
    polarity = _mixture(dev_logits, own, _temperature(own, dev), 0, dev, _polarity_loss)
    dev_logits[:] = polarity.mix(dev_logits, own)

    # The threshold moves into the bias, so that a half is that of any model.
    predicted = [dev.schema.labels[i] for i in logits.argmax(1).tolist()]
    cut = _threshold(Observed(every, predicted, found.numpy()))
    blend.detection = list(detection._replace(bias=detection.bias - cut))
    blend.polarity = list(polarity._replace(linear=polarity.linear * temperature))

    def observed(data: CategoryDataset) -> Observed:
        """If the network finds no categories, neither does its blend."""
        shifted = (found[: len(data)] - cut).numpy() if detected else None
        return Observed(data, predicted[: len(data.labels)], shifted)

    return Fitted(blend, observed(dev), observed(every))


def _sample(examples: Sequence[Example], seed: int) -> list[Example]:
    shuffled = random.Random(seed).sample(examples, len(examples))
    rows = np.cumsum([max(len(example.aspects), 1) for example in shuffled])
    return shuffled[: np.searchsorted(rows, _MOST_ROWS, "right")]


def _unfitted(
    network: nn.Module, data: CategoryDataset, seen: Tensor
) -> tuple[Blend, Features, Any]:
    """A blend that has no weights yet, what it reads in `data`, and the data's sparse TF-IDF."""
    schema = data.schema
    columns = len(schema.categories) * (1 + len(schema.labels))
    grams = vocabulary(grams_in, data.examples, min(_MOST_GRAMS, _MOST_WEIGHTS // columns))
    matrix = (vectorizer := tf_idf(grams_in, grams)).fit_transform(data.examples)
    idf = torch.from_numpy(vectorizer.idf_).float()
    tokens = pretrained(network, seen, torch.from_numpy(data.words))
    mean = tokens.sum(0) / tokens.any(1).sum().clamp(min=1)
    features = Features(data.examples, numbering(grams), idf, centred(tokens, mean))
    ids = (schema.word_ids(name_words(name)) for name in schema.categories)
    names = F.normalize(torch.stack([centred(seen[own], mean).sum(0) for own in ids]))
    rates, unset = torch.from_numpy(data.mentioned).float().mean(0), torch.empty(0)
    blend = Blend(
        grams, idf, seen, mean, features.centre, names, unset, rates, unset, unset, unset, (), ()
    )
    blend.mean_similarity = blend.similarity(features).mean(0)
    return blend, features, matrix.astype(np.float32)


def _fit_weights(
    blend: Blend, grams: Any, dense: Tensor, data: CategoryDataset
) -> tuple[Tensor, Tensor]:
    """Sets the weights and biases, and returns the cross-validated scores of both tasks."""
    from sklearn.metrics.pairwise import linear_kernel

    similar = torch.from_numpy(linear_kernel(grams)).addmm_(dense, dense.T)
    folds = torch.from_numpy(folds_of(data.examples))
    targets = torch.from_numpy(np.c_[data.mentioned, ~_is_free(data)]).float()
    dual, mentions = _ridge(similar + _BIAS, targets - targets.mean(0), _DETECTION_RIDGE, folds)

    # A category's labels have weights that all categories share, plus weights of its own.
    owners, categories = _owners(data), torch.from_numpy(data.categories)
    same = categories[:, None] == categories
    similar = similar[owners][:, owners].mul_(1 + same).add_(_CATEGORY_BIAS * same + _BIAS)
    targets = F.one_hot(torch.from_numpy(data.labels), len(data.schema.labels)).float()
    rates = targets.sum(0) / max(len(targets), 1)
    shared, labels = _ridge(similar, targets - rates, _POLARITY_RIDGE, folds[owners])
    own = torch.zeros(len(data), len(blend.rates), len(rates))
    own.index_put_((owners, categories), shared, accumulate=True)

    duals = torch.cat([dual, (own + own.sum(1, keepdim=True)).flatten(1)], 1)
    blend.weights = torch.cat([torch.from_numpy(grams.T @ duals.numpy()), dense.T @ duals])
    priors = rates + _BIAS * shared.sum(0) + _CATEGORY_BIAS * own.sum(0)
    blend.biases = torch.cat([_BIAS * dual.sum(0), priors.flatten()])
    return mentions, labels + rates


def _ridge(kernel: Tensor, targets: Tensor, ridge: float, folds: Tensor) -> tuple[Tensor, Tensor]:
    """The dual weights, and for each row what a model without the row's fold would answer."""
    kernel.diagonal().add_(ridge)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    dual, answers = inverse @ targets, targets.clone()
    for fold in folds.unique():
        (rows,) = (folds == fold).nonzero(as_tuple=True)
        answers[rows] -= torch.linalg.solve(inverse[rows][:, rows], dual[rows])
    return dual, answers


def _linear_answers(blend: Blend, network: nn.Module, data: CategoryDataset) -> Iterator[Answer]:
    for rows in data.batch_rows(256):
        examples = [data.examples[i] for i in rows]
        yield from _by_example(examples, *blend.logits(network, examples, data.batch(rows))[:2])


def _by_example(examples: Sequence[Example], found: Tensor, labels: Tensor) -> Iterator[Answer]:
    return zip(examples, found, labels.split([len(e.aspects) for e in examples]), strict=True)


def _logistic(inputs: Tensor, data: CategoryDataset) -> Tensor:
    """The weights that turn `[B, C, W]` inputs into logits of a mention."""
    from sklearn.linear_model import LogisticRegression

    # Two rows of zeros change no weight, and give it both classes whatever the data.
    x, y = F.pad(inputs.flatten(0, 1), (0, 0, 0, 2)).double(), [*data.mentioned.flat, False, True]
    importance = F.pad(_importance(data).repeat_interleave(inputs.shape[1]), (0, 2), value=1)
    model = LogisticRegression(C=10, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    return torch.from_numpy(model.fit(x.numpy(), y, importance.numpy()).coef_[0]).float()


def _temperature(scores: Tensor, data: CategoryDataset) -> float:
    """The factor that makes the best logits of `scores`."""
    return min(np.geomspace(0.1, 10, 21).tolist(), key=lambda t: _polarity_loss(t * scores, data))


def _mixture(
    linear: Tensor,
    network: Tensor,
    scale: float,
    bias: float,
    dev: CategoryDataset,
    loss: Callable[[Tensor, CategoryDataset], float],
) -> Mixture:
    """`scale` and `bias` calibrate the network. A small dev set flatters it, having chosen it."""

    def sharing(share: float) -> Mixture:
        return Mixture(1 - share, share * scale, share * bias, share)

    best = min(
        (i / 10 for i in range(11)), key=lambda s: loss(sharing(s).mix(linear, network), dev)
    )
    return sharing(best * len(dev) / (len(dev) + _HALF_TRUST))


def _threshold(answers: Observed) -> float:
    """The logit at which pair F1 is highest, once it is smoothed over neighbouring ones."""
    pairs, cuts = answers.pairs, np.linspace(-3, 2, 51)
    importance, logits = _importance(answers.data).numpy(), answers.detection
    right, true, given = np.array([importance @ pairs.counts(logits > cut) for cut in cuts]).T
    near = np.exp(-0.5 * ((cuts[:, None] - cuts) / 0.5) ** 2)
    f1 = near @ (2 * right / (true + given).clip(1)) / near.sum(1)
    return float(cuts[np.argmax(f1 - 1e-4 * abs(cuts))])  # a tie goes to a probability of a half


def _detection_loss(logits: Tensor, data: CategoryDataset) -> float:
    mentioned = torch.from_numpy(data.mentioned).float()
    return F.binary_cross_entropy_with_logits(logits, mentioned, _importance(data)[:, None]).item()


def _polarity_loss(logits: Tensor, data: CategoryDataset) -> float:
    labels = torch.from_numpy(data.labels)
    return F.cross_entropy(logits, labels, reduction="sum", ignore_index=-1).item()


def _owners(data: CategoryDataset) -> Tensor:
    return torch.repeat_interleave(torch.from_numpy(data.counts))


def _is_free(data: CategoryDataset) -> np.ndarray:
    return np.array([not example.sentence.aspects for example in data.examples])


def _importance(data: CategoryDataset) -> Tensor:
    """A sentence without an opinion counts about three times, so that fewer are invented.

    Where there are only a few they count for less, or their noise would decide the threshold.
    """
    free = _is_free(data)
    return torch.from_numpy(1 + 2.4 * free * free.sum() / (free.sum() + 40)).float()
