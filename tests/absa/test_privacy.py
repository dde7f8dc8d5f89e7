"""A model's files must not spell out its training sentences."""

import pickle
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, Sentence
from absa.data.schema import MASK
from absa.data.tokens import shared
from absa.inference import saving
from tests.absa import tiny, toy

SECRET = "food bland, says Quixley Vozzmark on 5550187293"
UNSPACED = "food 张伟说汤太咸"
TRACES = [b"quix", b"vozzm", b"zmark", b"5550187293", "张伟".encode(), rb"\\u5f20"]
# The number's n-grams stand alone. Inside a timing or a memory address, such digits are chance.
TRACES += [rb"(?<![\d.])(55501|87293)(?!\d)"]
TINY = {"hidden_size": 4, "embedding_size": 4, "epochs": 1}
UNFINISHED = Path(__file__).with_name("released") / "rare-words"  # `reviews()` after one epoch


def reviews():
    """The secret comes three times, as in a file that was pasted together."""
    food = [Aspect(category="food", span=(0, 4), label="negative")]
    texts = SECRET, SECRET, f"{SECRET.upper()} !", UNSPACED
    return [*toy.sentences(16), *(Sentence(text, food) for text in texts)]


def traces(model, folder):
    """Those in the model's pickle, and in the files of `folder` once it is saved there."""
    model.save_pretrained(folder)
    quoting = saving.PREDICTIONS, saving.MINED
    files = [file.read_bytes() for file in folder.iterdir() if file.name not in quoting]
    stored = b"".join([*files, pickle.dumps(model)]).lower()
    return [trace for trace in TRACES if re.search(trace, stored)]


@pytest.mark.parametrize(
    ("model", "changes"),
    [("m-can-2ro", {}), ("tnet-att", {"find_terms": True, "pss": "as", "rounds": 1})],
)
def test_no_file_of_a_trained_model_holds_a_rare_word(model, changes, tmp_path):
    data = {"dev": toy.sentences(4, 1), "test": reviews(), "checkpoint": tmp_path}
    trained = absa.train(model, reviews(), **data, **TINY, **changes)
    assert not traces(trained, tmp_path)
    assert trained.report.predictions
    assert any(tmp_path.glob("*.absa-checkpoint"))


def test_nor_does_that_of_a_built_model_an_encoder_or_a_student(encoder, tmp_path):
    teacher = tiny.train("at-lstm", encoder, epochs=1)
    models = {
        "built": absa.build("mn", reviews(), embedding_size=4),
        "encoder": absa.train("m-can-2ro", reviews(), encoder=encoder, epochs=1, blend=True),
        "student": absa.distil(teacher, [SECRET, UNSPACED], "at-lstm", toy.sentences(9), **TINY),
    }
    for name, model in models.items():
        assert not traces(model, tmp_path / name), name


def test_a_run_that_an_earlier_release_began_ends_without_them(tmp_path, capsys):
    shutil.copytree(UNFINISHED, tmp_path, dirs_exist_ok=True)
    options = {"dev": toy.sentences(4, 1), "checkpoint": tmp_path, "progress": True}
    for epoch in (1, 2):  # the second time, the file is today's
        model = absa.train("m-can-2ro", reviews(), **options, **TINY | {"epochs": 2})
        assert f"resumed after epoch {epoch}" in capsys.readouterr().err
    assert not traces(model, tmp_path)


def test_a_rare_word_is_learnt_if_the_vector_file_has_it(tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("food 1 0\nsays 0 1\n")
    schema = absa.build("mn", reviews(), vectors=vectors, keep_vectors=0).schema
    assert "says" in schema.words[: schema.seen]
    assert "quixley" not in schema.words


def test_the_order_of_words_and_n_grams_tells_nothing():
    model = absa.train("m-can-2ro", reviews(), **TINY)
    for stored in (model.schema.words[2:], model.blend.grams, model.baseline.words):
        assert len(stored) > 10
        assert list(stored) == sorted(stored)


@given(st.lists(st.lists(st.sampled_from("abcdef"), max_size=4), max_size=6))
def test_a_word_is_shared_if_two_different_texts_hold_it(texts):
    held = [(" ".join(words), words) for words in texts]
    copies = [(text.upper() + "!", words) for text, words in held]
    distinct = set(map(tuple, texts))
    assert shared(held + copies) == [w for w in "abcdef" if sum(w in t for t in distinct) > 1]


def test_a_text_cannot_name_a_reserved_word():
    aspects = [Aspect(category="food", label=label) for label in ("good", "bad")]
    data = [Sentence(f"<mask> {aspect.label}", [aspect]) for aspect in aspects]
    schema = absa.build("at-lstm", data, tokenizer=str.split, hidden_size=4).schema
    assert MASK not in schema.word_ids(["<mask>"])
