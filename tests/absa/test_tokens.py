import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa.data.tokens import normalise, tokenize, words
from absa.readers.values import normalized
from tests.absa import toy

VISIBLE = st.characters(exclude_categories=["C"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's GOOD, isn't it?", "it 's good , is n't it ?"),
        ("We’d go, can’t wait...", "we 'd go , ca n't wait ..."),
        ("it 's not , do n't", "it 's not , do n't"),
        ("'sushi' $12.50\xa0take-out", "' sushi ' $ 12.50 take - out"),
        ("cafe\u0301 CAFÉ", "café café"),
        ("खाना अच्छा", "खाना अच्छा"),
        ("很好ok", "很 好 ok"),
        ("“so” – ‘so’ — so…", "\" so \" - ' so ' -- so ..."),
        ("\ufeff\x1b[1;32mgreen\x1b[0m\u200btea", "green tea"),
        (" \t", ""),
    ],
)
def test_words(text, expected):
    assert [token.word for token in tokenize(text)] == expected.split()


def test_a_term_that_begins_inside_a_word_splits_it():
    assert tokenize("myPhones", (2, 7)) == [("my", 0, 2), ("phone", 2, 7), ("s", 7, 8)]


@given(st.text(VISIBLE) | st.text("nt's. İ\u0301"), st.integers(0, 9), st.integers(0, 9))
def test_tokens_cover_the_text_in_order_and_respect_the_term(text, start, length):
    term = min(start, len(text)), min(start + length, len(text))
    tokens = tokenize(text, term)
    assert "".join(text[t.start : t.end] for t in tokens) == "".join(text.split())
    assert all(t.word == normalise(text[t.start : t.end]) for t in tokens)
    assert not any(t.start < edge < t.end for t in tokens for edge in term)


@given(st.text("nNt's’ ,.!1-É_\t\x1b[m好") | st.text("nNt's ,.!1-_\t\x1b[m"))
def test_the_shortcuts_change_no_token(text):
    tokens = tokenize(text)
    assert words(text) == [token.word for token in tokens]
    assert tokenize(text + "\né")[:-1] == tokens  # not ASCII, so it takes the long way


@given(st.text("ae\u0301\u0316\u0327\u0f73é한ﬁ", min_size=1), st.sampled_from(["NFC", "NFKC"]))
def test_a_long_text_is_normalised_as_unicode_says(text, form):
    assert normalized(form, text * 201) == unicodedata.normalize(form, text * 201)


def test_a_long_run_of_combining_marks_reaches_unicodes_quadratic_sort_in_order(monkeypatch):
    given, normalize = [], unicodedata.normalize
    monkeypatch.setattr(unicodedata, "normalize", lambda f, s: given.append(s) or normalize(f, s))
    assert words("x" + "\u0301\u0316" * 500) == ["x" + "\u0316" * 500 + "\u0301" * 500]
    assert not any("\u0301\u0316" in text for text in given)


def pairs(text):
    """A tokenizer for a script without spaces."""
    return re.findall(r"\S\S?", text)


def test_a_tokenizer_of_ones_own_keeps_offsets_and_the_terms_ends():
    assert tokenize("很好吃的 面", (3, 4), pairs) == [
        ("很好", 0, 2),
        ("吃", 2, 3),
        ("的", 3, 4),
        ("面", 5, 6),
    ]
    lowered = tokenize("İyi Tea tea", own=lambda text: text.lower().split())
    assert [token[1:] for token in lowered] == [(0, 3), (4, 7), (8, 11)]
    assert tokenize("a Teas", (2, 6), lambda text: [("Tea", 0, len(text))])[1] == ("tea", 2, 6)


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [
        (str.lower, "must return a list"),
        (lambda text: ["##s"], r"'##s', which does not come next .* \(word, start, end\)"),
        (lambda text: [101, 7], "a token is a word or"),
        (lambda text: [("far", 0, 999)], "a token is a word or"),
        ("jieba", "must be a function"),
    ],
)
def test_a_tokenizer_that_gives_no_tokens_of_the_text_is_refused(tokenizer, message):
    with pytest.raises(absa.InputError, match=message):
        absa.build("mn", toy.AWKWARD, tokenizer=tokenizer)


@pytest.mark.parametrize("model", ["m-at-lstm", "mn"])
def test_a_model_opens_only_with_the_tokenizer_that_it_was_trained_with(model, tmp_path):
    trained = toy.train(model, 12, tokenizer=pairs, epochs=1, test=toy.sentences(2))
    trained.save_pretrained(tmp_path / "own")
    assert "fo" in trained.schema.words
    assert {len(t.word) for p in trained.report.predictions for t in p.tokens} <= {1, 2}

    opened = absa.Classifier.from_pretrained(tmp_path / "own", tokenizer=pairs)
    predictions = opened.predict(toy.sentences(2))
    assert [p.probabilities for own in predictions for p in own] == [
        pytest.approx(p.probabilities, abs=1e-5) for p in trained.report.predictions
    ]
    absa.build(model, toy.AWKWARD).save_pretrained(tmp_path / "usual")
    for folder, tokenizer, message in (
        ("own", None, "tokenizer of your own"),
        ("own", str.split, "splits text differently"),
        ("usual", pairs, "built-in tokenizer"),
    ):
        with pytest.raises(absa.InputError, match=message):
            absa.Classifier.from_pretrained(tmp_path / folder, tokenizer=tokenizer)
