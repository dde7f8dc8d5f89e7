"""What one would write on a pretrained encoder without this library."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

import absa
from absa.data.datasets import Dataset
from absa.evaluation.pairs import Pairs
from absa.models.corpus import Sources
from absa.models.selection import load
from absa.training.optimiser import AdamW
from absa.training.run import Run
from absa.training.steps import Steps


class Attention(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.key, self.query = nn.Linear(size, size, False), nn.Linear(size, size, False)
        self.score = nn.Linear(size, 1, False)

    def forward(self, queries: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        mixed = self.key(states)[:, None] + self.query(queries)[..., None, :]
        return self.score(mixed.tanh())[..., 0].masked_fill(~mask[:, None], -torch.inf).softmax(2)


class StockCAN(nn.Module):
    """M-CAN on padded subwords, with the same weights to train. It is spared the penalties."""

    def __init__(self, name: str, categories: int, labels: int) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(name, attention_probs_dropout_prob=0.0).train()
        self.encoder.embeddings.requires_grad_(False)
        size = self.encoder.config.hidden_size
        self.categories = nn.Parameter(torch.randn(categories, size))
        self.attention, self.detection_attention = Attention(size), Attention(size)
        self.mix, self.output = nn.Linear(2 * size, size, False), nn.Linear(size, labels)
        self.detection = nn.Linear(size, 1)

    def forward(self, subwords: Any, batch: Any) -> Tensor:
        states, mask = self.encoder(**subwords).last_hidden_state, subwords["attention_mask"].bool()
        slots = batch.owners, batch.ranks
        ids = batch.owners.new_zeros(batch.aspect_mask.shape).index_put(slots, batch.categories)
        context = (self.attention(self.categories[ids], states, mask) @ states)[slots]
        logits = self.output(self.mix(torch.cat([context, states[batch.owners, 0]], 1)).tanh())
        found = self.detection(self.detection_attention(self.categories, states, mask) @ states)
        polarity = F.cross_entropy(logits, batch.labels, reduction="sum") / len(batch)
        return polarity + F.binary_cross_entropy_with_logits(found[..., 0], batch.mentioned.float())


def epochs(model: str, name: str, train: Path, every: int) -> dict[str, Callable[[], None]]:
    """Ways to train a category model on one in `every` batch of an epoch. Each is warmed up."""
    run = Run(model, {"encoder": name}, Sources(train), "cpu")
    data, tokenizer = run.data["train"], AutoTokenizer.from_pretrained(name)
    chosen = data.batch_rows(run.config.settings.batch_size, seed=0)[::every]
    module: Any = run.stages.fresh().train()
    optimiser = AdamW(module, run.config.settings, total=1000)
    plain, adversarial = Steps(module, optimiser), run.stages.trainer.steps(module, optimiser, data)
    stock = StockCAN(name, len(run.schema.categories), len(run.schema.labels))
    adam = torch.optim.AdamW(stock.parameters(), 1e-4, fused=True)

    def ours(halved: bool, batches: list[np.ndarray], steps: Steps = plain) -> None:
        module.encoder.mixed_precision = halved
        for rows in batches:
            steps.run(data.batch(rows), run.config.settings.penalty_weight)

    def theirs(halved: bool, batches: list[np.ndarray]) -> None:
        for rows in batches:
            texts = [data.examples[row].sentence.text for row in rows]
            with torch.autocast("cpu", enabled=halved):
                value = stock(tokenizer(texts, padding=True, return_tensors="pt"), data.batch(rows))
            value.backward()
            nn.utils.clip_grad_norm_(stock.parameters(), 5.0, foreach=True)
            adam.step()
            adam.zero_grad()

    ways = {"bfloat16": partial(ours, True), "stock_bfloat16": partial(theirs, True)}
    ways |= {"float32": partial(ours, False), "stock_float32": partial(theirs, False)}
    ways |= {
        f"adversarial_{key}": partial(ways[key], steps=adversarial)
        for key in ("bfloat16", "float32")
    }
    for way in ways.values():
        way(chosen[:1])
    return {key: partial(way, chosen) for key, way in ways.items()}


def regression(
    name: str, like: absa.Classifier, train: Sequence[absa.Sentence], test: Sequence[absa.Sentence]
) -> dict[str, float]:
    """Pair F1 of logistic regression on the frozen encoder's mean state, scored as for `like`.

    There is a detector for each category, and one model of polarity that also sees the category.
    The baseline is given the best of three strengths of regularisation, on the test data itself.
    """
    tokenizer, encoder = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)

    @torch.no_grad()
    def read(sentences: Sequence[absa.Sentence]) -> tuple[Any, np.ndarray, np.ndarray]:
        chosen = load(sentences, "given", like.config, like.schema)
        data: Dataset = chosen.encoded(like.architecture, like.schema)
        own: Any = data
        x = np.empty((len(data), encoder.config.hidden_size))
        for rows in np.array_split(data.lengths.argsort(), len(data) // 32 + 1):
            texts = [data.examples[row].sentence.text for row in rows]
            subwords = tokenizer(texts, padding=True, return_tensors="pt")
            states = encoder(**subwords).last_hidden_state * subwords["attention_mask"][..., None]
            x[rows] = F.normalize(states.sum(1)).numpy()
        named = np.eye(len(like.schema.categories))[own.categories]
        return data, x, np.hstack([x.repeat(own.counts, 0), named])

    (learnt, x, aspects), (asked, new_x, new_aspects) = read(train), read(test)
    scores = []
    for strength in (1, 10, 100):
        polarity = LogisticRegression(C=strength, max_iter=1000).fit(aspects, learnt.labels)
        detector = LogisticRegression(C=strength, max_iter=1000, class_weight="balanced")
        found = np.stack([detector.fit(x, y).predict(new_x) for y in learnt.mentioned.T], 1)
        labels = [like.schema.labels[id] for id in polarity.predict(new_aspects)]
        scores.append(Pairs.of(asked, labels).scores(found)["f1"])
    return {"regression": max(scores)}
