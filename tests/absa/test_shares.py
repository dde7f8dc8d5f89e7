"""Shares that allow for a model's mistakes, from the audit to the page."""

import csv
import json
import pickle
import random
import re
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import absa
from absa import Aspect, Sentence
from absa.cli.report import reporting
from absa.data.examples import Example
from absa.data.tokens import tokenize
from absa.evaluation.audit import Audit, review_keys
from absa.evaluation.significance import share_interval
from absa.inference import evidence
from absa.inference.rows import attended
from absa.report.findings import Figures, Findings, Share
from absa.report.rendering import page
from absa.report.tally import COMPLAINTS, PRAISE, Opinion, Reading, Tally
from absa.training import verdict
from absa.training.blending import folds_of
from tests.absa import toy
from tests.absa.applying import output, write_csv

CATEGORIES, LABELS = ["a", "b", "c"], ["negative", "positive"]
SIDES = {"negative": COMPLAINTS, "positive": PRAISE}
RATES = np.array([[0.06, 0.3], [0.02, 0.1], [0.003, 0.05]])  # in a sentence


def simulated(draw, reviews, rates=RATES, bias=(-1.0, 0.0, 1.0)):
    """The truth in reviews of three sentences, and a model that is off in each category."""
    truth = draw.random((reviews, 3, *rates.shape)) < rates
    logits = 2.5 * truth + draw.normal(size=truth.shape) - 3 + np.array(bias)[:, None]
    return truth, 1 / (1 + np.exp(-logits))


def audited(truth, chances, whole=True):
    flat = (each.reshape(-1, *each.shape[2:]) for each in (chances, truth))
    reviews = np.arange(len(truth)).repeat(3) if whole else None
    return Audit.of(CATEGORIES, LABELS, ["some words"] * 3 * len(truth), *flat, reviews)


def tallied(audit, chances, groups=None, text="some words"):
    tally = Tally(SIDES, groups and "group", audit)
    for number, review in enumerate(chances):
        tally.add([Reading(text, None, [], each) for each in review], groups and groups[number])
    return Findings(tally)


def cells(figures, truth):
    """Each share beside the true one."""
    true = truth.any(1).mean(0)
    return [
        (figures.share(c, SIDES[x]), true[i, j])
        for i, c in enumerate(CATEGORIES)
        for j, x in enumerate(LABELS)
    ]


@pytest.mark.parametrize(("labelled", "whole"), [(15, True), (80, True), (80, False)])
def test_intervals_cover_and_beat_the_labelled_reviews_alone(labelled, whole):
    draw, covers, widths = np.random.default_rng(0), [], []
    truth, chances = simulated(draw, 600)
    for _ in range(12):
        known = simulated(draw, labelled)
        if (found := tallied(audited(*known, whole), chances)).doubt:
            continue
        alone = (share_interval(int(n), labelled) for n in known[0].any(1).sum(0).flat)
        for ((_, (low, high)), true), (least, most) in zip(
            cells(found.all, truth), alone, strict=True
        ):
            covers.append(low <= true <= high)
            widths.append((high - low, most - least))
    own, alone = np.mean(widths, 0)
    assert (len(covers) >= 60, np.mean(covers) >= 0.88, own < alone) == (True, True, True)


def test_a_groups_interval_reaches_a_difference_that_the_model_blurs():
    draw = np.random.default_rng(0)
    parts = [simulated(draw, 400, RATES * factor) for factor in (0.3, 1.7)]
    chances = np.concatenate([own for _, own in parts])
    covers = []
    for _ in range(5):
        found = tallied(audited(*simulated(draw, 500)), chances, ["calm"] * 400 + ["cross"] * 400)
        for name, (truth, _) in zip(("calm", "cross"), parts, strict=True):
            covers += [x[0] <= true <= x[1] for (_, x), true in cells(found.group(name), truth)]
    assert np.mean(covers) >= 0.88
    assert found.group("calm").share("a", PRAISE).value < found.all.share("a", PRAISE).value


def test_groups_that_differ_by_chance_get_intervals_little_wider_than_the_model_needs():
    draw = np.random.default_rng(0)
    truth, chances = simulated(draw, 600)
    found = tallied(audited(*simulated(draw, 300)), chances, [*"uvwxyz"] * 100)
    own = [cell for at, x in enumerate("uvwxyz") for cell in cells(found.group(x), truth[at::6])]
    alone = [np.diff(share_interval(round(100 * true), 100)) for _, true in own]
    assert np.mean([low <= true <= high for (_, (low, high)), true in own]) >= 0.88
    assert np.mean([high - low for (_, (low, high)), _ in own]) < 1.25 * np.mean(alone)


def test_a_group_holds_no_more_opinions_than_all_the_reviews_may():
    draw = np.random.default_rng(0)
    chances = np.concatenate([simulated(draw, 100)[1] * factor for factor in (0.5, 1)])
    found = tallied(audited(*simulated(draw, 20)), chances, ["low"] * 100 + ["high"] * 100)
    for key, share in found.group("high").shares.items():
        assert 100 * share.most <= 200 * found.all.shares[key].most + 1e-9


def test_a_small_shift_is_named_and_its_side_reaches_further():
    draw = np.random.default_rng(0)
    audit = audited(*simulated(draw, 1000))
    same, found = (tallied(audit, simulated(draw, 1000, RATES * [x, 1])[1]) for x in (1, 1.7))
    assert (len(same.cautions), len(found.cautions)) == (0, 1)
    value, (low, high) = found.all.share("a", COMPLAINTS)
    usual = same.all.share("a", COMPLAINTS)
    assert high - value > 2 * (usual.most - usual.value)
    assert value - low == pytest.approx(usual.value - usual.interval[0], rel=0.2)
    assert "have more complaints than the labelled ones" in page(found, "")


def test_a_shift_is_named_in_the_terminal_too(tmp_path, caplog):
    draw = np.random.default_rng(0)
    flags = {"out": tmp_path / "report.html", "title": "", "overwrite": False}
    with reporting(Namespace(**flags, csv=None, by=None, praise=None, complaint=None), []) as tally:
        tally.audit = audited(*simulated(draw, 1000))
        for review in simulated(draw, 1000, RATES * [1.7, 1])[1]:
            tally.add(Reading("some words", None, [], each) for each in review)
    assert "have more complaints than the labelled ones" in caplog.text


def test_being_right_about_a_few_labelled_opinions_is_not_taken_for_skill():
    draw = np.random.default_rng(0)
    truth, chances = simulated(draw, 30)
    truth[:, :, 0, 0] = np.arange(90).reshape(30, 3) % 30 == 0  # three complaints, all found
    chances[:, :, 0, 0] = np.where(truth[:, :, 0, 0], 0.99, 0.001)
    found = tallied(audited(truth, chances), np.concatenate([chances] * 10))
    width = np.diff(found.all.share("a", COMPLAINTS).interval)
    assert 0.65 < width / np.diff(share_interval(3, 30)) < 1


def test_a_labelled_sentence_is_quoted_last_and_only_as_it_was_labelled():
    tally, right = Tally(SIDES, None), [("a", "negative")]
    for text, chance, labels in (("Learnt", 0.99, right), ("Denied", 0.99, []), ("New", 0.8, None)):
        tally.add([Reading(text, None, [Opinion("a", "negative", chance)], None, labels)])
    tally.add([Reading("Missed", None, [], None, right)])
    quoted = [(each.text, each.labelled) for each in tally.samples["a", COMPLAINTS].typical(3)]
    assert quoted == [("New", False), ("Learnt", True), ("Missed", True)]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(8, 30), st.sampled_from([5, 20, 1000]), st.booleans())
def test_a_share_lies_in_its_interval_whatever_the_audit(seed, labelled, factor, whole):
    draw = np.random.default_rng(seed)
    truth, chances = simulated(draw, labelled, RATES * factor)
    chances = chances.round(seed % 3)
    audit = evidence.unpacked(evidence.packed(audited(truth, chances, whole)))
    found = tallied(audit, np.concatenate([chances] * 20), [*"xyy"] * 200)
    for figures in (found.all, found.group("x")):
        assert len(figures.shares) == 9
        assert all(0 <= low <= x <= high <= 1 for x, (low, high) in figures.shares.values())


@pytest.mark.parametrize(
    ("reviews", "factor", "text", "why"),
    [
        (200, 1, "quite another matter", "other words"),
        (200, [[8, 1]], "some words", "far more in them that counts as complaints"),
        (5, 1, "some words", "too few"),
    ],
)
def test_reviews_unlike_the_labelled_ones_get_no_interval(reviews, factor, text, why):
    draw = np.random.default_rng(0)
    chances = simulated(draw, reviews, RATES * factor)[1]
    found = tallied(audited(*simulated(draw, 200)), chances, text=text)
    assert why in found.doubt
    assert found.all.share("a", PRAISE).interval is None


@pytest.mark.parametrize(
    ("labelled", "factor", "why"), [(2, 5, "Too few labelled"), (50, [[1, 0]], "no praise")]
)
def test_labels_that_cannot_measure_a_side_give_no_interval(labelled, factor, why):
    draw = np.random.default_rng(0)
    audit = audited(*simulated(draw, labelled, RATES * factor))
    assert why in tallied(audit, simulated(draw, 50)[1]).doubt


def test_blank_reviews_only_dilute_the_shares():
    draw = np.random.default_rng(0)
    found = tallied(audited(*simulated(draw, 50)), simulated(draw, 50)[1], ["some"] * 50)
    for _ in range(50):
        found.tally.add([Reading(" ", None, [], np.zeros(RATES.shape))], "none")
    diluted = Findings(found.tally)
    halves = [x / 2 for x in found.all.share("a", PRAISE).interval]
    assert diluted.all.share("a", PRAISE).interval == pytest.approx(halves)
    assert diluted.group("none").share("a", PRAISE).value == 0


@pytest.mark.parametrize(
    ("dates", "groups"),
    [
        (["01.02.2024", "3.2.2024 10:30", "01.03.2024"], {"2024-02": 2, "2024-03": 1}),
        (["01/02/2024", "13/02/2024", ""], {"2024-02": 2, "(blank)": 1}),
        (["01/02/2024", "1/13/2024, 9:05 PM"], {"2024-01": 2}),
        (["01/02/2024", "03/02/2024"], {"01/02/2024": 1, "03/02/2024": 1}),
    ],
)
def test_dates_with_the_year_last_go_by_month_if_they_show_which_it_is(dates, groups):
    found = tallied(None, np.zeros((len(dates), 1, 1)), dates)
    assert {name: found.group(name).reviews for name in found.tally.groups} == groups
    assert ("which number is the month" in page(found, "")) == ("01/02/2024" in groups)


def test_a_ranking_leaves_open_the_places_that_chance_may_decide():
    values = {"a": 0.5, "b": 0.2, "c": 0.18}
    figures = Figures(1, {(c, PRAISE): Share(x, (x - 0.05, x + 0.05)) for c, x in values.items()})
    assert [figures.places(c, PRAISE) for c in values] == [(1, 1), (2, 3), (2, 3)]


@pytest.mark.parametrize(
    ("ids", "keys"),
    [("7:0 7:1 8:0", ["7", "7", "8"]), ("x x y", ["x", "x", "y"]), ("1 2 3", None)],
)
def test_ids_put_the_sentences_of_a_review_together(ids, keys):
    assert review_keys([Sentence("", id=id) for id in ids.split()]) == keys


@pytest.mark.parametrize(("reviews", "expected"), [(10, [0, 0, 1, 1]), (1, [0, 1, 2, 3])])
def test_a_review_is_held_out_whole_unless_too_few_are_named(reviews, expected):
    sentences = [Sentence(str(i), id=str(i // 2 % reviews)) for i in range(20)]
    assert folds_of([Example(each, (), ()) for each in sentences])[:4].tolist() == expected


def test_a_sure_label_is_not_quoted_for_a_doubtful_category():
    audit = replace(
        audited(*simulated(np.random.default_rng(0), 20)), calibration=np.eye(2)[:, [0, 0]]
    )
    tally = Tally(SIDES, None, audit)
    for text, chance in (("Likely", 0.6), ("Doubtful", 0.15)):
        chances = np.tile([chance, 0.01], (3, 1))
        tally.add([Reading(text, None, [Opinion("a", "negative", 0.95)], chances)])
    assert [each.text for each in tally.samples["a", COMPLAINTS].typical(3)] == ["Likely"]


def test_only_sure_opinions_are_quoted_and_no_joining_word_is_attended():
    tally = Tally(SIDES, None)
    for text, confidence in (("Rude and slow", 0.9), ("Perhaps slow", 0.55)):
        tally.add(
            [Reading(text, None, [Opinion("a", "negative", confidence, ["and", "slow", ","])])]
        )
    (quotation,) = tally.samples["a", COMPLAINTS].typical(3)
    assert (quotation.text, quotation.words) == ("Rude and slow", ["slow"])
    text = "And , not rude"
    assert attended(text, tokenize(text), [0.25] * 4) == ["rude", "not"]


def reviews(count, seed):
    """Reviews of three sentences. A complaint is rare, and its word is mostly missing."""
    draw = random.Random(seed)
    for number in range(3 * count):
        name, label = draw.choice(sorted(toy.OPINIONS)), LABELS[draw.random() > 0.2]
        word = toy.OPINIONS[name][label] if draw.random() < 0.5 else "there"
        aspects = [Aspect(category=name, label=label)] if draw.random() < 0.7 else []
        text = f"The {name} was {word}" if aspects else "We came by bus"
        yield Sentence(
            f"{text} {' '.join(draw.sample(toy.FILLERS, 3))}.", aspects, id=str(number // 3)
        )


NEW = list(reviews(200, 1))
TEXTS = [" ".join(each.text for each in NEW[i : i + 3]) for i in range(0, len(NEW), 3)]


@pytest.fixture(scope="module")
def model():
    return absa.train("m-can-2ro", list(reviews(100, 0)), hidden_size=8, embedding_size=8, epochs=2)


@pytest.fixture
def predicted(model, tmp_path, monkeypatch, capsys):
    """The rows of found.csv, with their header."""
    monkeypatch.chdir(tmp_path)
    model.save_pretrained("model")
    write_csv("new.csv", ["text"], *zip(TEXTS))
    output(capsys, "predict", "model", "new.csv", "--out", "found.csv")
    return list(csv.reader(Path("found.csv").read_text("utf-8-sig").splitlines()))


def report(capsys, name):
    """The top of the page, and the sheet."""
    output(capsys, "report", name, "--overwrite")
    top = re.search("<header>(.*)</header>", Path("report.html").read_text("utf-8"), re.DOTALL)[1]
    return top, list(csv.DictReader(Path("report.csv").read_text("utf-8-sig").splitlines()))


def test_train_predict_and_report_find_the_complaints_that_the_labels_miss(predicted, capsys):
    top, sheet = report(capsys, "found.csv")
    assert "as measured on 100 labelled reviews" in top
    for row in sheet:
        wanted = Aspect(category=row["category"], label="negative")
        true = len({each.id for each in NEW if wanted in each.aspects}) / len(TEXTS)
        assert float(row["complaints_low"]) <= true <= float(row["complaints_high"])
    output(capsys, "predict", "model", "new.csv", "--out", "found.jsonl", "--chunk", "7")
    assert report(capsys, "found.jsonl") == (top, sheet)


def test_training_sentences_are_quoted_only_where_there_is_no_other(model):
    learnt, new = ([each.text for each in own] for own in (reviews(100, 0), NEW))
    audit = evidence.unpacked(evidence.packed(model.audit))
    assert all(audit.may_have_learnt(text.upper()) for text in learnt)
    others = [audit.may_have_learnt(f"Ring me on {number}.") for number in range(1000)]
    assert 0.05 < np.mean(others) < 0.2  # so the audit confirms no guess at a private sentence

    tally, chances = Tally(SIDES, None, audit), np.tile([0.9, 0.0], (len(audit.categories), 1))
    for texts, confidence in ((learnt, 0.99), (set(new) - set(learnt), 0.8)):
        opinions = [Opinion(audit.categories[0], "negative", confidence)]
        tally.add(Reading(text, None, opinions, chances) for text in sorted(texts))
    quoted = {each.text for each in tally.samples[audit.categories[0], COMPLAINTS].typical(3)}
    assert (len(quoted), quoted & {*learnt}) == (3, set())


def test_the_evidence_survives_a_workbook_and_files_that_follow_one_another(predicted, capsys):
    import xlsxwriter

    with xlsxwriter.Workbook("found.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(predicted):
            sheet.write_row(number, 0, row)
    assert report(capsys, "found.xlsx") == report(capsys, "found.csv")
    assert "as measured" in report(capsys, write_csv("twice.csv", *predicted, *predicted[1:]))[0]


def test_a_label_that_the_reader_respells_is_no_change():
    assert evidence.checksum([("Food", "POS")]) == evidence.checksum([("food", "positive")])


EDITS = {
    "no evidence": lambda rows: [row[:-2] for row in rows],
    "no first row": lambda rows: rows[:1] + rows[2:],
    "no blank rows": lambda rows: rows[:2] + [row for row in rows[2:] if row[2]],
    "a label": lambda rows: [
        [x.replace("positive", "negative") for x in r] if i > 9 else r for i, r in enumerate(rows)
    ],
    "a short cell": lambda rows: [[cell[:200] for cell in row] for row in rows],
    "other rows": lambda rows: [*rows, ["x", "Fine", "food", "positive", *[""] * 5, "201", "", ""]],
}


@pytest.mark.parametrize("edit", EDITS)
def test_evidence_that_is_lost_or_outdated_is_missed_loudly(predicted, capsys, caplog, edit):
    top, sheet = report(capsys, write_csv("edited.csv", *EDITS[edit](predicted)))
    assert "no intervals" in top
    assert "no intervals" in caplog.text
    assert {row["praise_low"] for row in sheet} == {""}


def test_a_network_alone_is_audited_on_dev_and_the_papers_recipe_is_not():
    data, small = list(reviews(20, 0)), toy.small("m-can-2ro", epochs=1)
    alone = absa.train("m-can-2ro", data, **small)
    assert alone.audit.sentences.count == alone.report.metrics["data"]["dev"]["sentences"]
    assert absa.train("m-can-2ro", data, recipe="paper", **small).audit is None


def test_sentences_that_were_chosen_for_labelling_measure_nothing():
    data = [replace(each, chosen=int(each.id) >= 8) for each in reviews(20, 0)]
    assert absa.train("m-can-2ro", data, hidden_size=8, epochs=1).audit.reviews.count == 8


def test_the_audit_is_saved_and_pickled_and_holds_only_numbers(model, tmp_path):
    model.save_pretrained(tmp_path)
    for copy in (absa.Classifier.from_pretrained(tmp_path), pickle.loads(pickle.dumps(model))):
        assert copy.audit.to_json() == model.audit.to_json()
    stored = json.loads((tmp_path / "audit.json").read_text())
    assert stored.pop("languages") == ["en"]
    assert not re.search("[a-df-z]", json.dumps([*stored.values()][2:]))


def test_a_rare_label_is_favoured_where_the_category_is_found_but_made_no_surer(model):
    texts = [f"The staff was there {own}." for own in ("so very always", "friendly")]
    favouring = replace(model, blend=replace(model.blend, label_bias=[99.0, 0.0]))
    for text in texts:
        ((found,),), ((named,),) = favouring.predict([text]), model.predict([text], aspects="staff")
        chance = named.probabilities["negative"]
        assert (found.label, named.probability) == ("negative", None)
        assert found.probabilities["negative"] == pytest.approx(max(chance, 0.5), abs=0.01)
        assert found.probability <= found.probabilities["negative"] + 1e-4
    assert found.probability < 0.2
    assert model.blend.label_bias[0] > model.blend.label_bias[1] == 0
    assert model.predict(["The staff were rude."])[0][0].label == "negative"


def test_the_probability_of_a_found_opinion_is_how_often_it_is_right(model):
    found = model.predict([each.text for each in NEW])
    rows = [
        (own.probability, Aspect(category=own.aspect, label=own.label) in sentence.aspects)
        for sentence, every in zip(NEW, found, strict=True)
        for own in every
    ]
    for half in np.array_split(sorted(rows), 2):
        assert half[:, 0].mean() == pytest.approx(half[:, 1].mean(), abs=0.08)


@pytest.mark.parametrize("rate", [0.5, 1.7])
def test_intervals_cover_after_a_shift(rate):
    draw, covers = np.random.default_rng(0), []
    for _ in range(15):
        truth, chances = simulated(draw, 100, RATES * [rate, 1])
        found = tallied(audited(*simulated(draw, 300)), chances)
        covers += [x[0] <= true <= x[1] for (_, x), true in cells(found.all, truth) if x]
    assert (len(covers) > 60, np.mean(covers) >= 0.88) == (True, True)


def test_the_verdict_names_a_label_that_is_seldom_found():
    labels = {"bad": (30, 0.1), "good": (90, 0.8), "odd": (3, 0.0)}
    scores = {
        "labels": {k: {"aspects": n, "recall": 1, "found": x} for k, (n, x) in labels.items()}
    }
    judged = {"model": 0.7, "majority": 0.2, "bag_of_words": 0.5}
    judged |= {"recall": verdict.recalls(scores), "missed": verdict.missed(scores)}
    expected = "the model finds only 10% of what is bad; things to try: more rows"
    assert verdict.advice(judged, ["more rows"]) == expected
