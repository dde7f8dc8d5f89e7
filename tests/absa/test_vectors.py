import gzip

import pytest
import torch

import absa
from absa.data.vectors import read_vectors
from tests.absa import toy
from tests.absa.test_streams import zipped

GLOVE = "the 1 2\nFood 0 0\n. . . 7 7\n\xa0 8 8\nfood 3 4\nParis 5 6\nTHE 9 9\nrare -1e-1 .5\n"
WORDS = {"the": [1, 2], "food": [3, 4], "\xa0": [8, 8], "paris": [5, 6], "rare": [-0.1, 0.5]}


@pytest.fixture
def read(reviews):
    def read(content, wanted=("rare",), keep=10):
        path = reviews(content)
        return {
            word: pytest.approx(v.tolist()) for word, v in read_vectors(path, wanted, keep).items()
        }

    return read


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "8 2\n" + GLOVE.replace("\n", " \n"),
        GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t"),
        GLOVE.encode("utf-8-sig"),
        GLOVE.encode("utf-16"),
        gzip.compress(GLOVE.encode()),
        zipped(glove=GLOVE),
    ],
    ids=["glove", "word2vec", "crlf", "tabs", "bom", "utf-16", "gzip", "zip"],
)
def test_vector_files_as_they_come(read, content):
    assert read(content) == WORDS


def test_a_word_that_is_cut_inside_a_character_is_skipped_and_counted(read, caplog):
    assert read(b"9 2\ncaf\xc3 0 1\n" + GLOVE.encode()) == WORDS
    assert caplog.messages[0].endswith("line 2: rows whose word is not UTF-8, skipped: 1")
    assert len(caplog.messages) == 1


def test_only_leading_and_wanted_rows_are_kept(read):
    assert list(read(GLOVE, keep=2)) == ["the", "food", "rare"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GLOVE + "cut 1", "line 9: expected 2 numbers after the word, found 1"),
        (GLOVE + "wide 1 2 3", "line 9: expected 2 numbers after the word, found 3"),
        (GLOVE + "comma 1,5 2", "line 9: expected a word and numbers between spaces, found '1,5'"),
        (GLOVE + "bad nan 2", "line 9: the vector holds NaN"),
        ("just some prose", "line 1: expected a word and numbers"),
        ("other 1 2", "no vector for any word"),
        ("", "no vector for any word"),
        (gzip.compress(GLOVE.encode())[:-12], "truncated or damaged archive"),
        (b"2 2\nthe \xff\xfe\x80", "line 2: not utf-8 .* binary vectors"),
        (b"PK\3\4....", "damaged archive"),
        (zipped(a=GLOVE, b=GLOVE), "holds 'a', 'b'; choose a file in it"),
        ("rare" + " 1" * 70_000, "over the limit of 65,536 numbers"),
    ],
    ids=range(12),
)
def test_a_bad_vector_file_is_refused(read, content, message):
    with pytest.raises(absa.InputError, match=message):
        read(content)


@pytest.mark.parametrize("model", ["at-lstm", "mn", "tnet"])
def test_a_word_unseen_in_training_keeps_its_vector_through_training_and_saving(model, tmp_path):
    (tmp_path / "glove").write_text(GLOVE, encoding="utf-8")
    trained = toy.train(model, vectors=tmp_path / "glove", embedding_size=2, recipe="paper")
    trained.save_pretrained(tmp_path / "out")
    loaded = absa.Classifier.from_pretrained(tmp_path / "out")
    ids = torch.tensor(loaded.schema.word_ids(["paris", "nowhere", "food"]))
    paris, nowhere, food = loaded.module.words(ids).tolist()
    assert (paris, nowhere) == ([5, 6], [0, 0])
    assert (food == [3, 4]) == (model == "tnet")  # only TNet freezes the words that it has seen


def test_words_without_a_vector_start_within_a_quarter():
    words = absa.build("tnet", toy.AWKWARD).module.words.frozen[1:]
    assert 0.24 < words.abs().max() <= 0.25


def test_a_width_that_contradicts_the_file_is_refused(tmp_path):
    (tmp_path / "glove").write_text(GLOVE, encoding="utf-8")
    with pytest.raises(absa.InputError, match=r"embedding_size is 16, but .* has 2"):
        toy.train("mn", vectors=tmp_path / "glove")


def test_a_file_that_lacks_rows_or_words_gives_a_warning(reviews, caplog):
    absa.build("mn", toy.AWKWARD, vectors=reviews("20 2\n" + GLOVE))
    assert "rows that the header promises and the file lacks: 12" in caplog.text
    assert "vectors for only 2 of the" in caplog.text


@pytest.mark.parametrize("content", [GLOVE, zipped(glove=GLOVE)], ids=["plain", "zip"])
def test_a_terminal_shows_a_bar(reviews, monkeypatch, capsys, content):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    for progress in (False, True):
        assert len(read_vectors(reviews(content), {"food"}, 10, progress=progress)) == len(WORDS)
        assert ("word vectors" in capsys.readouterr().err) == progress
