"""The two pretrained models of `analyse`, as tiny ones with random weights."""

import re
from pathlib import Path

import pytest
import torch

import absa
from absa.analysis import seeds
from absa.analysis.encoders import ENGLISH, MULTILINGUAL, Encoders, Features, Names, names_for
from absa.analysis.reviews import read_reviews
from absa.io.progress import Progress
from tests.absa import analysing, tiny
from tests.absa.analysing import CPU
from tests.absa.applying import refusal

folder, models = analysing.folder, analysing.models


def test_a_clauses_features_do_not_depend_on_its_neighbours(models):
    own = ["pizza tasty", "", "staff rude but room cozy " * 20, "[CLS] \ud800", "room noisy"]
    together = Encoders(models, Progress(False), CPU).encode(own)
    alone = Encoders(models, Progress(False), CPU).encode
    for at, text in enumerate(own):
        torch.testing.assert_close(alone([text]), Features(*(x[at, None] for x in together)))


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta"])
def test_the_sentiment_is_that_of_the_model_as_transformers_runs_it(models, kind, monkeypatch):
    import transformers

    monkeypatch.setattr("absa.analysis.encoders._pack", lambda model: None)
    judge = tiny.save_judge(tiny.save_encoder(Path("encoder"), kind), "judge")
    encoders = Encoders(Names(models.embedder, judge), Progress(False), CPU)
    whole = transformers.AutoModelForSequenceClassification.from_pretrained(judge)
    ids = torch.tensor(encoders.judge.network.subwords(own := ["room cozy", "staff rude"]))
    torch.testing.assert_close(encoders.encode(own).sentiment, whole(ids).logits.diff()[:, 0])


def test_an_embedder_judges_sentiment_by_the_seeds(models):
    encode = Encoders(Names(models.embedder, models.embedder), Progress(False), CPU).encode
    assert encode(seeds.COMPLAINTS).sentiment.mean() < encode(seeds.PRAISE).sentiment.mean()


def test_a_classifier_that_judges_no_sentiment_is_refused(models, capsys):
    config = Path(tiny.save_judge(models.embedder, "judge"), "config.json")
    config.write_text(re.sub("NEGATIVE", "SPORT", config.read_text()))
    capsys.readouterr()
    flags = "--embedder", models.embedder, "--sentiment-model", "judge", "--quiet"
    assert "is no sentiment model" in refusal(capsys, "analyse", "reviews.csv", *flags)


@pytest.mark.parametrize(
    ("text", "language", "names"),
    [
        ("Yum! Nice view. The soup was cold.", "en", ENGLISH),
        ("Die Suppe war kalt.", "de", MULTILINGUAL),
        ("... 👍 12345", "en", ENGLISH),
    ],
)
def test_the_models_suit_the_language(text, language, names):
    assert read_reviews([absa.Sentence(text)] * 5).language == language
    assert names_for(language, None, None) == names
