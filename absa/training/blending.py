"""Fitting a `Blend`: ridge regression, then its calibration, mixture and threshold.

All three are chosen on answers to sentences that the answering model has not learnt from. Ridge
regression gives its cross-validated answers in closed form, which scikit-learn has only for single
rows, so that one regression is solved here.

The network's share in each task is the one with the lowest loss on dev. One threshold serves all
the categories, since most have too few rows for their own. Complaints are a sixth of most opinions,
so the likeliest label is seldom theirs, and pair F1 hardly notices. The rare labels of a found
category therefore get a bias, which on 300 rows can double the F1 of complaints for 0.03 of pair
F1. A category that the user names gets none, so accuracy on gold aspects is untouched.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa.data.cues import cues_of
from absa.data.datasets import CategoryDataset
from absa.data.examples import Example
from absa.data.features import Features, grams_in, numbering, tf_idf, vocabulary
from absa.data.lexicon import MARKS, SIGNS, marks
from absa.data.schema import name_words
from absa.data.tokens import words_of
from absa.evaluation.audit import Audit, audit_of, review_keys
from absa.evaluation.pairs import Pairs
from absa.evaluation.scoring import Observed, infer
from absa.models.blend import CUE, Blend, Mixture, centred, pretrained

Answer = tuple[Example, Tensor, Tensor]  # logits of detection [C], and of its aspects [K, L]

FOLDS = 10
_MOST_ROWS = 5_000  # the cost is cubic in them, and with more the network needs little help
_MOST_WEIGHTS = 1 << 23
_MOST_GRAMS = 100_000
_MARK_WEIGHT = 6  # beside one of a word's n-grams
_DETECTION_RIDGE, _POLARITY_RIDGE = 1.0, 0.7
_BIAS, _CATEGORY_BIAS = 0.1, 0.3  # how freely the intercepts move, beside rows of length 1
_HALF_TRUST = 100  # the dev sentences at which the network gets half of the share that they suggest
_MOST_RARITY = 7.0
_APART = 0.4  # the labels' mean marks, from -1 to 1, where those tell praise from complaints
_MOST_INVENTED = 0.3  # of the held-out sentences without an opinion; new ones fare a little worse


class Fitted(NamedTuple):
    blend: Blend
    dev: Observed  # held-out answers
    every: Observed  # for dev, then for the other sentences that the linear model learnt from
    audit: Audit | None  # of the linear model, if the network finds categories


def folds_of(examples: Sequence[Example]) -> np.ndarray:
    """Each example's fold. Equal texts share one, and so do the sentences of a review."""
    reviews: dict[str, int] = {}
    texts: dict[str, int] = {}
    for example, review in zip(examples, _reviews_of(examples), strict=True):
        texts.setdefault(example.sentence.text, reviews.setdefault(review, len(reviews)))
    return np.array([texts[example.sentence.text] % FOLDS for example in examples])


def _reviews_of(examples: Sequence[Example]) -> list[str]:
    """Where ids name no reviews, or too few to fill the folds, each text stands for one."""
    sentences = [example.sentence for example in examples]
    keys = review_keys(sentences) or []
    return keys if len(set(keys)) >= FOLDS else [sentence.text for sentence in sentences]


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
    mentions, polarities = _fit_weights(blend, features.share * grams, features, learnt)
    polarities = polarities + blend.written(learnt.examples)
    labels = polarities[_owners(learnt), torch.from_numpy(learnt.categories)]
    inputs = blend.calibration_features(mentions, features)
    blend.calibration = _logistic(inputs, learnt)
    blend.temperature = temperature = _temperature(labels, learnt)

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
    cut = _threshold(Pairs.of(every, _likeliest(logits, every)), found.numpy())
    label_bias = _label_bias(every, logits, found > cut)
    blend.detection, blend.cut = list(detection._replace(bias=detection.bias - cut)), cut
    blend.polarity = list(polarity._replace(linear=polarity.linear * temperature))
    blend.wary, audit = not vectors.shape[1], None
    if detected:  # if the network finds no categories, neither does its blend
        blend.label_bias = label_bias.tolist()
        chances = blend.chances(inputs @ blend.calibration, polarities).numpy()
        audit = audit_of(dev.schema, [e.sentence for e in learnt.examples], chances, whole=True)

    def observed(data: CategoryDataset) -> Observed:
        shifted = (found[: len(data)] - cut).numpy() if detected else None
        own = logits[: len(data.labels)]
        as_found = _likeliest(own + label_bias, data)
        return Observed(data, _likeliest(own, data), shifted, as_found=as_found)

    return Fitted(blend, observed(dev), observed(every), audit)


def _sample(examples: Sequence[Example], seed: int) -> list[Example]:
    """Random reviews, whole."""
    reviews = defaultdict(list)
    for example, review in zip(examples, _reviews_of(examples), strict=True):
        reviews[review].append(example)
    shuffled = list(chain(*random.Random(seed).sample(list(reviews.values()), len(reviews))))
    rows = np.cumsum([max(len(example.aspects), 1) for example in shuffled])
    return shuffled[: np.searchsorted(rows, _MOST_ROWS, "right")]


def _unfitted(
    network: nn.Module, data: CategoryDataset, seen: Tensor
) -> tuple[Blend, Features, Any]:
    """A blend that has no weights yet, what it reads in `data`, and the data's sparse TF-IDF."""
    schema = data.schema
    columns = len(schema.categories) * (1 + len(schema.labels))
    grams = vocabulary(grams_in, data.examples, min(_MOST_GRAMS, _MOST_WEIGHTS // columns))
    if seen.shape[1]:  # vectors say more of a word than its mark does
        grams = [gram for gram in grams if gram not in MARKS]
    vectorizer = tf_idf(grams_in, grams).fit(data.examples)
    vectorizer.idf_ = vectorizer.idf_ * np.where(np.isin(grams, MARKS), _MARK_WEIGHT, 1)
    matrix = vectorizer.transform(data.examples)
    idf = torch.from_numpy(vectorizer.idf_).float()
    tokens = pretrained(network, seen, torch.from_numpy(data.words))
    mean = tokens.sum(0) / tokens.any(1).sum().clamp(min=1)
    rows = np.arange(len(tokens))
    features = Features(data.examples, numbering(grams), idf, centred(tokens, mean), rows)
    ids = (schema.word_ids(name_words(name)) for name in schema.categories)
    names = F.normalize(torch.stack([centred(seen[own], mean).sum(0) for own in ids]))
    rates, unset = torch.from_numpy(data.mentioned).float().mean(0), torch.empty(0)
    blend = Blend(
        grams, idf, seen, mean, features.centre, names, unset, rates, unset, unset, unset, (), ()
    )
    blend.mean_similarity = blend.similarity(features).mean(0)
    blend.cues, blend.sides = cues_of(schema.categories), _sides(data)
    return blend, features, matrix.astype(np.float32)


def _sides(data: CategoryDataset) -> list[int]:
    """1 for the label that praises and -1 for the one that complains, by name or else by marks."""
    labels = data.schema.labels
    if any(sides := [(name == "positive") - (name == "negative") for name in labels]):
        return sides
    sums = [sum(SIGNS[mark] for _, mark in marks(words_of(e.tokens))) for e in data.examples]
    has = data.labels[:, None] == np.arange(len(labels))
    means = np.sign(sums)[_owners(data).numpy()] @ has / (has.sum(0) + 1)
    if np.ptp(means) < _APART:
        return []
    sides[means.argmax()], sides[means.argmin()] = 1, -1
    return sides


def _fit_weights(
    blend: Blend, grams: Any, features: Features, data: CategoryDataset
) -> tuple[Tensor, Tensor]:
    """Sets the weights and biases, and returns the data's `Blend.scores`, cross-validated.

    The marks of praise and complaint say whether there is an opinion and which, but not what it is
    about. Where a rare category has met only complaints, any complaint would otherwise bring it up.
    """
    from sklearn.metrics.pairwise import linear_kernel

    dense, count, is_mark = features.dense, len(blend.rates), np.isin(blend.grams, MARKS)
    marked = torch.from_numpy(grams[:, is_mark].toarray())
    similar = torch.from_numpy(linear_kernel(grams)).addmm_(dense, dense.T)
    folds = torch.from_numpy(folds_of(data.examples))
    targets = torch.from_numpy(np.c_[data.mentioned, ~_is_free(data)]).float()
    targets -= targets.mean(0)
    targets[:, :-1] -= CUE * (cued := blend.cued(features))
    offsets = F.pad(-CUE * cued.mean(0), (0, 1))
    parts = (similar.addmm(marked, -marked.T), slice(count)), (similar, slice(count, None))
    each = (
        _ridge(x + _BIAS, (targets - offsets)[:, at], _DETECTION_RIDGE, folds) for x, at in parts
    )
    detection = [torch.cat(own, 1) for own in zip(*each, strict=True)]

    # A category's labels have weights that all categories share, plus weights of its own.
    owners, categories = _owners(data), torch.from_numpy(data.categories)
    same = categories[:, None] == categories
    kernel = similar[owners][:, owners].mul_(1 + same).add_(_CATEGORY_BIAS * same + _BIAS)
    targets = F.one_hot(torch.from_numpy(data.labels), len(data.schema.labels)).float()
    rates = targets.sum(0) / max(len(targets), 1)
    polarity = _ridge(kernel, targets - rates, _POLARITY_RIDGE, folds[owners])

    def model(dual: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
        """Each sentence's dual weight in each of the blend's columns, and their biases."""
        own = torch.zeros(len(data), len(blend.rates), len(rates))
        own.index_put_((owners, categories), shared, accumulate=True)
        priors = rates + _BIAS * shared.sum(0) + _CATEGORY_BIAS * own.sum(0)
        duals = torch.cat([dual, (own + own.sum(1, keepdim=True)).flatten(1)], 1)
        return duals, torch.cat([offsets + _BIAS * dual.sum(0), priors.flatten()])

    def of_grams(duals: Tensor) -> np.ndarray:
        weights = grams.T @ duals.numpy()
        weights[is_mark, :count] = 0
        return weights

    *crossed, (duals, blend.biases) = map(model, detection, polarity)
    blend.weights = torch.cat([torch.from_numpy(of_grams(duals)), dense.T @ duals])
    scores = torch.empty_like(duals)
    for fold, (duals, biases) in enumerate(crossed):
        if (held := folds == fold).any():
            own = torch.from_numpy(_as_new(grams, held.numpy()) @ of_grams(duals))
            scores[held] = own + dense[held] @ (dense.T @ duals) + biases
    return blend.by_task(scores)


def _as_new(grams: Any, held: np.ndarray) -> Any:
    """The `held` rows of TF-IDF as a model would read them whose vocabulary came from the rest."""
    from sklearn.preprocessing import normalize

    known = grams[~held].getnnz(0) > 1
    lengths = np.sqrt(grams[held].power(2).sum(1))
    return normalize(grams[held].multiply(known)).multiply(lengths).astype(np.float32)


def _ridge(kernel: Tensor, targets: Tensor, ridge: float, folds: Tensor) -> list[Tensor]:
    """The dual weights of a model without each fold, and last those of one with all the rows."""
    kernel.diagonal().add_(ridge)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    dual = inverse @ targets

    def without(rows: Tensor) -> Tensor:
        return dual - inverse[:, rows] @ torch.linalg.solve(inverse[rows][:, rows], dual[rows])

    return [*(without(folds == fold) for fold in range(FOLDS)), dual]


def _linear_answers(blend: Blend, network: nn.Module, data: CategoryDataset) -> Iterator[Answer]:
    for rows in data.batch_rows(256):
        examples = [data.examples[i] for i in rows]
        found, labels, _ = blend.logits(network, examples, batch := data.batch(rows))
        labels = labels + blend.written(examples)
        yield from _by_example(examples, found, labels[batch.owners, batch.categories])


def _by_example(examples: Sequence[Example], found: Tensor, labels: Tensor) -> Iterator[Answer]:
    return zip(examples, found, labels.split([len(e.aspects) for e in examples]), strict=True)


def _logistic(inputs: Tensor, data: CategoryDataset) -> Tensor:
    """The weights that turn `[B, C, W]` inputs into logits of a mention."""
    from sklearn.linear_model import LogisticRegression

    # Two rows of zeros change no weight, and give it both classes whatever the data.
    x, y = F.pad(inputs.flatten(0, 1), (0, 0, 0, 2)).double(), [*data.mentioned.flat, False, True]
    importance = F.pad(_importance(data).repeat_interleave(inputs.shape[1]), (0, 2), value=1)
    model = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    # Ten times the weight is a tenth of the penalty, whose own parameter differs by version.
    model.fit(x.numpy(), y, 10 * importance.double().numpy())
    return torch.from_numpy(model.coef_[0]).float()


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


def _threshold(pairs: Pairs, found: np.ndarray) -> float:
    """The logit at which balanced F1, once smoothed, is highest without inventing too much."""
    cuts = np.linspace(-3, 2, 51)
    near = np.exp(-0.5 * ((cuts[:, None] - cuts) / 0.5) ** 2)
    merit = near @ pairs.balanced_f1(found, cuts) / near.sum(1)
    if len(free := found[pairs.free]):
        invented = (free.max(1) > cuts[:, None]).mean(1)
        merit -= (invented - _MOST_INVENTED).clip(0) * len(free) / (len(free) + 10)
    return float(cuts[np.argmax(merit - 1e-4 * abs(cuts))])  # a tie goes to a probability of a half


def _label_bias(data: CategoryDataset, logits: Tensor, detected: Tensor) -> Tensor:
    """`[L]` what each logit must gain for the found categories to get the labels' true mix.

    A label gains little more than its rarity costs it, and the commonest gains nothing.
    """
    counts = torch.from_numpy(data.labels[:, None] == np.arange(logits.shape[1])).sum(0) + 1
    most = 1.25 * (counts.max() / counts).clamp(max=_MOST_RARITY).log()
    logits = logits[detected[_owners(data), torch.from_numpy(data.categories)]]
    bias = torch.zeros_like(most)
    for _ in range(100 if len(logits) else 0):
        given = (5 * (logits + bias)).softmax(1).mean(0)  # a smooth count of the likeliest labels
        bias += 0.1 * (counts / counts.sum() / (given + 1e-4)).log()
        bias = (bias - bias[counts.argmax()]).clamp(min=0).minimum(most)
    return bias


def _likeliest(logits: Tensor, data: CategoryDataset) -> list[str]:
    return [data.schema.labels[i] for i in logits.argmax(1).tolist()]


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
