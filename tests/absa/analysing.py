"""Invented reviews, and stand-ins for the pretrained models, for the tests of `analyse`."""

import csv
import io
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import absa
from absa.analysis import run, seeds
from absa.analysis.encoders import ENGLISH, Features, Names, Remembered
from tests.absa import tiny
from tests.absa.applying import write_csv

NOUNS = {"food": "pizza", "service": "staff", "ambience": "room"}
VERDICTS = {"positive": ("tasty", "friendly", "cozy"), "negative": ("bland", "rude", "noisy")}
ODDS = {"bland": -6, "rude": -6, "tasty": 6, "friendly": 6, "cozy": 6}
CPU = torch.device("cpu")


def invent(count, seed=0):
    """Reviews of labelled sentences. The sentiment model below misses a third of the complaints."""
    draw = random.Random(seed)

    def sentence(review, category):
        ending = " ".join(draw.choices("abcdefgh", k=3))
        if draw.random() < 0.4:
            return absa.Sentence(f"We came so very {ending} today.", id=review)
        label = "negative" if draw.random() < 0.3 else "positive"
        text = f"The {NOUNS[category]} was {draw.choice(VERDICTS[label])} {ending} today."
        return absa.Sentence(text, [absa.Aspect(category=category, label=label)], id=review)

    return [[sentence(f"{seed}-{n}", category) for category in NOUNS] for n in range(count)]


def texts(reviews):
    return [" ".join(each.text for each in review) for review in reviews]


def flat(reviews):
    return [each for review in reviews for each in review]


def table(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text("utf-8-sig"), newline="")))


class Lexicon:
    """Stands in for the pretrained models, with a random vector for each word."""

    names, device, classifies = ENGLISH, CPU, False

    def __init__(self, *_):
        self.encode = Remembered(self._encode)

    def embed(self, texts):
        def vector(word):
            word = {noun: name for name, noun in NOUNS.items()}.get(word, word)
            return np.random.default_rng(list(word.encode())).normal(size=48) * (
                1 + 3 * (word in NOUNS)
            )

        known = {word: vector(word) for word in {w for text in texts for w in self._words(text)}}
        sums = np.array([sum(map(known.get, self._words(text))) for text in texts], np.float32)
        return torch.nn.functional.normalize(torch.from_numpy(sums))

    def _encode(self, texts):
        own = ODDS | dict.fromkeys(seeds.COMPLAINTS, -6) | dict.fromkeys(seeds.PRAISE, 6)
        odds = [sum(own.get(word, 0.0) for word in [text, *self._words(text)]) for text in texts]
        return Features(self.embed(texts), torch.ones(len(texts), 1), torch.tensor(odds))

    def _words(self, text):
        return text.lower().strip(".").split() or ["nothing"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = enumerate(texts(invent(60)))
    write_csv(
        "reviews.csv", ["id", "text", "branch"], *([n, text, "NS"[n % 2]] for n, text in rows)
    )


@pytest.fixture
def lexicon(monkeypatch):
    monkeypatch.setattr(run, "Encoders", Lexicon)


@pytest.fixture(scope="module")
def models(encoder, tmp_path_factory):
    return Names(encoder, tiny.save_judge(encoder, tmp_path_factory.mktemp("judge")))
