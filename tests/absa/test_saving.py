import contextlib
import json
import os
import shutil
from itertools import count
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode

import absa
from absa import Classifier, InputError
from absa.inference import saving
from absa.io import folder
from tests.absa import toy

RELEASED = Path(__file__).with_name("saved")  # a folder for each format; never regenerate these


@pytest.fixture
def saved(tmp_path):
    absa.build("at-lstm", toy.AWKWARD, **toy.small("at-lstm", 4)).save_pretrained(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("model", absa.MODELS)
def test_a_moved_folder_predicts_as_the_model_did(model, tmp_path):
    classifier = absa.build(model, toy.AWKWARD, **toy.small(model, 4))
    classifier.save_pretrained(tmp_path / "deep" / "here")
    before = torch.get_rng_state()
    loaded = Classifier.from_pretrained(shutil.move(tmp_path / "deep" / "here", tmp_path / "there"))
    assert torch.equal(torch.get_rng_state(), before)
    assert loaded.predict(toy.AWKWARD) == classifier.predict(toy.AWKWARD)
    assert loaded.settings == classifier.settings


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/*")), ids=lambda path: path.name)
def test_folders_saved_by_earlier_releases_still_predict_the_same(path):
    rows = saving.load_predictions(path)
    sentences = [
        absa.Sentence(row["text"], [absa.Aspect(category=row["aspect"], span=row["span"])])
        for row in rows
    ]
    for (found,), row in zip(
        Classifier.from_pretrained(path).predict(sentences), rows, strict=True
    ):
        assert found.probabilities == pytest.approx(row["probabilities"], abs=1e-5)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_files_are_private_until_they_have_their_permissions(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    monkeypatch.setattr(folder, "_finish", lambda _: None)  # as a crash would leave it
    with folder.replacing(tmp_path, ["a"], overwrite=True) as scratch:
        (scratch / "a").write_text("new")
        assert scratch.stat().st_mode & 0o777 == 0o700
    assert folder.find(tmp_path, "a").parent.stat().st_mode & 0o777 == 0o755


def test_any_text_survives_saving(tmp_path):
    sentences = [*toy.AWKWARD, toy.marked('[café] "\u2028\ud83d\x1b 好', "Ünï#çode")]
    trained = absa.train(
        "at-lstm", sentences, dev=sentences, test=sentences, **toy.small("at-lstm", epochs=1)
    )
    trained.save_pretrained(tmp_path)
    assert Classifier.from_pretrained(tmp_path).schema == trained.schema
    assert saving.load_predictions(tmp_path)[-1]["text"] == sentences[-1].text


def test_a_model_is_replaced_only_when_asked_and_other_files_stay(tmp_path):
    (tmp_path / "log.txt").write_text("mine")
    toy.train("mn", pss="as", rounds=1, test=toy.sentences(3)).save_pretrained(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {*saving.FILES, "log.txt"} - {
        saving.AUDIT,
        saving.BLEND,
        saving.ENCODER,
    }
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1

    other = toy.train("gcae")
    with pytest.raises(InputError, match=r"already holds model\.json"):
        other.save_pretrained(tmp_path)
    assert Classifier.from_pretrained(tmp_path).architecture.name == "mn"

    other.save_pretrained(tmp_path, overwrite=True)
    assert Classifier.from_pretrained(tmp_path).architecture.name == "gcae"
    left = {path.name for path in tmp_path.iterdir()}
    assert left == {"log.txt", saving.CONFIG, saving.WEIGHTS, saving.METRICS, saving.BASELINE}


def test_a_save_cut_short_at_any_point_leaves_all_the_old_files_or_all_the_new(
    tmp_path, monkeypatch
):
    old, new = {"a": "1", "b": "1", "c": "1"}, {"a": "2", "b": "2"}

    def save(path, files):
        with folder.replacing(path, old, overwrite=True) as scratch:
            for name, text in files.items():
                (scratch / name).write_text(text)

    def contents(path):
        return {name: found.read_text() for name in old if (found := folder.find(path, name))}

    def failing(function, budget):
        def call(*arguments, **keywords):
            if next(budget) <= 0:
                raise KeyboardInterrupt
            return function(*arguments, **keywords)

        return call

    outcomes = []
    for steps in range(12):
        path, budget = tmp_path / str(steps), count(steps, -1)
        save(path, old)
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(os, "fsync", failing(os.fsync, budget))
            for name in ("rename", "replace", "unlink", "rmdir"):
                patch.setattr(Path, name, failing(getattr(Path, name), budget))
            save(path, new)
        outcomes.append(contents(path))
        save(path, {"c": "3"})
        assert contents(path) == {"c": "3"}
        assert os.listdir(path) == ["c"]
    assert outcomes == [old] * 3 + [new] * 9


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
@pytest.mark.parametrize("share", [None, 0, 0.1, 0.99])
def test_a_missing_or_truncated_file_is_named(saved, name, share):
    data = (saved / name).read_bytes()
    (saved / name).unlink()
    if share is not None:
        (saved / name).write_bytes(data[: int(share * len(data))])
    with pytest.raises(InputError, match=f"{name}.*(truncated|incomplete)"):
        Classifier.from_pretrained(saved)


def test_weights_of_the_right_length_that_end_in_zeros_are_refused(saved):
    weights = saved / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-40] + bytes(40))
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        Classifier.from_pretrained(saved)


def test_weights_that_are_not_numbers_give_no_label(saved):
    classifier = Classifier.from_pretrained(saved)
    classifier.module.polarity.output.bias.data[0] = torch.nan
    with pytest.raises(InputError, match="not numbers"):
        classifier.predict(toy.AWKWARD)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 5, "schema": None}, "has format 5.*upgrade"),
        ({"model": "m-can-3ro"}, "unknown model 'm-can-3ro'; upgrade"),
        ({"tokenizer": "pieces"}, "unknown tokenizer 'pieces'; upgrade"),
        ({"settings": {"novelty": 1}}, "unknown setting 'novelty'; upgrade"),
        ({"model": "m-at-lstm"}, "does not hold the model that model.json describes"),
        ({"settings": {"epochs": -1}}, "epochs must be"),
        ({"schema": {}}, "model.json is damaged"),
        ({"schema": {"labels": [0, 1], "categories": [], "words": []}}, "damaged.*are strings"),
        ({"format_version": "one"}, "model.json is damaged"),
    ],
)
def test_a_newer_or_damaged_description_is_refused(saved, change, message):
    config = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps(config | change))
    with pytest.raises(InputError, match=message):
        Classifier.from_pretrained(saved)


def test_what_is_not_a_model_folder_is_named(saved, tmp_path):
    for path, message in (
        (tmp_path / "absent", "does not exist"),
        (saved / "model.json", "is not a folder"),
        (tmp_path, "not a saved model"),
    ):
        with pytest.raises(InputError, match=message):
            Classifier.from_pretrained(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 100_000, "nested too deeply"),
        ('{"a":' * 100_000, "nested too deeply"),
        ("1" * 5000, "too long"),
    ],
    ids=["lists", "objects", "digits"],
)
@pytest.mark.parametrize("name", ["model.json", "metrics.json", "predictions.jsonl"])
def test_json_beyond_the_parsers_limits_is_named(saved, name, text, cause):
    (saved / name).write_text(text)
    opener = {"model.json": Classifier.from_pretrained, "metrics.json": saving.load_metrics}
    with pytest.raises(InputError, match=f"{name}, line 1: damaged JSON.*{cause}"):
        opener.get(name, saving.load_predictions)(saved)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        ("m-can-2ro", {"hidden_size": 15_000}),
        ("atae-lstm", {"hidden_size": 10**7}),
        ("mn", {"embedding_size": 10**8}),
        ("gcae", {"filters": 10**8}),
        ("tnet", {"widths": [10**5] * 1000}),
    ],
)
def test_a_description_far_larger_than_the_weights_is_refused_unbuilt(tmp_path, model, change):
    absa.build(model, toy.AWKWARD, **toy.small(model, 4)).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "model.json").read_text())
    config["settings"] |= change
    (tmp_path / "model.json").write_text(json.dumps(config))
    sizes = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and not result.is_meta:
                sizes.append(result.numel())
            return result

    with Watch(), pytest.raises(InputError, match=r"does not hold the model that model\.json"):
        Classifier.from_pretrained(tmp_path)
    assert max(sizes, default=0) < 5_000_000
