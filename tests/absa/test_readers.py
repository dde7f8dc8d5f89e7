import doctest
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import absa
from absa import Aspect, InputError, Sentence
from absa.data.examples import examples_of
from absa.data.tasks import TERM
from absa.readers import reader, records, registry

SEMEVAL_14 = """<?xml version="1.0" encoding="UTF-8"?>
<sentences>
  <sentence id="7" overlapping="true">
    <text> Tea &amp; café tea, please</text>
    <aspectTerms><aspectTerm term="tea" polarity="Negative" from="12" to="15"/></aspectTerms>
    <aspectCategories><aspectCategory category="drinks" polarity="conflict"/></aspectCategories>
  </sentence>
  <sentence><text>No opinion.</text></sentence>
</sentences>
"""
SEMEVAL_15 = """<Reviews><Review rid="1"><sentences>
  <sentence id="1:0"><text>Pricey but good wine</text><Opinions>
    <Opinion target="wine" category="DRINKS#QUALITY" polarity="positive" from="16" to="20"/>
    <Opinion target="NULL" category="DRINKS#PRICES" polarity="negative" from="3" to="9"/>
    <Opinion category="RESTAURANT#GENERAL" polarity="neutral"/>
  </Opinions></sentence>
  <sentence id="1:1" OutOfScope="TRUE"><text>It rained.</text></sentence>
</sentences></Review></Reviews>"""
TRIPLES = "-LRB- sigh -RRB- $T$ broke , $T$ again\nmy café\n-1\n$T$\nit\n0"
TAGGED = "the café/p menu/p at $9/person , y/n ?\nold/0 bread/n here\n"

EXPECTED = {
    SEMEVAL_14: [
        Sentence(
            " Tea & café tea, please",
            [Aspect(span=(12, 15), label="negative"), Aspect(category="drinks", label="conflict")],
            id="7",
            overlapping=True,
        ),
        Sentence("No opinion.", id="2"),
    ],
    SEMEVAL_15: [
        Sentence(
            "Pricey but good wine",
            [
                Aspect(category="DRINKS#QUALITY", span=(16, 20), label="positive"),
                Aspect(category="DRINKS#PRICES", label="negative"),
                Aspect(category="RESTAURANT#GENERAL", label="neutral"),
            ],
            id="1:0",
        ),
        Sentence("It rained.", id="1:1"),
    ],
    TRIPLES: [
        Sentence(
            "( sigh ) my café broke , my café again",
            [Aspect(span=(9, 16), label="negative")],
            id="1",
        ),
        Sentence("it", [Aspect(span=(0, 2), label="neutral")], id="4"),
    ],
    TAGGED: [
        Sentence(
            "the café menu at $9/person , y/n ?", [Aspect(span=(4, 13), label="positive")], id="1"
        ),
        Sentence("old bread here", [Aspect(span=(0, 9), label="conflict")], id="2"),
    ],
}
every_format = pytest.mark.parametrize("text", EXPECTED, ids=["2014", "2015", "triples", "tagged"])


@pytest.fixture
def read(reviews):
    return lambda content: absa.read(reviews(content))


@every_format
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_each_format_is_recognised_however_it_was_saved(read, text, encoding, newline):
    assert read(text.replace("\n", newline).encode(encoding)) == EXPECTED[text]


@every_format
def test_blank_lines_are_skipped(read, text):
    found = read("\n \n" + text.replace("\n", " \n\n") + "\n\n")
    assert [(s.text, s.aspects) for s in found] == [(s.text, s.aspects) for s in EXPECTED[text]]


def test_neighbouring_lines_with_one_text_are_one_sentence(read):
    found = read("tea/p and pie\ntea and pie/n\nsoup/0\ntea/p and pie\n")
    assert [(s.id, len(s.aspects)) for s in found] == [("1", 2), ("3", 1), ("4", 1)]


def test_opinions_on_a_whole_review_are_counted(reviews):
    whole = '<Opinions><Opinion category="A" polarity="positive"/></Opinions></Review>'
    reader = absa.Reader(reviews(SEMEVAL_15.replace("</Review>", whole)))
    assert list(reader) == EXPECTED[SEMEVAL_15]
    assert reader.notes == {"opinions outside any <sentence>, skipped": 1}


def test_xml_is_read_in_the_encoding_that_it_declares(read):
    assert (
        read(SEMEVAL_14.replace("UTF-8", "windows-1252").encode("cp1252")) == EXPECTED[SEMEVAL_14]
    )


def test_a_term_with_wrong_offsets_is_found_only_if_it_is_unambiguous(read):
    shifted = SEMEVAL_14.replace('from="12" to="15"', 'from="9" to="10"')
    assert read(shifted) == EXPECTED[SEMEVAL_14]
    with pytest.raises(InputError, match=r"line 5: the term 'tea' is not at .* occurs 2 times"):
        read(shifted.replace("Tea", "tea"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("<html><p>hello</p></html>", "no <sentence> elements"),
        (SEMEVAL_14[:-30], r"line 8: malformed XML"),
        ("\n\n" + SEMEVAL_14.replace("&amp;", "&"), r"line 6: malformed XML"),
        (
            SEMEVAL_14.replace("<text>No opinion.</text>", ""),
            "line 8: a <sentence> needs one <text>",
        ),
        (
            SEMEVAL_14.replace('category="drinks"', ""),
            "line 6: an aspect needs a category or a span",
        ),
        (SEMEVAL_14.replace('"true"', '"perhaps"'), "line 3: overlapping must be true or false"),
        (SEMEVAL_14.replace("UTF-8", "klingon"), "unknown encoding 'klingon'"),
        ("<sentences>" * 5000, "nested over 100 deep"),
        (TAGGED.encode("cp1252"), "line 1: not utf-8 text"),
        ("good/p".encode("utf-16-le"), "NUL bytes"),
        (TAGGED + "no target", "line 3: no word ends in /p, /n or /0"),
        ("My tweets\n" + TRIPLES, r"line 1: expected a sentence with \$T\$"),
        (TRIPLES.replace("-1", "2"), "line 3: expected the label 1, 0 or -1, found '2'"),
        (TRIPLES.replace("my café\n", ""), "line 1: this sentence lacks its term or its label"),
        (TRIPLES[:-2], "line 4: this sentence lacks"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"reviews.*{message}"):
        read(content)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent.xml", tmp_path):
        with pytest.raises(InputError, match=f"cannot read .*{path.name}"):
            absa.read(path)


@pytest.mark.parametrize(
    "doctype",
    [
        '<!DOCTYPE s [<!ENTITY a "ha"><!ENTITY e "&a;&a;">]>',
        '<!DOCTYPE s [<!ENTITY e SYSTEM "other.txt">]>',
        '<!DOCTYPE s SYSTEM "other.dtd">',
    ],
)
def test_xml_entities_are_refused(read, doctype):
    with pytest.raises(InputError, match="entities are not expanded"):
        read(doctype + "<sentences><sentence><text>&e;</text></sentence></sentences>")


@given(
    st.sampled_from(list(EXPECTED)), st.integers(0, 400), st.integers(0, 9), st.binary(max_size=3)
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(read, text, start, cut, inserted):
    data = text.encode()
    start %= len(data)
    try:
        outcome = read(data[:start] + inserted + data[start + cut :])
    except InputError as error:
        outcome = str(error).splitlines()
        assert len(outcome) == 1
    assert outcome


WORDS = st.lists(st.text("pn0aé", min_size=1, max_size=5), max_size=3)
LABELS = [("positive", "1", "p"), ("negative", "-1", "n"), ("neutral", "0", "0")]


@given(WORDS, WORDS.filter(bool), WORDS)
def test_changing_a_label_never_changes_the_tokens(read, before, term, after):
    """Stripping a tag's letters, not its suffix, would turn a positive "price" into "rice"."""
    text, start = " ".join(before + term + after), sum(len(word) + 1 for word in before)
    span = start, start + len(" ".join(term))
    for name, number, tag in LABELS:
        attributes = f'term="{" ".join(term)}" polarity="{name}" from="{span[0]}" to="{span[1]}"'
        for content in (
            f"<sentence><text>{text}</text><aspectTerm {attributes}/></sentence>",
            "\n".join([" ".join([*before, "$T$", *after]), " ".join(term), number]),
            " ".join([*before, *(f"{word}/{tag}" for word in term), *after]),
        ):
            (sentence,) = read(content)
            (example,) = examples_of(sentence, sentence.aspects, TERM)
            assert [token.word for token in example.tokens] == before + term + after
            assert example.aspects == (Aspect(span=span, label=name),)


@pytest.mark.parametrize("module", [reader, records])
def test_the_examples_in_the_docstrings_run(module):
    result = doctest.testmod(module)
    assert (result.failed, result.attempted > 0) == (0, True)


def test_the_manual_lists_every_format():
    manual = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    table = manual.partition("## Formats")[2].partition("\n## ")[0]
    assert set(re.findall(r"`(\w+)`(?=[\w`, ]* \|.+\|$)", table, re.M)) == set(registry.FORMATS)
