"""The examples in absa's pages run, and the tables in results/ say what their records do."""

import re
import shlex
from pathlib import Path

import pytest

import absa
from benchmarks import accuracy
from tests.absa import toy
from tests.absa.analysing import invent, lexicon, table, texts  # noqa: F401
from tests.absa.applying import output, write_csv
from tests.absa.test_label import check

DOCS = Path(__file__).parents[2] / "docs"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LABELLED = {"labelled.csv": "category", "test.csv": "category", "terms.csv": "term"}


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def blocks(text):
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Runs a page's examples among the files that they name, and returns what they print."""
    monkeypatch.chdir(tmp_path)
    for seed, (name, aspect) in enumerate(LABELLED.items()):
        rows = [(s.text, a.category, a.label) for s in toy.sentences(16, seed) for a in s.aspects]
        write_csv(name, ["text", aspect, "label"], *rows)
    rows = ([n, text, "NS"[n % 2], "2025-01-05"] for n, text in enumerate(texts(invent(20))))
    write_csv("reviews.csv", ["id", "text", "branch", "date"], *rows)
    Path("unlabelled.txt").write_text("\n".join(s.text for s in toy.sentences(8, seed=9)))

    def run(language, code):
        if language == "python":
            exec(code, {})
            yield capsys.readouterr().out
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                words = shlex.split(line.partition("absa ")[2])  # torchrun has its own tests
                yield output(capsys, *words)
                if words[0] == "label":
                    check("labels.csv")

    with toy.stopping(lambda stage, history: len(history) == 2):
        yield lambda text: "".join(out for block in blocks(text) for out in run(*block))


def test_the_guide_leads_to_a_report_with_intervals(follow, lexicon):  # noqa: F811
    assert "service" in follow(page("guide"))
    assert {row["group"] for row in table("months.csv")} == {"(all)", "2025-01"}
    assert all(row["complaints_high"] for row in table("months.csv"))


def test_the_examples_of_training_run(follow, encoder):
    Path("labelled.csv").rename("labels.csv")
    tiny = f"{shlex.quote(str(encoder))} --learning-rate 0.1"  # to find something in two epochs
    assert '"aspect": "pizza"' in follow(page("training").replace(MINILM, tiny))
    assert len({row["id"] for row in table("predictions.csv")}) == 20
    assert all(Path(name).exists() for name in ("mistakes.html", "trained.html"))
    assert absa.Classifier.from_pretrained("runs/fast").schema.encoder is None


def test_the_examples_of_the_papers_models_run(follow):
    assert "misleading" in follow(page("models"))
    assert {*absa.MODELS} <= set(re.findall(r"`([\w-]+)`", page("models")))


def test_the_example_of_data_reads_as_two_sentences(follow):
    Path("labels.csv").write_text(dict(blocks(page("data")))["csv"])
    follow(page("data"))
    assert [len(sentence.aspects) for sentence in absa.read("labels.jsonl")] == [2, 0]


def test_the_tables_of_accuracy_are_those_of_the_records():
    for name, text in accuracy.tables().items():
        shown = (accuracy.RESULTS / f"{name}.md").read_text(encoding="utf-8")
        assert text in shown, "run python -m benchmarks.accuracy"
