import csv
import re
import shlex
import zipfile
from pathlib import Path

from tests.absa import toy
from tests.absa.applying import output, write_csv

GUIDE = (Path(__file__).parents[2] / "docs" / "guide.md").read_text(encoding="utf-8")


@toy.stopping(lambda stage, history: len(history) == 2)
def test_every_command_in_the_guide_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labelled = [(s.text, a.category, a.label) for s in toy.sentences(8) for a in s.aspects]
    for name, column in (("train", "category"), ("test", "category"), ("terms", "term")):
        write_csv(f"{name}.csv", ["text", column, "label"], *labelled)
    new = ["a", "pizza so tasty. room noisy", "N", "2025-01-05"], ["b", "staff rude", "S", ""]
    write_csv("new.csv", ["id", "text", "branch", "date"], *new)
    with zipfile.ZipFile("glove.840B.300d.zip", "w") as archive:
        archive.writestr("glove.txt", "food 1 2 3\n")

    for language, code in re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            exec(code, {})
            continue
        for _, *words in map(shlex.split, code.replace("\\\n", "").splitlines()):
            out = output(capsys, *words)
    assert '"aspect": "pizza"' in out
    predictions = csv.DictReader(Path("predictions.csv").read_text("utf-8-sig").splitlines())
    assert {row["id"] for row in predictions} == {"a", "b"}
    assert "<mark>" in Path("report.html").read_text("utf-8")
    assert '"2025-01"' in Path("months.csv").read_text("utf-8")
    assert Path("mistakes.html").exists()
    assert Path("runs/mine/model.json").exists()
