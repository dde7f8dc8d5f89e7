"""The formats of the field's public corpora, and files that only look annotated."""

import json
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import InputError

WORDS = "opinions whose opinion words are left out"
REPEATS = "repeats of an aspect with the same label, left out"


def reading(sentences):
    """Each text, and its aspects as (category, term, label)."""
    return [
        (s.text, [(a.category, a.span and s.text[slice(*a.span)], a.label) for a in s.aspects])
        for s in sentences
    ]


CORPORA = {
    "aste": (
        "Its lid is thin and loud but wake time is short .####"
        "[([1], [3], 'NEG'), ([1], [5], 'NEG'), ([7, 8], [10], 'POS')]\n"
        "A plain old cable#### #### ####[([1, 3], [0], 'NEU')]\n",
        [
            (
                "Its lid is thin and loud but wake time is short .",
                [(None, "lid", "negative"), (None, "wake time", "positive")],
            ),
            ("A plain old cable", [(None, "plain old cable", "neutral")]),
        ],
        {WORDS: 4, REPEATS: 1},
    ),
    "asqp": (
        "The chef 's pie sang .####[[\"chef's pie\", 'food quality', 'positive', 'sang']]\n"
        "Never again #####[['NULL', 'restaurant general', 'NULL', 'negative']]\n"
        "It rained .####[]\n",
        [
            ("The chef 's pie sang .", [("food quality", "chef 's pie", "positive")]),
            ("Never again #", [("restaurant general", None, "negative")]),
            ("It rained .", []),
        ],
        {WORDS: 2},
    ),
    "m-absa": (
        "房间很干净####[['房间', 'rooms cleanliness', 'POS'], ['', 'hotel general', 'positive']]\n"
        "Lit dur.####[['bed', 'rooms comfort', 'negative']]\n",
        [
            (
                "房间很干净",
                [("rooms cleanliness", "房间", "positive"), ("hotel general", None, "positive")],
            ),
            ("Lit dur.", [("rooms comfort", None, "negative")]),
        ],
        {"terms that are not in their text, kept as their category alone": 1},
    ),
    "tuples that look like a header": (
        "content , end####[['content', 'a', 'pos', 'end'], ['content', 'b', 'neu', 'end']]",
        [("content , end", [("a", "content", "positive"), ("b", "content", "neutral")])],
        {WORDS: 2},
    ),
    "oats by review": (
        "Big rooms. Thin walls.####[['rooms design_features', 'conflict']]\n",
        [("Big rooms. Thin walls.", [("rooms design_features", None, "conflict")])],
        {},
    ),
    "unified": (
        "Fan noise, 1=1####Fan=T-NEG noise=T-NEG keys=TT-NEG ,=O ==O####Fan=O noise=S\n",
        [("Fan noise keys , =", [(None, "Fan noise", "negative"), (None, "keys", "negative")])],
        {WORDS: 2},
    ),
    "acos": (
        '" dry " rice , fair bill "\t3,4 FOOD#QUALITY 0 1,2\t6,7 FOOD#PRICES 1 5,6\t\n'
        '"a ""gem"" of a bar";"4,5 AMBIENCE#GENERAL 2 1,2"\n'
        "go !\t-1,-1 RESTAURANT#GENERAL 2 -1,-1\n",
        [
            (
                '" dry " rice , fair bill "',
                [("FOOD#QUALITY", "rice", "negative"), ("FOOD#PRICES", "bill", "neutral")],
            ),
            ('a "gem" of a bar', [("AMBIENCE#GENERAL", "bar", "positive")]),
            ("go !", [("RESTAURANT#GENERAL", None, "positive")]),
        ],
        {WORDS: 4},
    ),
    "acos as json": (
        '{"text": "dry rice", "labels": '
        '[{"aspect": "rice", "opinion": "dry", "polarity": "negative", "category": "FOOD"}]}',
        [("dry rice", [("FOOD", "rice", "negative")])],
        {WORDS: 1},
    ),
    "atepc": (
        "Wake B-ASP Positive\ntime I-ASP Positive\nO O -100\nlid B-ASP -100\nfan B-ASP -100\n\n"
        "Wake B-ASP -100\ntime I-ASP -100\nO O -100\nlid B-ASP Negative\nfan B-ASP -100\n\n\n"
        "屏 B-ASP 2\n O -1\n好 O -1\n键 B-ASP -1\n\nbare O\nkeys B-ASP\n",
        [
            ("Wake time O lid fan", [(None, "Wake time", "positive"), (None, "lid", "negative")]),
            ("屏 好 键", [(None, "屏", "2")]),
            ("bare keys", [(None, "keys", None)]),
        ],
        {"tagged terms that no copy of their sentence labels, left out": 2},
    ),
    "inference": (
        "[B-ASP]Lid[E-ASP] ok, [B-ASP] fan [E-ASP]no $LABEL$ Neutral, Negative\n"
        "[ASP]tea[ASP] and more [ASP]tea[ASP] -LRB- hot -RRB- !sent! Positive\n"
        "Which [B-ASP]port[E-ASP]?\nNo mark $LABEL$ Positive\n",
        [
            ("Lid ok,  fan no", [(None, "Lid", "neutral"), (None, "fan", "negative")]),
            ("tea and more tea ( hot )", [(None, "tea", "positive")]),
            ("Which port?", [(None, "port", None)]),
            ("No mark", []),
        ],
        {"labels without an aspect, skipped": 1},
    ),
    "semeval by review": (
        """<Reviews>
        <Review rid="a"><sentences><sentence><text>Rich pie. </text></sentence>
          <sentence><text>Long wait.</text></sentence></sentences>
          <Opinions><Opinion category="FOOD#QUALITY" polarity="positive"/></Opinions></Review>
        <Review rid="b"><sentence><text>We</text></sentence><sentence><text>went</text></sentence>
        </Review>
        <Review rid="c"><text>Dull <b>talks</b></text>
          <Opinions><Opinion category="COURSE#GENERAL" polarity="Negative"/></Opinions></Review>
        </Reviews>""",
        [
            ("Rich pie. Long wait.", [("FOOD#QUALITY", None, "positive")]),
            ("We went", []),
            ("Dull talks", [("COURSE#GENERAL", None, "negative")]),
        ],
        {},
    ),
    "oats": (
        """<Reviews><Review rid="1"><sentence sid="1: 0"><text>Spa , gym , spa</text>
        <Opinion category="A" polarity="Positive" target="spa" target_from="12" target_to="14"
          opinion_phrase="x"/>
        <Opinion category="A" polarity="Positive" target="spa" target_from="12" target_to="15"
          opinion_phrase="y"/>
        <Opinion category="B" polarity="Neutral" target="gym," target_from="6" target_to="9"/>
        <Opinion category="C" polarity="Neutral" target="NULL" target_from="15" target_to="15"/>
        </sentence><sentence><text/><Opinion category="A" target="bar"/></sentence>
        </Review></Reviews>""",
        [
            (
                "Spa , gym , spa",
                [("A", "spa", "positive"), ("B", "gym ,", "neutral"), ("C", None, "neutral")],
            ),
            ("", []),
        ],
        {
            WORDS: 2,
            REPEATS: 1,
            "terms found away from their offsets": 1,
            "opinions on an empty text, skipped": 1,
        },
    ),
    "sentihood": (
        '[{"id": 4, "text": " LOCATION2 beats LOCATION1", "opinions": [{"sentiment": "Negative", '
        '"aspect": "safety", "target_entity": "LOCATION1"}]}, {"text": "Hm", "opinions": []}]',
        [(" LOCATION2 beats LOCATION1", [("safety", "LOCATION1", "negative")]), ("Hm", [])],
        {},
    ),
}


@pytest.mark.parametrize("name", CORPORA)
@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\r\n", "utf-16")])
def test_a_corpus_is_read_and_what_is_left_out_is_counted(reviews, name, newline, encoding):
    content, expected, notes = CORPORA[name]
    reader = absa.Reader(reviews(content.replace("\n", newline).encode(encoding)))
    assert reading(reader.grouped()) == expected
    assert reader.notes == notes


@pytest.mark.parametrize("skip", [False, True])
@given(st.sampled_from(list(CORPORA)), st.integers(0, 999), st.integers(0, 9), st.text('[]",#1 \n'))
def test_a_damaged_corpus_is_read_or_refused_but_never_crashes(reviews, skip, name, at, cut, new):
    content = CORPORA[name][0]
    at %= len(content)
    try:
        outcome = absa.read(reviews(content[:at] + new + content[at + cut :]), skip_bad_rows=skip)
    except InputError as error:
        outcome = str(error).splitlines()
        assert len(outcome) == 1
    assert outcome


def _each(terms, words, tagged, plain):
    """A word as `tagged` if it is in a term, and as `plain` otherwise."""
    labels = dict(terms)
    return [(tagged if i in labels else plain)(w, labels.get(i)) for i, w in enumerate(words)]


def _start(words, index):
    return sum(len(word) + 1 for word in words[:index])


def _oats(words, terms):
    opinions = "".join(
        f'<Opinion category="c" polarity="{label}" target={quoteattr(words[i])} '
        f'target_from="{_start(words, i)}" target_to="{_start(words, i + 1) - 2}"/>'
        for i, label in terms
    )
    return f"<sentence><text>{escape(' '.join(words))}</text>{opinions}</sentence>"


NUMBERS = {"negative": 0, "neutral": 1, "positive": 2}
# Each writes words and (index, label) terms; the flag says whether it has categories.
WRITERS = {
    "aste": (False, lambda w, t: f"{' '.join(w)}####{[([i], [0], x[:3].upper()) for i, x in t]}"),
    "asqp": (True, lambda w, t: f"{' '.join(w)}####{[[w[i], 'c', x, 'NULL'] for i, x in t]}"),
    "acos": (
        True,
        lambda w, t: "\t".join([" ".join(w), *(f"{i},{i + 1} c {NUMBERS[x]} 0,1" for i, x in t)]),
    ),
    "atepc": (
        False,
        lambda w, t: "\n".join(_each(t, w, "{} B-ASP {}".format, "{} O -100".format)),
    ),
    "inference": (
        False,
        lambda w, t: (
            " ".join(_each(t, w, "[B-ASP]{}[E-ASP]".format, "{}".format))
            + f" $LABEL$ {', '.join(label for _, label in t)}"
        ),
    ),
    "unified": (
        False,
        lambda w, t: (
            "x####"
            + " ".join(
                f"{word}="
                + next(("T" * (i + 1) + "-" + x[:3].upper() for j, x in t if j == i), "O")
                for i, word in enumerate(w)
            )
        ),
    ),
    "oats": (True, _oats),
    "sentihood": (
        True,
        lambda w, t: json.dumps(
            {
                "text": " ".join(w),
                "opinions": [{"aspect": "c", "target_entity": w[i], "sentiment": x} for i, x in t],
            }
        ),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
@given(st.data(), st.lists(st.text("abé好ж1", min_size=1), min_size=1, max_size=6, unique=True))
def test_what_is_written_in_a_format_is_read_back(reviews, name, data, words):
    indices = sorted(data.draw(st.sets(st.integers(0, len(words) - 1), min_size=1)))
    terms = [(i, data.draw(st.sampled_from(list(NUMBERS)))) for i in indices]
    has_categories, write = WRITERS[name]
    (sentence,) = absa.read(reviews(write(words, terms)))
    assert sentence.text == " ".join(words)
    assert [(a.category, a.span, a.label) for a in sentence.aspects] == [
        ("c" if has_categories else None, (_start(words, i), _start(words, i + 1) - 1), label)
        for i, label in terms
    ]


BAD_ROWS = {  # the content, the lines of its bad rows, and the texts of the others
    "csv": ('text,term\nA a,a\nB,x\n"C,c\nD,d,d\nE e,e\n', [3, 4, 5], ["A a", "E e"]),
    "jsonl": ('{"text": "cut\n{"text": "A"}\n[1]\n{"text": x}\n{"text": "B"}', [1, 3, 4], "AB"),
    "array": ('[{"text": "A"}, {"text": "B"}, {"id": 1}]', [3], "AB"),
    "xml": (
        "<sentences><sentence><text>A</text></sentence>\n"
        '<sentence><text>B</text>\n<aspectTerm term="x"/></sentence></sentences>',
        [3],
        "A",
    ),
    "triples": (
        "$T$\nA\n1\n$T$ no term\n\n1\nno mark\nx\n0\n$T$ cut\n$T$\nC\n-1\n$T$\nx\nhm\n$T$\nB\n0",
        [4, 7, 10, 16],
        "ACB",
    ),
    "triples that begin badly": ("x\nx\n1\n" * 2 + "$T$\nA\n1\n" * 9, [1, 4], "A" * 9),
    "tagged": ("A/p\nx\nB/n\n", [2], "AB"),
    "tuples": ("A####[]\nx####[([3], [0], 'POS')]\ny####[[1]]\nz####[[\nB####[]", [2, 3, 4], "AB"),
    "acos": ("A\t0,1 c 2 0,1\nx\t0,4 c 2 0,1\ny\t0,1 c 7 0,1\nB\t0,1 c 2 0,1\nz", [2, 3, 5], "AB"),
    "atepc": ("A O -100\n\nx O -100\nbroken\n\nB O -100", [4], "AB"),
    "marked": ("[ASP]A[ASP]\n[ASP]x\n[ASP][ASP]\n[ASP]x[ASP] !sent! 1,0\n", [2, 3, 4], "A"),
    "text": ("A\n" + "x" * 100_001 + "\nB", [2], "AB"),
}


@pytest.mark.parametrize("name", BAD_ROWS)
def test_a_bad_row_refuses_the_file_unless_it_is_to_be_skipped(reviews, caplog, name):
    content, lines, texts = BAD_ROWS[name]
    with pytest.raises(InputError, match=r"reviews, \w+ \d+: .* give --skip-bad-rows"):
        absa.read(reviews(content))
    reader = absa.Reader(reviews(content), skip_bad_rows=True)
    assert [sentence.text for sentence in reader] == list(texts)
    assert (reader.bad_rows, reader.notes["bad rows, skipped"]) == (lines, len(lines))
    assert f"s {', '.join(map(str, lines))}; " in caplog.text


def test_a_file_of_nothing_but_bad_rows_is_refused_all_the_same(reviews):
    with pytest.raises(InputError, match=r"line 2: the term 'x' .* no other row is good"):
        list(absa.Reader(reviews("text,term\nA,x\nB,y"), skip_bad_rows=True))


ANNOTATED = [
    "Rich pie, long wait, positive",
    "Rich pie, and a long wait | food | negative",
    "__label__positive Rich pie",
    "Rich B-FOOD\npie I-FOOD",
    "pie[+2]##The pie was rich .",
    "Rich pie {FOOD#QUALITY, positive}",
    "Rich pie [('pie', 'POS')]",
    "Rich/O pie/B-POS",
]


@pytest.mark.parametrize("content", ANNOTATED)
def test_annotations_of_an_unknown_format_are_never_taken_for_prose_in_silence(reviews, content):
    with pytest.raises(InputError, match=r"line 1: .* seems to hold annotations.* text"):
        absa.read(reviews(content))
    reader = absa.Reader(reviews(content), format="text")
    assert ([s.text for s in reader], reader.notes) == (content.split("\n"), {})
    last = content.split("\n")[-1]
    for among_prose in (f"We went.\nIt rained.\n{last}", json.dumps({"text": last})):
        reader = absa.Reader(reviews(among_prose))
        assert reader.grouped()[-1].text == last
        assert reader.notes == {"texts among the first 1,000 that seem to hold annotations": 1}


@pytest.mark.parametrize(
    "content",
    [
        "text,topic,mood\nRich pie,food,Positive",
        '{"text": "Rich pie", "mood": [["pie", "rich", "POS"]]}',
    ],
)
def test_labels_in_an_unused_column_are_pointed_out(reviews, content):
    reader = absa.Reader(reviews(content))
    assert reading(reader) == [("Rich pie", [])]
    assert reader.notes == {"rows among the first 1,000 with labels in the unused column 'mood'": 1}


def test_prose_about_polarities_is_prose(reviews):
    lines = ["Friendly, positive, and quick.", "One negative: the wait", "Overall: positive"]
    reader = absa.Reader(reviews("\n".join(lines)))
    assert ([sentence.text for sentence in reader], reader.notes) == (lines, {})
