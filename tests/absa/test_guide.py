import re
import shlex
from pathlib import Path

from tests.absa import toy
from tests.absa.applying import output, write_csv
from tests.absa.test_analyse import flat, invent, lexicon, table, texts  # noqa: F401
from tests.absa.test_label import check

GUIDE = (Path(__file__).parents[2] / "docs" / "guide.md").read_text(encoding="utf-8")


@toy.stopping(lambda stage, history: len(history) == 2)
def test_every_command_in_the_guide_runs(lexicon, tmp_path, monkeypatch, capsys):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    labelled = [(s.text, a.category, a.label) for s in flat(invent(4, 1)) for a in s.aspects]
    write_csv("test.csv", ["text", "category", "label"], *labelled)
    terms = [(s.text, a.category, a.label) for s in toy.sentences(8) for a in s.aspects]
    write_csv("terms.csv", ["text", "term", "label"], *terms)
    rows = ([n, text, "NS"[n % 2], "2025-01-05"] for n, text in enumerate(texts(invent(20))))
    write_csv("reviews.csv", ["id", "text", "branch", "date"], *rows)

    for language, code in re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            exec(code, {})
            continue
        for _, *words in map(shlex.split, code.replace("\\\n", "").splitlines()):
            out = output(capsys, *words)
            if words[0] == "label":
                check("labels.csv")
    assert '"aspect": "pizza"' in out
    assert {row["group"] for row in table("months.csv")} == {"(all)", "2025-01"}
    assert all(row["complaints_high"] for row in table("months.csv"))
    assert len({row["id"] for row in table("predictions.csv")}) == 20
    assert Path("mistakes.html").exists()
    assert Path("trained.html").exists()
