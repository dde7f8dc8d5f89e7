"""Reviews that a model cannot read are left out of the shares, and the report says so."""

from pathlib import Path

import pytest

import absa
from absa.analysis.encoders import ENGLISH, MULTILINGUAL, Names
from absa.data.languages import foreign, languages_of
from tests.absa import analysing
from tests.absa.analysing import flat, invent, table, texts
from tests.absa.applying import output, refusal, write_csv

folder, lexicon = analysing.folder, analysing.lexicon
GERMAN, SWAHILI = (
    "Das Personal war unfreundlich und das Essen kalt.",
    "Chakula kilikuwa baridi sana",
)
OTHERS = [GERMAN, "La comida estaba fría.", "很好吃"]
SAID = "cannot read are left out: 3. The shares are of the other 80."


@pytest.mark.parametrize("text", [*OTHERS, SWAHILI, "Sehr lecker, gerne wieder!", "Ужасно"])
def test_a_few_words_show_another_language(text):
    assert foreign(text, ["en"])


@pytest.mark.parametrize(
    "text",
    [
        *("Tikka masala, naan, saag paneer: superb", "Spaghetti alla carbonara was cold"),
        *("No vegan menu", "No HDMI port.", "Nada. Zero stars", "Die hard Mac fan"),
        *("Yum!", "Fantastic menu", "9/10 👍", "", "\ud800"),
    ],
)
def test_dishes_and_short_answers_are_not_foreign(text):
    assert not foreign(text, ["en"])


def test_models_read_their_own_languages_and_unknown_ones_may_read_any():
    every = ENGLISH, MULTILINGUAL, Names(MULTILINGUAL[0], ENGLISH[1]), Names("mine", "yours")
    unread = [[bool(foreign(x, names.languages)) for x in (GERMAN, SWAHILI)] for names in every]
    assert unread == [[True, True], [False, True], [True, True], [False, False]]


def test_a_model_learns_each_language_that_its_texts_often_have():
    english = [each.text for each in flat(invent(30))]
    assert languages_of(english) == ["en"]
    assert "de" in languages_of([GERMAN if at % 9 == 0 else x for at, x in enumerate(english)])


@pytest.mark.parametrize("labels", [None, flat(invent(20, seed=1))])
def test_analyse_gives_the_shares_of_the_reviews_that_it_can_read(lexicon, labels):
    own = texts(invent(80))
    plain, mixed = (absa.analyse(x, labels, [*analysing.NOUNS]) for x in (own, own + OTHERS))
    assert mixed.shares == plain.shares
    assert SAID in mixed.cautions[0]
    assert SAID in mixed.page()


def test_analyse_refuses_a_file_that_it_cannot_read_at_all():
    with pytest.raises(absa.InputError, match="cannot read"):
        absa.analyse([SWAHILI] * 5, categories=["chakula"])


def test_a_trained_models_report_leaves_out_the_languages_that_it_did_not_learn(capsys):
    sizes = {"hidden_size": 8, "embedding_size": 8, "epochs": 1}
    absa.train("m-can-2ro", flat(invent(40, seed=1)), **sizes).save_pretrained("model")
    own = texts(invent(80))
    for name, rows in {"plain": own, "mixed": OTHERS + own, "other": OTHERS}.items():
        write_csv("new.csv", ["text"], *zip(rows))
        output(capsys, "predict", "model", "new.csv", "--out", f"{name}.jsonl")
    for name in ("plain", "mixed"):
        output(capsys, "report", f"{name}.jsonl", "--out", f"{name}.html")
    assert table("mixed.csv") == table("plain.csv")
    assert table("mixed.csv")[0]["complaints_high"]
    assert SAID in Path("mixed.html").read_text("utf-8")
    assert "no review in a language" in refusal(capsys, "report", "other.jsonl", "--quiet")
