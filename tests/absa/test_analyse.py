"""The example in the docstring of `absa.analyse` is the one test of the real models."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import absa
from absa.analysis import proposal, run, study, topics
from absa.analysis.encoders import Encoders
from absa.analysis.evidence import Evidence
from absa.analysis.head import Head, prior_of
from absa.analysis.labelled import Labelled
from absa.analysis.reviews import read_reviews
from absa.analysis.stars import stars_of
from absa.io.progress import Progress
from tests.absa import analysing
from tests.absa.analysing import NOUNS, ODDS, Lexicon, flat, invent, table, texts
from tests.absa.applying import HOSTILE, output, refusal, write_csv

folder, lexicon, models = analysing.folder, analysing.lexicon, analysing.models


@pytest.fixture
def no_models(monkeypatch):
    monkeypatch.setattr(run, "Encoders", None)


def test_labels_correct_the_shares_and_give_them_intervals(lexicon):
    reviews = invent(400)
    found = absa.analyse(texts(reviews), flat(invent(60, seed=1)))
    assert found.doubt is None
    assert {row["category"] for row in found.shares} == {*NOUNS}
    for row in found.shares:
        complaint = absa.Aspect(category=row["category"], label="negative")
        true = np.mean([any(complaint in each.aspects for each in own) for own in reviews])
        assert row["complaints_low"] < true < row["complaints_high"]
        assert row["complaints_share"] == pytest.approx(true, abs=0.05)


def test_labelled_reviews_among_those_reported_count_by_their_labels(lexicon):
    reviews = invent(120)
    inside, outside = (absa.analyse(texts(reviews), flat(x)) for x in (reviews[:95], invent(95, 1)))
    for own, other in zip(*(sorted(x.shares, key=str) for x in (inside, outside)), strict=True):
        wanted = absa.Aspect(category=own["category"], label="negative")
        true = [any(wanted in each.aspects for each in review) for review in reviews]
        assert sum(true[:95]) / 120 - 1e-5 <= own["complaints_low"] <= np.mean(true)
        assert np.mean(true) <= own["complaints_high"]
        widths = [row["complaints_high"] - row["complaints_low"] for row in (own, other)]
        assert widths[0] < widths[1] / 2


@pytest.mark.parametrize(("id", "warned"), [("review {}:1", False), ("{}", True)])
def test_a_sheet_is_known_to_have_kept_its_sentences_without_opinions(lexicon, id, warned):
    kept = (each for each in flat(invent(60, seed=1)) if each.aspects)
    labels = [replace(each, id=id.format(number)) for number, each in enumerate(kept)]
    found = absa.analyse([each.text for each in flat(invent(30)) if each.aspects], labels)
    assert (found.doubt, "are too high" in found.page()) == (None, warned)


def test_without_labels_the_page_says_so_and_has_no_intervals(lexicon, capsys):
    write_csv("hostile.csv", ["text", "by"], [f"The staff rude {HOSTILE[:15]}", HOSTILE], ["", "x"])
    flags = "--categories", f"service: staff, waiters; {HOSTILE[:9]}", "--opinions", "found.csv"
    output(capsys, "analyse", "hostile.csv", "--by", "by", *flags)
    page = Path("report.html").read_text("utf-8")
    assert "no intervals" in page
    assert "model-labelled" in page
    assert "left out: 1" in page
    assert "<script" not in page
    assert {(row["category"], row["complaints_low"]) for row in table("report.csv")} == {
        ("service", ""),
        (f"'{HOSTILE[:9]}", ""),
    }
    assert [(row["aspect"], row["label"]) for row in table("found.csv")] == [
        ("service", "negative")
    ]


def test_a_data_frame_goes_in_and_comes_out(lexicon):
    import pyarrow

    frame = pyarrow.table({"text": texts(invent(6)), "branch": ["N", "S"] * 3})
    found = absa.analyse(frame, categories={"food": "pizza"}, by="branch")
    assert found.shares["group"][0].as_py() == "(all)"
    assert found.opinions["review_number"].to_pylist() == [n for n in range(1, 7) for _ in NOUNS]


def test_a_description_says_what_an_opaque_name_means(lexicon):
    found = absa.analyse(["The staff was rude."], categories=["K1: pizza", "K2: staff"])
    assert [(row["aspect"], row["label"]) for row in found.opinions] == [("K2", "negative")]


def test_a_category_is_no_likelier_for_lack_of_a_general_one(lexicon):
    def opinions(*more):
        found = absa.analyse(texts(invent(10)), categories=[*NOUNS, *more]).opinions
        return [row for row in found if row["aspect"] in NOUNS]

    assert opinions() == opinions("product") != []


def test_a_category_named_other_is_the_rest_and_not_the_word(lexicon):
    def found(name):
        own = ["Other than that, so tasty.", None]
        rows = absa.analyse(own, None, ["food", name]).opinions
        return [row["probability"] for row in rows]

    assert found("Other") == found("overall") != [None]


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("side", [0, 1])
def test_a_plain_opinion_that_fits_no_category_goes_to_the_rest(count, side):
    """The clauses are an opinion near no category, one about the second, and a plain statement."""
    tone, near, sign = torch.zeros(3, 17), torch.zeros(3, count, 10), 1 - 2 * side
    tone[:, 0] = 1
    tone[:2, 1:11] = torch.tensor([sign, 1, sign / 2, 0.3, 0.3, side, 1 - side, 0.5, 0.5, sign / 2])
    tone[2, 4:6] = -0.6
    near[1, 1, [2, 4, 5]] = 1
    x = Evidence(3, torch.arange(3), torch.zeros(3, 1), near, tone)
    prior = prior_of(["praise", "complaints"], classifies=False)
    counted = [(Head(x, prior, rest)(x) > 0.3).nonzero().tolist() for rest in (None, 0)]
    assert counted == [[[1, 1, side]], [[0, 0, side], [1, 1, side]]]


@pytest.mark.parametrize(
    ("names", "rest"),
    [(["food", "Overall"], 1), (["overall", "MISC"], 1), (["hotel", "FOOD#GENERAL"], None)],
)
def test_only_a_name_for_the_rest_takes_it(names, rest):
    encoders = Lexicon()
    found = topics.Topics(dict.fromkeys(names, ""), encoders, encoders.encode(["So cozy."]), "en")
    assert found.rest == rest


def test_the_rest_takes_nothing_from_other_categories_and_yields_to_labels(lexicon, monkeypatch):
    def found():
        own = ["The zip was horrible, rude.", *texts(invent(20))]
        other = absa.Sentence("So cozy.", [absa.Aspect(category="overall", label="positive")])
        both = None, [*flat(invent(20, seed=1)), other]
        plain, taught = (absa.analyse(own, x, [*NOUNS, "overall"]).opinions for x in both)
        return plain, [row for row in plain if row["aspect"] in NOUNS], taught

    with_rest = found()
    monkeypatch.setattr(topics, "_rest", lambda names: None)
    assert [a == b for a, b in zip(with_rest, found(), strict=True)] == [False, True, True]


def answering(monkeypatch, complaints):
    """Each review's three sentences get these chances of a complaint about each category."""

    def chances(self, x):
        own = torch.zeros(x.texts, len(self.categories), len(self.labels))
        own[..., self.labels.index("negative")] = torch.tensor(complaints).repeat(x.texts // 3, 1)
        return own

    monkeypatch.setattr(study.Study, "_chances", chances)


def test_faint_complaints_do_not_add_up_to_a_share_that_nothing_corrects(lexicon, monkeypatch):
    answering(monkeypatch, [[0.25, 0.1, 0.6], [0.25, 0.15, 0.0], [0.25, 0.1, 0.0]])
    found = absa.analyse(texts(invent(5)), categories=["a", "b", "c"])
    assert [(row["category"], row["complaints_share"]) for row in found.shares] == [
        ("c", 1),
        ("a", 0),
        ("b", 0),
    ]
    assert {row["aspect"] for row in found.opinions} == {"a", "b", "c"}  # as guesses


def test_a_threshold_lists_fewer_opinions_and_the_shares_keep_the_rest(lexicon, monkeypatch):
    answering(monkeypatch, [[0.9, 0.0], [0.0, 0.45], [0.0, 0.0]])
    fewer, every = (
        absa.analyse(texts(invent(1)), None, ["a", "b"], **own) for own in ({"threshold": 0.5}, {})
    )
    listed = [(row["aspect"], row["certainty"]) for row in fewer.opinions]
    assert listed == [("a", "likely"), (None, "uncertain"), (None, None)]
    assert [row["aspect"] for row in every.opinions] == ["a", "b", None]
    assert [row["complaints_share"] for row in fewer.shares] == [1, 1]
    assert fewer.shares == every.shares


@pytest.mark.parametrize("labels", [None, flat(invent(20, seed=1))])
def test_a_written_score_is_on_its_own_side_whatever_the_models_feel(lexicon, monkeypatch, labels):
    for word in ("average", "good", "poor"):
        monkeypatch.setitem(ODDS, word, -6)
    own = ["Pizza 3/5", "Pizza 6 out of 10", "Pizza 4/5", "Pizza 2/5", *texts(invent(10))]
    rows = absa.analyse(own, labels, ["food"], language="en").opinions
    assert {row["text"] for row in rows if row["label"] == "negative"} & {*own[:4]} == {own[3]}


def test_the_whole_takes_no_word_from_a_part_that_it_resembles():
    def embed(words):
        return Lexicon().embed([{"restaurant": "waiter"}.get(word, word) for word in words])

    names = ["service", "restaurant"]
    _, cues = topics._kin(names, names, torch.tensor([False, True]), embed)
    assert ["waiter" in own for own in cues] == [True, False]


def test_a_reviews_faint_complaints_are_guessed_once(lexicon, monkeypatch):
    answering(monkeypatch, [[0.06, 0.1, 0.6], [0.06, 0.15, 0.3], [0.06, 0.1, 0.2]])
    found = absa.analyse(texts(invent(1)), flat(invent(10, seed=1))).opinions
    assert [row["aspect"] for row in found] == ["service", "food", "service", None]


def test_categories_are_proposed_from_the_reviews_own_nouns(lexicon):
    found = absa.analyse(texts(invent(60)))
    assert {"pizza", "staff", "room"} <= {row["category"] for row in found.shares}
    assert "proposed" in found.page()


def test_the_thing_reviewed_is_one_category_and_only_nouns_name_the_others():
    said = "I love this kettle.", "The lid is loud.", "The basic lid leaked.", "They replaced it."
    worded = list(map(proposal._words, said * 5))
    assert proposal._wholes(worded) == ["kettle"]
    counts = Counter(word for own in worded for word in own)
    assert counts.keys() - proposal._not_nouns(worded, counts) == {"lid"}
    own = [*(each.text for each in flat(invent(30))), *said * 5]
    found = proposal.propose(own, torch.ones(len(own)), Lexicon().embed)
    assert (found["overall"], "kettle" in found) == ("kettle", False)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Kettles from Zentrix are loud, and the lid of my Zentrix sticks", {"zentrix"}),
        ("Der Kessel von Zentrix ist laut, und der Deckel klemmt", set()),
    ],
)
def test_a_brand_is_told_by_its_capital_unless_all_nouns_have_one(text, names):
    assert proposal._proper_names([text], re.findall(r"\w+", text.lower())) == names


def test_stars_settle_a_sentence_that_the_sentiment_model_cannot(lexicon):
    rows = [("The pizza was tasty.", 5), ("The pizza was bland.", 1)] * 20
    write_csv("rated.csv", ["text", "Stars"], *rows, ("The pizza was noisy.", 1))

    def chance(**options):
        request = run.Request("rated.csv", None, {"food": ""}, **options)
        sides, quiet = run.sides_of(None, None), Progress(False)
        own = request.study(*request.read(sides, quiet), sides, quiet)
        return list(own.answers())[-1].chances[0, 0, own.labels.index("negative")]

    assert chance() > 1.2 * chance(rating="")


@pytest.mark.parametrize("labels", [None, flat(invent(20, seed=1))])
def test_in_a_file_of_five_stars_only_a_plain_complaint_counts(lexicon, monkeypatch, labels):
    monkeypatch.setitem(ODDS, "die", -6)
    own = ["The pizza was tasty."] * 30 + ["The pizza was to die for.", "The pizza was bland."]
    write_csv("rated.csv", ["text", "stars"], *([text, 5] for text in own))

    def complaints(rating):
        options = {"rating": rating, "language": "en"}
        rows = absa.analyse("rated.csv", labels, ["food"], **options).opinions
        return {row["text"] for row in rows if row["label"] == "negative"}

    assert (complaints(""), complaints(None)) == ({*own[-2:]}, {own[-1]})


@pytest.mark.parametrize(
    ("moods", "ends"),
    [
        ({"5": 0.5}, [1]),
        ({"1": -0.5}, [-1]),
        ({"1.0 out of 5 stars": -0.5, "4.0 out of 5 stars": 0.3}, [-1, 0]),
        ({"★☆☆☆☆": -0.5, "★★★★★": 0.5}, [-1, 1]),
        ({"2": -0.5, "5": -0.2, "9,5": 0.5}, [-1, 0, 1]),
        ({"1": 0.5, "5": -0.5}, [0, 0]),  # a grade whose best is 1
        ({"1": 0.5}, [0]),  # a flag for "recommended"
        ({"0": 0.3, "5": 0.3}, [0, 0]),  # votes
        ({"5": 0.5, "55": 0.5, "99": 0.0}, [1, 0, 0]),  # a slip, and a code for no answer
        ({"12": -0.5, "60": 0.2, "95": 0.5}, [-1, 0, 1]),
        ({"good": 0.5, "bad": -0.5}, [0, 0]),
    ],
)
def test_the_ends_of_a_scale_count_where_the_reviews_bear_them_out(moods, ends):
    assert [own.end for own in stars_of([*moods.items()] * 10).values()] == ends


def test_each_listed_opinion_says_in_a_word_how_certain_it_is(lexicon, monkeypatch):
    answering(monkeypatch, [[0.9], [0.45], [0.25]])
    found = absa.analyse(texts(invent(1)), categories=["food"]).opinions
    assert [row["certainty"] for row in found] == ["likely", "uncertain", "unlikely"]


def test_a_sentence_that_says_nothing_has_no_opinion(lexicon, monkeypatch):
    monkeypatch.setitem(ODDS, "nothing", -60)
    found = absa.analyse(["The staff was rude. Cons: none. N/A"], categories=["overall", "service"])
    assert {row["text"] for row in found.opinions if row["label"]} == {"The staff was rude."}


def test_labels_on_whole_reviews_are_measured_on_whole_reviews(lexicon):
    labelled = invent(40, seed=1)
    aspects = ([aspect for each in review for aspect in each.aspects] for review in labelled)
    found = absa.analyse(texts(invent(20)), list(map(absa.Sentence, texts(labelled), aspects)))
    assert found.doubt is None
    assert {row["text"] for row in found.opinions} == {*texts(invent(20))}


def test_held_out_answers_know_nothing_of_their_own_reviews_labels(lexicon):
    reviews = invent(4)
    request = run.Request(texts(reviews), flat(reviews))
    sides, quiet = run.sides_of(None, None), Progress(False)
    own = request.study(*request.read(sides, quiet), sides, quiet)
    changed = torch.cat([~own.truth[:3], own.truth[3:]])
    before, after = (
        study.held_out(own.known, truth, own.prior, own.labelled.reviews)
        for truth in (own.truth, changed)
    )
    assert (before == after).flatten(1).all(1).tolist() == [True] * 3 + [False] * 9


def test_labelled_sentences_without_ids_are_traced_to_their_reviews():
    reviews = invent(30)
    read = read_reviews(list(map(absa.Sentence, texts(reviews))), language="en")
    retyped = [absa.Sentence(s.text.upper().rstrip("."), s.aspects) for s in flat(reviews[5:12])]
    whole, scattered = Labelled(retyped, read, ""), Labelled(retyped[::3], read, "")
    assert [home.number for home in whole.homes] == [n for n in range(6, 13) for _ in NOUNS]
    assert len(set(whole.random_reviews())) == 7
    assert scattered.random_reviews() is None


def test_a_large_file_goes_through_a_student_that_is_audited(models, monkeypatch, capsys):
    monkeypatch.setattr(study, "MOST_READ", 100)
    monkeypatch.setattr(study, "SAMPLE", 90)
    read, encode = [], Encoders._encode
    monkeypatch.setattr(
        Encoders, "_encode", lambda self, own: encode(self, read.extend(own) or own)
    )
    reviews, state = invent(80), torch.get_rng_state()
    names = {"embedder": models.embedder, "sentiment_model": models.sentiment}
    found = absa.analyse(texts(reviews), flat(reviews[:30]), **names)
    assert found.doubt is None
    assert "student" in found.page()
    assert found.shares[0]["reviews"] == 80
    assert 0 < len({*read} & {each.text for each in flat(reviews)}) <= 90
    assert {*read}.isdisjoint(each.text for each in flat(reviews[:30]))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        ([], ["--categories", "food,Food"], "a name of its own"),
        ([], ["--categories", "food: taste, portions"], "with a semicolon"),
        ([], ["--threshold", "50"], "from 0 to 1"),
        ([], ["--by", "city"], "no column 'city'"),
        ([], ["--rating-column", "stars"], "no column 'stars'"),
        ([], ["--csv", "reviews.csv", "--overwrite"], "also the input"),
        ([], ["--opinions", "reviews.csv", "--overwrite"], "also the input"),
        ([["Soup", "food", "positive"]], ["--csv", "own.csv", "--overwrite"], "also the input"),
        ([["Soup", "food", "good"]], [], "--praise and --complaint"),
        ([["Soup", "food", ""]], [], "no label; give it one"),
        ([["Tea", "food", "positive"], ["Soup", "food", "postive"]], [], "slip for 'positive'"),
        ([["Staff", "sevice", "positive"]], ["--categories", "Service"], "slip for 'service'"),
        ([["Soup", "food", "negative"]], [], "no label counts as praise"),
        ([["Soup", "food", "negative"]], ["--categories", "food,drinks"], "category 'drinks'"),
        ([["Soup", "", ""]], [], "has no category"),
    ],
)
def test_a_mistake_is_refused_before_any_download(no_models, capsys, labels, flags, message):
    if labels:
        flags = [*flags, "--labels", write_csv("own.csv", ["text", "category", "label"], *labels)]
    assert message in refusal(capsys, "analyse", "reviews.csv", "--quiet", *flags)


def test_an_answer_that_says_nothing_is_no_review():
    own = "None", " no comment. ", "N/A", "None of it worked.", "-", "Nope. Nothing to add!"
    found = read_reviews(list(map(absa.Sentence, own)), language="en")
    assert ([review.number for review in found.each], found.blank) == ([4], 5)


def test_a_complaint_is_not_quoted_against_its_stars(lexicon, monkeypatch):
    answering(monkeypatch, [[0.8], [0.0], [0.0]])
    rows = [("The pizza was odd. It was tasty. It was cozy.", 5)] * 20
    write_csv("rated.csv", ["text", "stars"], *rows)
    pages = [absa.analyse("rated.csv", categories=["food"], rating=x).page() for x in (None, "")]
    assert [" was odd" in page for page in pages] == [False, True]
    assert ["star ratings" in page for page in pages] == [True, False]


def test_unhappy_reviews_that_fit_no_category_are_counted(lexicon, monkeypatch):
    answering(monkeypatch, [[0.0]] * 3)
    own = ["It was rude. So bland. We left."] * 4 + ["It was tasty. So cozy. We left."] * 6
    lacks, has = (absa.analyse(own, categories=[name]).page() for name in ("food", "Overall"))
    assert ["4 reviews sound unhappy" in page for page in (lacks, has)] == [True, True]
    assert ["takes what fits no other" in page for page in (lacks, has)] == [True, False]
