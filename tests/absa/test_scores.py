"""Written scores, and answers that say nothing."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absa.data.lexicon import says_nothing
from absa.data.scores import scored


@pytest.mark.parametrize(
    ("text", "sides"),
    [
        ("Service: 2/10", [-1]),
        ("service:2/10.", [-1]),
        ("food 1 out of 5", [-1]),
        ("9/10", [1]),
        ("0/10 would not recommend", [-1]),
        ("10/10 service!", [1]),
        ("Room (4,5 / 5), breakfast 3/5", [1, 0]),
        ("Food 9/10 drinks 2/10", [1, -1]),
        ("Two stars for the soup.", [-1]),
        ("I would give it 1 of 5 stars", [-1]),
        ("1.0 out of 5 stars Broke at once", [-1]),
        ("Essen: 2 von 10", [-1]),
        ("Food ★★★★★ Staff ★★☆☆☆", [1, -1]),
        ("Staff: ⭐", [-1]),
        ("Food 👍🏽 staff😡😡", [1, -1]),
        ("Would be 5 stars if the soup were hot.", [-1]),
        ("Who gave this 5 stars?", [-1]),
        ("It used to be 9/10.", [-1]),
        ("I would give it 10/10 if I could.", [1]),
        ("Service gets 2/10 today", [-1]),
        ("I rate the food 2 out of 10 honestly", [-1]),
        ("A solid 4/5 tonight", [1]),
        ("2/10: rude staff", [-1]),
    ],
)
def test_a_score_praises_or_complains_by_its_number(text, sides):
    assert [score.side for *_, score in scored(text)] == sides


@pytest.mark.parametrize(
    "text",
    [
        "Drinks are 1/2 price.",
        "Open 24/7.",
        "We came on 2/10.",
        "Visited 3/5, and loved it.",
        "2/10/2024: a fine night",
        "Booked 2024/2/10",
        "02/10 - a fine night",
        "It is 1/5 of the price.",
        "It is 1/10 the price.",
        "2 out of 10 eggs were broken.",
        "It is late 9 out of 10 times.",
        "Only 2/10 broke.",
        "A two star hotel with a 5-star view.",
        "It is not five stars.",
        "My pain is 1/10 now.",
        "It costs $4/5.",
        "I am one of five.",
        "Lovely ⭐",
        "2/10: we had a lovely dinner.",
        "Went there 1/10 and the food was great.",
        "It gets 9 out of 10 questions wrong.",
        "Each child gets 1/5 of a pizza.",
        "Wonderful 2 star Michelin food.",
    ],
)
def test_a_date_a_fraction_or_a_count_is_no_score(text):
    assert scored(text) == []


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["food ", "2", "/", "10", " ", ",", " out of 5", "★", "☆", "👎"])))
def test_the_phrases_of_scores_tile_the_text(parts):
    found = scored(text := "".join(parts))
    assert "".join(text[start:end] for start, end, _ in found) == text * bool(found)
    assert all(a <= x.start < x.end <= b and 0 <= x.part <= 1 for a, b, x in found)


@pytest.mark.parametrize(
    "text", ["n/a", "N.A.", "None!", "No comment", "nothing really, thanks", "Cons: none", "--"]
)
def test_a_non_answer_says_nothing(text):
    assert says_nothing(text)


@pytest.mark.parametrize("text", ["No wifi.", "Nothing works.", "Nothing special", "Nasty", ":("])
def test_a_short_complaint_says_something(text):
    assert not says_nothing(text)
