"""Exports of annotation and survey tools."""

import json

import pytest

import absa
from tests.absa.test_corpora import reading
from tests.absa.test_tables import jsonl, table
from tests.absa.test_workbooks import workbook

TEXT = "The tent is roomy, but the zip sticks."
TENT, ROOMY, ZIP, STICKS = (4, 8), (12, 17), (27, 30), (31, 37)
TERMS = [(None, "tent", "positive"), (None, "zip", "negative")]
CATEGORIES = [("size", None, "positive"), ("build", None, "negative")]
BOTH = [("size", "tent", "positive"), ("build", "zip", "negative")]


def result(control, kind, tags, span=None):
    where = {"start": span[0], "end": span[1], "text": TEXT[slice(*span)]} if span else {}
    value = where | {kind: tags.split(",")}
    return {"id": str(span), "from_name": control, "to_name": "text", "type": kind, "value": value}


def spans(*tags, control="label", kind="labels"):
    return [
        result(control, kind, *each) for each in zip(tags, (TENT, ZIP, ROOMY, STICKS), strict=False)
    ]


def task(id, *annotations, **data):
    own = [each if isinstance(each, dict) else {"result": each} for each in annotations]
    return {"id": id, "annotations": own, "predictions": [], "data": {"text": TEXT, **data}}


def minimal(tasks):
    """JSON-MIN's rows, where a single choice stands bare, even if it is a span's."""
    for each in tasks:
        done = [a for a in each["annotations"] if not a.get("was_cancelled")]
        for number, annotation in enumerate(done or [{"result": []}], 1):
            controls = {}
            for own in annotation["result"]:
                value = own["value"]
                bare = len(value.get("choices", ())) == 1
                controls.setdefault(own["from_name"], []).append(
                    value["choices"][0] if bare else value
                )
            row = {k: v if len(v) > 1 or "labels" in v[0] else v[0] for k, v in controls.items()}
            about = {"annotator": 1, "annotation_id": number if done else "", "lead_time": 2.5}
            about["updated_at"] = annotation.get("updated_at", "")
            yield each["data"] | {"id": each["id"]} | row | about


def as_csv(tasks):
    rows = list(minimal(tasks))
    names = sorted({name for row in rows for name in row})
    cells = [[row.get(name, "") for name in names] for row in rows]
    return table([names, *([x if isinstance(x, str) else json.dumps(x) for x in r] for r in cells)])


EXPORTS = {"json": json.dumps, "json-min": lambda t: json.dumps(list(minimal(t))), "csv": as_csv}
EXPORTS["retyped"] = lambda t: (
    as_csv(t).replace("annotation_id", "Annotation ID").replace('"[', '" [')
)
POLARITIES = spans("Positive", "Negative", control="sentiment", kind="choices")
FORMS = {
    "polarities on spans": (spans("POS", "NEG"), TERMS),
    "pairs on spans": (spans("SIZE#Positive", "neg_build"), BOTH),
    "one choice for all spans": (
        spans("size", "build") + spans("Pos", "Pos", control="sentiment", kind="choices"),
        [BOTH[0], ("build", "zip", "positive")],
    ),
    "a span beside the text's polarity": (
        [*spans("POS"), result("sentiment", "choices", "Negative")],
        TERMS[:1],
    ),
    "one span's choice": (spans("size") + POLARITIES[:1], BOTH[:1]),
    "pairs as choices": ([result("aspects", "choices", "size - positive,build: neg")], CATEGORIES),
    "a control for each category": (
        [
            result("size", "choices", "Positive"),
            result("build_sentiment", "choices", "Negative"),
            result("price", "choices", "Not mentioned"),
        ],
        CATEGORIES,
    ),
    "a category and a polarity": (
        [result("category", "choices", "size"), result("sentiment", "choices", "Gut")],
        [("size", None, "gut")],
    ),
    "nothing": ([], []),
}
ONLY_IN_JSON = {
    "a choice for each term": (spans("Aspect", "Aspect") + POLARITIES, TERMS),
    "a choice for each category": (spans("size", "build") + POLARITIES, BOTH),
    "two choices for each term": (
        spans("Term", "Term")
        + POLARITIES
        + spans("size", "build", control="topic", kind="choices"),
        BOTH,
    ),
    "choices in another order": (spans("size", "build") + POLARITIES[::-1], BOTH),
    "a span without its choice": (
        spans("size", "build") + POLARITIES[1:],
        [("size", "tent", None), BOTH[1]],
    ),
}
FLAT = [name for name in EXPORTS if name != "json"]


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("form", FORMS)
def test_label_studio(reviews, export, form):
    results, expected = FORMS[form]
    content = EXPORTS[export]([task(7, results, title="Good", shop="Hill & Co")])
    ((text, aspects),) = reading(absa.read(reviews(content)))
    assert (text, sorted(aspects)) == (TEXT, sorted(expected))


def wrapped(form, pattern):
    """The CSV of a task, with each of its controls' cells put into the pattern."""
    results = FORMS[form][0]
    (row,) = minimal([task(7, results)])
    for name in {each["from_name"] for each in results}:
        row[name] = pattern.format(x if isinstance(x := row[name], str) else json.dumps(x))
    return table([[*row], [*map(str, row.values())]])


@pytest.mark.parametrize("pattern", ["<b>{}</b>&nbsp;", "**{}**", '<p class="a">`{}`</p>'])
@pytest.mark.parametrize("form", FORMS)
def test_markup_around_an_annotation_is_passed_over(reviews, form, pattern):
    ((_, aspects),) = reading(absa.read(reviews(wrapped(form, pattern))))
    assert sorted(aspects) == sorted(FORMS[form][1])


def test_other_text_around_an_annotation_is_refused(reviews):
    with pytest.raises(absa.InputError, match="'label' has other text around its annotation"):
        absa.read(reviews(wrapped("polarities on spans", "checked: {}")))


@pytest.mark.parametrize("form", ONLY_IN_JSON)
def test_choices_that_have_lost_their_spans_are_refused(reviews, form):
    results, expected = ONLY_IN_JSON[form]
    assert reading(absa.read(reviews(json.dumps([task(7, results)])))) == [(TEXT, expected)]
    for export in FLAT:
        with pytest.raises(absa.InputError, match=r"which span has which choice.*export JSON"):
            absa.read(reviews(EXPORTS[export]([task(7, results)])))


@pytest.mark.parametrize("export", FLAT)
@pytest.mark.parametrize("name", ["category", "product_category", "Topic"])
@pytest.mark.parametrize("form", ["polarities on spans", "pairs as choices", "nothing"])
def test_a_category_that_may_have_been_imported_is_refused(reviews, export, name, form):
    results, expected = FORMS[form]
    path = reviews(EXPORTS[export]([task(7, results, **{name: "Camping"})]))
    with pytest.raises(absa.InputError, match=f"'{name}' was annotated or imported.*export JSON"):
        absa.read(path)
    assert reading(absa.Reader(path, columns={"category": ""})) == [(TEXT, expected)]


@pytest.mark.parametrize("export", FLAT)
def test_a_category_that_is_named_is_an_annotation(reviews, export):
    results = spans("pos") + spans("size", control="category", kind="choices")
    path = reviews(EXPORTS[export]([task(7, results)]))
    assert reading(absa.Reader(path, columns={"category": "category"})) == [(TEXT, BOTH[:1])]


@pytest.mark.parametrize("export", EXPORTS)
def test_an_imported_category_serves_only_a_bare_polarity(reviews, export):
    tasks = [task(1, [result("sentiment", "choices", "Pos")], category="size")]
    found = absa.Reader(reviews(EXPORTS[export]([*tasks, task(2, category="size")])))
    assert reading(found) == [(TEXT, CATEGORIES[:1]), (TEXT, [])]


@pytest.mark.parametrize("export", EXPORTS)
def test_a_task_may_name_the_term_that_is_to_be_labelled(reviews, export):
    content = EXPORTS[export]([task(7, [result("sentiment", "choices", "Negative")], term="zip")])
    assert reading(absa.read(reviews(content))) == [(TEXT, TERMS[1:])]


@pytest.mark.parametrize("export", EXPORTS)
def test_a_task_gives_its_latest_annotation_and_teaches_nothing_without_one(reviews, export):
    wrong, right = spans("neutral"), {"result": spans("pos", "neg"), "updated_at": "2031-02"}
    cancelled = {"result": wrong, "was_cancelled": True, "updated_at": "2031-03"}
    tasks = [task(1, right, {"result": wrong, "updated_at": "2031-01"}, cancelled)]
    reader = absa.Reader(reviews(EXPORTS[export]([*tasks, task(2, cancelled), task(3)])))
    assert [sentence.id for sentence in reader] == ["1", "2", "3"]
    assert reading(reader.grouped()) == [(TEXT, TERMS)]
    assert reader.notes == {
        "further annotations of a task, left out": 1,
        "tasks without an annotation, left out": 2,
    }


def test_tasks_that_are_yet_to_be_imported_are_texts(reviews):
    content = json.dumps([{"data": {"text": TEXT}}, {"data": {"text": "Ok"}}])
    assert reading(absa.read(reviews(content))) == [(TEXT, []), ("Ok", [])]


def test_the_ground_truth_wins_and_relations_carry_polarities(reviews):
    links = [
        {"type": "relation", "from_id": str(ROOMY), "to_id": str(TENT), "labels": ["POS"]},
        {"type": "relation", "from_id": str(ZIP), "to_id": str(STICKS), "labels": ["NEG"]},
    ]
    truth = {
        "result": spans("Aspect", "Aspect", "Opinion", "Opinion") + links,
        "ground_truth": True,
    }
    content = json.dumps(task(1, truth, spans("neutral"), category="Camping"))
    assert reading(absa.read(reviews(content))) == [(TEXT, TERMS)]


def entities(*tags, kinds):
    own = enumerate(zip(tags, (TENT, ZIP, ROOMY, STICKS), strict=False))
    return {
        "entities": [
            {"id": i, "label": tag, "start_offset": a, "end_offset": b} for i, (tag, (a, b)) in own
        ],
        "relations": [{"from_id": i, "to_id": i + 2, "type": kind} for i, kind in enumerate(kinds)],
    }


def tuples(key, *values):
    opinions = ("tent", "roomy", "size"), ("zip", "sticks", "build"), ("zip", "but", "build")
    names = ["Aspect", "Opinion", "Category"][: {"Quadruplet": 3, "Triplet": 2}.get(key, 1)]
    label = "VA" if "#" in values[0] else "Polarity"
    each = zip(opinions, values, strict=False)
    return {key: [dict(zip(names, own, strict=False)) | {label: value} for own, value in each]}


RECORDS = [
    ({"label": ["size#positive", "build#negative"]}, CATEGORIES),
    ({"label": "size#positive#build#negative"}, CATEGORIES),
    ({"label": "negative#build"}, CATEGORIES[1:]),
    ({"label": ["positive", "size"]}, CATEGORIES[:1]),
    ({"category": "SIZE#POS"}, CATEGORIES[:1]),
    ({"label": "FIT#SIZE#positive"}, [("fit#size", None, "positive")]),
    ({"term": "tent", "label": "size_pos"}, BOTH[:1]),
    ({"term": "tent", "label": "very_positive"}, [(None, "tent", "very_positive")]),
    ({"term": "tent", "label": "neutral-positive"}, [(None, "tent", "neutral-positive")]),
    ({"label": [[*TENT, "SIZE#POSITIVE"], [*ZIP, "Build-Neg"]]}, BOTH),
    ({"label": [[*TENT, "size"], [*TENT, "positive"]]}, BOTH[:1]),
    ({"label": [[*TENT, "5"]]}, [(None, "tent", "5")]),
    ({"entities": [[*TENT, "size"]], "cats": ["positive"]}, BOTH[:1]),
    (entities("positive", "negative", kinds=[]), TERMS),
    (entities("Aspect", "Aspect", "Opinion", "Opinion", kinds=["POS", "NEG"]), TERMS),
    (entities("size", "build", "Positive", "Negative", kinds=["about", "about"]), BOTH),
    (entities("POS", "NEG", "Opinion", "Opinion", kinds=["about", "about"]), TERMS),
    (tuples("Quadruplet", "POS", "NEG", "NEG"), BOTH),
    (tuples("Triplet", "7.12#6.00", "3.5#6", "2.00#7.25"), TERMS),
    (tuples("Aspect_VA", "5.25#5.00"), [(None, "tent", "neutral")]),
    ({"Quadruplet": [{"Aspect": "NULL", "Category": "size", "VA": "8#7"}]}, CATEGORIES[:1]),
]


@pytest.mark.parametrize(("fields", "expected"), RECORDS, ids=lambda value: str(value)[:50])
def test_doccano_and_dimabsa(reviews, fields, expected):
    record = {"id": 1, "text": TEXT, **fields, "Comments": []}
    for content in (jsonl(record), table([list(record), record.values()])):
        assert reading(absa.read(reviews(content))) == [(TEXT, expected)]


def test_doccano_may_call_the_text_data(reviews):
    record = {"id": 1, "data": TEXT, "label": "size#positive"}
    for content in (jsonl(record), table([list(record), record.values()])):
        assert reading(absa.read(reviews(content))) == [(TEXT, CATEGORIES[:1])]


@pytest.mark.parametrize(
    "where",
    [
        {"location": {"begin": 9, "end": 12}},
        {"span": {"start": 9, "end": 12}},
        {"position": [9, 12]},
        {"offset": 9, "length": 3},
        {"mention": {"offset": 9, "length": 3}},
    ],
    ids=str,
)
def test_offsets_may_stand_in_an_object_of_their_own(reviews, where):
    (sentence,) = absa.read(
        reviews(jsonl({"text": "zip, new zip", "targets": [{"text": "zip"} | where]}))
    )
    assert sentence.aspects[0].span == (9, 12)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (jsonl({"text": TEXT, "label": ["a", "b", "pos", "neg"]}), "nothing says which"),
        (jsonl({"text": TEXT, "Triplet": [{"Aspect": "zip", "VA": "high"}]}), "VA must be two"),
        (json.dumps([task(1, [{"value": 3}])]), "annotations are malformed"),
        (as_csv([task(1, spans("a", "b", "c") + POLARITIES)]), "which span has which choice"),
    ],
    ids=range(4),
)
def test_annotations_that_are_ambiguous_or_broken_are_refused(reviews, content, message):
    with pytest.raises(absa.InputError, match=message):
        absa.read(reviews(content))


ANSWERS = [["2031-01-05", "R_a", "Warm beds."], ["2031-01-06", "R_b", "Cold showers."]]
NAMES, QUESTIONS = ["EndDate", "ResponseId", "Q4"], ["End Date", "Response ID", "Your stay?"]
IMPORT_IDS = [json.dumps({"ImportId": name}) for name in ("endDate", "_recordId", "QID4_TEXT")]


@pytest.mark.parametrize("save", [table, lambda rows: workbook(Data=rows)], ids=["csv", "xlsx"])
@pytest.mark.parametrize(
    ("header", "column"),
    [
        ([NAMES, QUESTIONS, IMPORT_IDS], "Q4"),
        ([NAMES, QUESTIONS, IMPORT_IDS], "Your stay?"),
        ([NAMES, QUESTIONS], "Q4"),
        ([["V1", "V2", "Q4"], ["StartDate", "ResponseID", "Comments"]], "Q4"),
        ([["Date", "Respondent ID", "Stay"], ["", "", "Open-Ended Response"]], "Stay"),
        ([NAMES], "Q4"),
    ],
)
def test_a_surveys_further_headers_are_no_answers(reviews, save, header, column):
    found = absa.Reader(reviews(save(header + ANSWERS)), columns={"text": column})
    assert [sentence.text for sentence in found] == ["Warm beds.", "Cold showers."]


@pytest.mark.parametrize(
    "last",
    [
        ["Total", "", 9],
        ["TOTAL:", "2", "4.5"],
        ["", "Grand Total", "9"],
        ["Total (2)", "2 rows", ""],
    ],
)
def test_a_total_is_no_review(reviews, last):
    rows = [["Total", "", 4], ["Subtotal", "", 4], ["Total bliss", "", 5], ["Average", "", 3]]
    rows += [last, ["Average", "", 4]]
    reader = absa.Reader(reviews(table([["text", "shop", "stars"], *rows])))
    assert [sentence.text for sentence in reader] == ["Total", "Total bliss", "Average"]
    assert reader.notes == {"rows of totals, skipped": 3}


def test_a_groups_subtotal_is_no_review(reviews):
    rows = [["Leeds", "Good", 5], ["Leeds Total", 1, 5], ["", "Three in Total", 3]]
    rows += [["York", "Bad", 1], ["York Count", 1, 1], ["Grand Count", 3, 3]]
    found = absa.read(reviews(table([["shop", "text", "stars"], *rows])))
    assert [sentence.text for sentence in found] == ["Good", "Three in Total", "Bad"]


@pytest.mark.parametrize("emoji", range(5))
@pytest.mark.parametrize("width", [1, 2], ids=["characters", "utf-16"])
def test_offsets_after_emoji_find_their_words(reviews, emoji, width):
    text, shift = "😀" * emoji + TEXT, emoji * width
    label = [[start + shift, end + shift, x] for (start, end), x in ((TENT, "pos"), (ZIP, "neg"))]
    assert reading(absa.read(reviews(jsonl({"text": text, "label": label})))) == [(text, TERMS)]


def test_label_studio_spells_out_a_line_break_in_a_term(reviews):
    (marked,) = spans("pos")
    marked["value"] |= {"start": 0, "text": "The\\ntent"}
    (sentence,) = absa.read(reviews(json.dumps(task(1, [marked], text="The\ntent"))))
    assert sentence.aspects[0].span == (0, 8)


@pytest.mark.parametrize(
    ("results", "label", "expected"),
    [
        ([], [], []),
        ([result("size", "choices", "Positive")], ["size#positive"], CATEGORIES[:1]),
        ([result("topic", "choices", "SizePositive")], "SizePositive", CATEGORIES[:1]),
        (spans("pos"), [[*TENT, "pos"]], TERMS[:1]),
        ([result("sentiment", "choices", "Pos")], ["Pos"], [("Camping", None, "positive")]),
    ],
)
def test_imported_data_is_no_annotation(reviews, results, label, expected):
    studio = task(1, results, category="Camping", sentiment="negative")
    doccano = {"id": 1, "text": TEXT, "category": "Camping", "label": label, "Comments": []}
    for record in (studio, doccano):
        assert reading(absa.read(reviews(jsonl(record)))) == [(TEXT, expected)]
