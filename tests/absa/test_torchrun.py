"""Two processes against one. Run as a program under torchrun, this file is the two."""

import re
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

import absa
from absa.cli import main
from absa.distributed.torchrun import place
from absa.models.config import resolve_config
from absa.training.steps import Steps
from tests.absa import toy
from tests.absa.launching import torchrun
from tests.absa.test_resuming import interrupt

# 15 sentences, or 31 terms, in batches of 7 or 5: uneven shares, and a last batch of one row.
TRAIN = [*toy.sentences(14), toy.marked("[food] or [room] , [staff]", "food", "room", "staff")]
CASES = {
    "m-can-2ro": {"batch_size": 7, "optimizer": "adagrad", "warmup": 1},
    "atae-can-ro": {"batch_size": 7, "optimizer": "adagrad", "warmup": 1},
    "gcae": {"batch_size": 7, "optimizer": "adagrad"},
    "mn": {"batch_size": 5, "pss": "as", "rounds": 3, "round_epochs": 1},
    "tnet-att": {"batch_size": 5, "pss": "as", "rounds": 2, "round_epochs": 1},
}


def in_double(model):
    """Both optimisers turn a gradient that is only rounding into a whole step, in float32."""
    own = absa.MODELS[model]
    config = resolve_config(own, toy.small(model, 8))
    return replace(own, module=lambda vectors, schema: config.build(vectors, schema).double())


def train(model, **more):
    settings = toy.small(model, 8, epochs=2, **CASES[model] | more)
    return absa.train(in_double(model), TRAIN, dev=toy.sentences(10, 1), **settings)


def summary(classifier):
    report = classifier.report
    mined = [[w["round"], *w["span"], *w["word_span"], w["entropy"]] for w in report.mined or ()]
    curves = [
        [e["loss"], e["penalty"] or 0, e["dev"]["accuracy"]] for e in report.metrics["history"]
    ]
    return classifier.module.state_dict() | {
        "mined": torch.tensor(mined),
        "curves": torch.tensor(curves),
    }


def command(out):
    settings = toy.flags(toy.small("mn", epochs=3, dropout=0.3, pss="as", rounds=2))
    return ["train", "--model", "mn", "--train", "train.xml", "--out", out, *settings]


def worker():
    rank = place().rank
    for model in CASES:
        save_file(summary(train(model)), f"{model}-{rank}")
    with pytest.raises(absa.InputError, match=r"process 1 must train as .* has seed 1, not 0"):
        train("gcae", seed=rank)

    assert main(command("whole")) == 0
    with pytest.MonkeyPatch.context() as patch:
        interrupt(patch, Steps, "run", 5)
        assert main(command("broken")) == 130
    assert main(command("broken")) == 2  # on both, though only the first looks
    assert main([*command("broken"), "--resume"]) == 0


@pytest.fixture(scope="module")
def together(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    toy.write_xml(folder / "train.xml", toy.sentences(20))
    result = torchrun(
        "--start-method=fork", "--run-path", __file__, cwd=folder
    )  # imports torch once
    assert result.returncode == 0, result.stderr
    assert not re.search("deprecated|nanobind", result.stderr), result.stderr
    return folder, result.stdout


@pytest.mark.parametrize("model", CASES)
def test_two_processes_match_one(together, model):
    first, second = (load_file(together[0] / f"{model}-{rank}") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, summary(train(model)))
    assert bool(len(first["mined"])) == ("pss" in CASES[model])


def test_the_first_process_alone_saves_and_a_job_resumes(together):
    folder, shown = together
    assert shown.count("saved epoch") == 2  # once for each folder
    whole, broken = (folder / name / "model.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()


def test_a_senseless_environment_is_named(monkeypatch):
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"):
        monkeypatch.setenv(name, "2")
    with pytest.raises(absa.InputError, match="RANK=2, WORLD_SIZE=2"):
        place()


if __name__ == "__main__":
    worker()
