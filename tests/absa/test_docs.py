import re
from argparse import ArgumentParser
from pathlib import Path

import absa
from absa.cli import analyse, compare, distil, evaluate, explain, label, predict, report, train
from tests.absa import toy

DOCS = Path(__file__).parents[2] / "docs"


def page(*names):
    return "".join((DOCS / f"{name}.md").read_text(encoding="utf-8") for name in names)


def test_every_flag_model_and_public_name_is_documented():
    for command in (analyse, label, train, distil, evaluate, explain, predict, report, compare):
        command.configure(parser := ArgumentParser(add_help=False))
        flags = set(re.findall(r"--(?!no-)[a-z-]+", parser.format_help()))
        assert flags <= set(re.findall(r"--[a-z-]+", page("cli", "pss", "data")))
    assert {*absa.MODELS, *absa.__all__} <= set(re.findall(r"`([\w-]+)", page("models")))


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("train.xml", "test.xml"):
        toy.write_xml(Path(name), toy.sentences(12))
    Path("glove.txt").write_text("food 1 2 3\n")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page("models", "data"), re.DOTALL):
        exec(code, names)
    assert names["classifier"].architecture.name == "tnet-att"
    assert Path("runs/can/model.safetensors").exists()
