"""Where `analyse` cuts reviews and sentences."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absa.analysis.clauses import clauses
from absa.analysis.reviews import sentences


@pytest.mark.parametrize(
    ("sentence", "count"),
    [
        ("Good soup but rude staff.", 2),
        ("Lovely patio, rude staff.", 2),
        ("While the soup was hot, nobody came to our table.", 2),
        ("The soup was delicious - the staff were awful", 2),
        ("Great soup and terrible service.", 2),
        ("Great soup and lovely, kind staff - what a night.", 1),
        ("the soup was great the staff were rude", 2),
        ("This great soup is too salty", 1),
        ("But the soup was good.", 1),
        ("It was good, though.", 1),
        ("I ate the butter and my bread.", 1),
        ("菜很好吃，但是服务很差。", 2),
    ],
)
def test_a_sentence_is_cut_where_its_opinion_may_turn(sentence, count):
    assert len(clauses(sentence)) == count


def test_a_written_score_is_read_as_a_word_in_a_clause_of_its_own():
    found = clauses("Food 9/10 service 1 out of 5, price 3/5")
    assert found == [("Food excellent", 1), ("service terrible,", -1), ("price average", 0)]


@pytest.mark.parametrize("sentence", ["Food was 3/5 at best", "Bland 3/5", "We came on 3/5."])
def test_a_middling_score_decides_nothing_against_the_words(sentence):
    assert [clause.side for clause in clauses(sentence)] == [None]


@pytest.mark.parametrize(
    ("sentence", "read"),
    [
        ("It was 1/2 the price.", "It was a great price."),
        ("The same at a third of the cost", "The same at a great price"),
        ("They refunded half the price.", "They refunded half the price."),
    ],
)
def test_a_fraction_of_the_price_is_a_bargain(sentence, read):
    assert clauses(sentence) == [(read, None)]


def test_pros_and_cons_keep_their_headings():
    found = sentences(
        "So so.\n**Pros:**\r\n- soup\r\nCons\n* staff. Really\n* price\nWe left.", "en"
    )
    assert [[clause.text for clause in clauses(each)] for each in found] == [
        ["So so."],
        ["Great: soup"],
        ["Disappointing: staff. Really", "Disappointing: price"],
        ["We left."],
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["but ", "a ", "word, ", ";", "x" * 200, "，但", "\n"]), max_size=30)
)
def test_clauses_are_short_and_lose_nothing(parts):
    sentence = "".join(parts)
    found = [clause.text for clause in clauses(sentence)]
    assert "".join("".join(found).split()) == "".join(sentence.split())
    assert max(map(len, found)) <= 300
