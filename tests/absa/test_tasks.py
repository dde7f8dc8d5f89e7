import json
import pickle
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, Sentence
from absa.data import tasks
from absa.data.tasks import CONTEXT, TERM
from absa.data.tokens import tokenize
from tests.absa import toy


def test_a_task_is_still_its_name():
    task = absa.Architecture("own", "term", lambda vectors, schema: None).task
    assert task.plural == "aspect terms"
    assert (task, f"{task:<5}", repr(task), json.dumps(task)) == (
        "term",
        "term ",
        "'term'",
        '"term"',
    )
    assert {"term": 1}[task] == 1
    assert pickle.loads(pickle.dumps(task)).has_spans
    assert deepcopy(task) == task
    with pytest.raises(absa.InputError, match="task must be category or term"):
        absa.Architecture("own", ["term"], lambda vectors, schema: None)


@given(st.lists(st.sampled_from(["pie", "teacup", "é", "good"]), min_size=4), st.data())
def test_a_term_is_read_with_the_tokens_around_it(monkeypatch, words, data):
    monkeypatch.setattr(tasks, "CONTEXT", 3)
    text = " ".join(words)
    start = data.draw(st.sampled_from([i for i, c in enumerate(text) if c != " "]))
    span = start, data.draw(st.integers(start + 1, len(text)))
    whole = tokenize(text, span)
    inside = [i for i, token in enumerate(whole) if span[0] <= token.start < span[1]]
    ((_, tokens),) = TERM.rows(text, [Aspect(span=span)], None)
    first = whole.index(tokens[0])
    assert tokens == whole[first : first + len(tokens)]
    # The rest of a word that the term splits comes on top of the context.
    assert min(inside[0], 3) <= inside[0] - first <= 4
    assert min(len(whole) - 1 - inside[-1], 3) <= first + len(tokens) - 1 - inside[-1] <= 4


@pytest.mark.parametrize("model", ["mn", "tnet-att"])
def test_a_long_text_costs_each_term_a_bounded_number_of_tokens(model, monkeypatch):
    classifier, read, split = absa.build(model, toy.AWKWARD, **toy.small(model, 4)), [], []
    classifier.module.register_forward_pre_hook(lambda _, given: read.append(len(given[0].words)))
    monkeypatch.setattr(tasks, "tokenize", lambda *given: split.append(1) or tokenize(*given))
    text = ("pie " + "so " * 399) * 20
    (found,) = classifier.predict([Sentence(text)], aspects="pie")
    assert [p.span for p in found] == [(1201 * i, 1201 * i + 3) for i in range(20)]
    assert all(text[start:end] == word for p in found for word, start, end in p.tokens)
    assert max(len(p.attention) for p in found) == 2 * CONTEXT + 1
    assert sum(read) <= 20 * (2 * CONTEXT + 1)
    assert len(split) == 1
