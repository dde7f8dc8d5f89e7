import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import absa
from absa.cli import main, reproduce
from absa.evaluation.significance import interval
from absa.models.config import resolve_config
from absa.reproduction import records
from absa.reproduction.papers import CAN, PAPERS, PSS
from absa.reproduction.plan import Plan
from absa.reproduction.records import Records
from absa.reproduction.tables import tables
from absa.training.loop import Trainer
from tests.absa import toy

ROOT = Path(__file__).parents[2]
QUICK = {"epochs": 2, "embedding_size": 3}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`absa reproduce` with a toy LAPTOP and Rest15, for two epochs."""
    monkeypatch.chdir(tmp_path)
    for corpus in (PSS.corpora["laptop"], CAN.corpora["rest15"]):
        Path(corpus.train).parent.mkdir(exist_ok=True)
        toy.write_xml(Path(corpus.train), toy.sentences(20))
        toy.write_xml(Path(corpus.test), toy.sentences(10, seed=1))
    Path("glove.txt").write_text("food 1 2 3\n")
    monkeypatch.setattr(reproduce, "Plan", lambda paper, changes: Plan(paper, changes | QUICK))
    files = "--data . --vectors glove.txt --out out --jobs 1"
    return lambda words: main(f"reproduce {files} {words}".split())


def lines():
    files = Path("out").glob("*.jsonl")
    return [json.loads(line) for path in files for line in path.read_text().splitlines()]


def recorded():
    """By system and seed."""
    names = "{model}+{pss}-{seed}".format_map
    return {names({"pss": ""} | r | r["settings"]).replace("+-", "-"): r for r in lines()}


def test_variants_share_their_stages_and_equal_runs_of_their_own(run, monkeypatch):
    stages, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *given: stages.append(given[3].name) or fit(*given))
    modes = ["kt", "as-misleading", "as-active", "as"]
    assert run("pss --seeds 1 --only laptop tables mn " + " ".join(f"mn+{m}" for m in modes)) == 0
    assert stages == ["train", "kt", *(f"round {n}" for n in (1, 2, 3, 4)), *["supervised"] * 3]

    corpus, found = PSS.corpora["laptop"], recorded()
    for mode in [None, *modes]:
        files = {"test": corpus.test, "vectors": "glove.txt"}
        alone = absa.train("mn", corpus.train, **files, pss=mode, **QUICK)
        record = found[f"mn+{mode}-0" if mode else "mn-0"]
        assert record["test"]["accuracy"] == pytest.approx(alone.report.metrics["test"]["accuracy"])
        assert record["test"]["predicted"] == alone.report.metrics["test"]["predicted"]
        alone.save_pretrained(str(mode))
    distance = alone.report.metrics["pss"]["distance"]
    assert record["pss"]["distance"] == pytest.approx(distance, abs=1e-6)
    p_value = absa.compare("None", "as")["accuracy"]["p_value"]
    assert record["pss"]["p_value"]["accuracy"] == pytest.approx(p_value, abs=1e-6)
    assert "food" not in json.dumps(found)


def test_a_rerun_adds_only_what_is_missing(run, capsys):
    assert run("can --only rest15 gcae") == 0
    first = recorded()
    assert run("can --only rest15 gcae --seeds 2") == 0
    assert recorded().keys() == {"gcae-0", "gcae-1"}
    assert recorded()["gcae-0"] == first["gcae-0"]
    assert "1 of 2 runs are recorded" in capsys.readouterr().err


def test_runs_side_by_side_equal_runs_in_turn(run):
    assert run("pss --only laptop tables mn --seeds 2 --jobs 2") == 0
    together = recorded()
    Path("out").rename("first")
    assert run("pss --only laptop tables mn --seeds 2") == 0
    assert {k: r["test"] for k, r in recorded().items()} == {
        k: r["test"] for k, r in together.items()
    }


def test_the_sweep_never_reads_the_test_set(run):
    Path(PSS.corpora["laptop"].test).unlink()
    assert run("pss --only sweep mn+as") == 0
    found = lines()
    assert sorted(r["settings"]["entropy_threshold"] for r in found) == [1, 2, 3, 4, 5, 6, 7]
    assert not any(record["test"] for record in found)


def test_the_plan_has_every_cell_and_five_seeds_of_the_pairs():
    assert len(Plan(CAN, {}).trials()) == 13 * 4 + 3 + 4 * (4 * 2 + 2) + 2 * 5
    assert len(Plan(CAN, {"recipe": "paper"}).trials()) == 13 * 4 + 3 + 4 * (4 * 2 + 2)
    assert len(Plan(PSS, {}).trials()) == 13 * 3 + 4 * 4 * 3 + 2 * 6 + 2 * 5
    (trial,) = Plan(PSS, {}).trials(["rest", "mn+as", "tables"])
    assert (trial.config.settings.batch_size, trial.config.settings.gamma) == (25, 0.5)


def test_tables_give_the_mean_the_spread_and_the_paired_gain(tmp_path):
    plan, cost = Plan(CAN, {}), {"cpu": "a toy", "cpu_seconds": 60}

    def record(system, seed, score, **changes):
        scores = {"accuracy": score, "macro_f1": score / 2}
        trial = plan.trial("rest15", system, seed=seed, **changes)
        records.write(tmp_path, trial, {"dev": scores, "test": scores, **cost})

    for seed, (before, after) in enumerate([(0.70, 0.71), (0.72, 0.74), (0.74, 0.77)]):
        record("at-lstm", seed, before)
        record("at-can-ro", seed, after)
    record("at-can-ro", 3, 0.74)  # has no partner
    record("at-lstm", 0, 0.1, dropout=0.1)
    record("at-lstm", 0, 0.6, recipe="paper")
    found = Records(tmp_path, ["rest15"])
    text = tables(plan, found)
    assert (
        "| `at-lstm` | 73.37 | 60.00 | 72.00 ± 2.00 (3) | 51.74 | 30.00 | 36.00 ± 1.00 (3) |"
        in text
    )
    assert "| `at-can-ro` − `at-lstm` | tuned | 3 | +2.00 (-0.48 to +4.48) | +3.55 |" in text
    assert found.find(plan.trial("rest15", "at-lstm", dropout=0.1))["test"]["accuracy"] == 0.1
    assert "9 runs took 9 CPU minutes on a toy." in text
    assert not found.find(replace(plan.trial("rest15", "at-lstm"), corpus="rest14"))


def test_tables_tell_a_constant_head_and_a_missing_run_from_a_score(tmp_path):
    plan = Plan(CAN, {})
    for system, seed, negative, constant in [
        ("m-can-2ro", 0, 0, True),
        ("m-can-2ro", 1, 4, True),
        ("m-can-2rs", 0, 0, False),
    ]:
        scores = {"accuracy": 0.5, "macro_f1": 0.4, "predicted": {"a": 9, "b": negative}}
        scores["detection"] = {"precision": 0, "recall": 0, "f1": 0}
        scores["constant"] = ["detection"] if constant else []
        trial = plan.trial("rest15", system, seed=seed)
        records.write(tmp_path, trial, {"dev": scores, "test": scores, "cpu_seconds": 1})
    text = tables(plan, Records(tmp_path, ["rest15"]))
    assert "| `m-can-2ro` | 77.51 | not run | 50.00 ± 0.00 (2), constant in 1 |" in text
    assert "| `m-can-2rs` | 78.22 | not run | 50.00, constant |" in text
    assert "| `m-can-2ro` | tuned | 0.00 ± 0.00 (2), constant in 2 |" in text
    assert "| `m-can-2rs` | tuned | 0.00 | 0.00 | 0.00 |" in text


def test_the_default_study_trains_as_absa_train_does():
    (trial,) = Plan(CAN, {}).trials(["default", "rest15"], seeds=1)
    assert trial.config == resolve_config("m-can-2ro", {})


def test_the_sweep_compares_thresholds_on_the_same_dev_sets(tmp_path):
    plan = Plan(PSS, {})
    for seed, bits, score in [(0, 1, 0.6), (0, 2, 0.7), (1, 2, 0.1)]:
        trial = plan.trial("laptop", "mn+as", False, seed=seed, entropy_threshold=bits)
        records.write(tmp_path, trial, {"dev": {"accuracy": score}, "test": None, "cpu_seconds": 1})
    text = tables(plan, Records(tmp_path, ["laptop"]))
    assert "| `mn+as` | tuned | – | 60.00 | 70.00 | – |" in text


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (3, 4.303), (5, 2.776), (31, 2.042)])
def test_the_interval_uses_students_t(count, t):
    values = torch.arange(count).double()
    half = t * values.std().item() / count**0.5
    low, high = interval(values.tolist())
    assert ((low + high) / 2, (high - low) / 2) == pytest.approx(((count - 1) / 2, half), rel=1e-3)


def test_a_page_keeps_its_prose(run, capsys):
    Path("page.md").write_text("before\n<!-- pss -->\nold\n<!-- /pss -->\nafter\n")
    assert run("pss --page page.md --only laptop tables mn") == 0
    shown = capsys.readouterr().out
    assert Path("page.md").read_text() == f"before\n<!-- pss -->\n\n{shown}\n<!-- /pss -->\nafter\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("pss --only rest14", "no 'rest14' to run; choose from laptop, rest, twitter, mn,"),
        ("can --only mams gcae", "no run matches all of mams, gcae"),
        ("pss --only twitter", "cannot find twitter"),
        ("pss --only laptop --vectors absent", "cannot find absent"),
        ("pss --seeds 0", "seeds must be"),
        ("pss --page glove.txt", "must hold <!-- pss --> and then <!-- /pss -->"),
        ("pss --only laptop --out glove.txt/out", "glove.txt is not a folder"),
    ],
)
def test_a_mistake_is_named_before_any_training(run, capsys, monkeypatch, words, cause):
    monkeypatch.delattr(Trainer, "fit")
    assert run(words) == 2
    assert cause in capsys.readouterr().err


def test_torchrun_is_refused(run, capsys, monkeypatch):
    for name, value in (("RANK", "0"), ("LOCAL_RANK", "0"), ("WORLD_SIZE", "2")):
        monkeypatch.setenv(name, value)
    assert run("pss") == 2
    assert "--jobs" in capsys.readouterr().err


@pytest.mark.parametrize("content", ["{", "[]", '{"settings": {"epochs": 0}}', "[" * 9999], ids=len)
@pytest.mark.parametrize(("file", "place"), [("laptop/x.json", ""), ("laptop.jsonl", ", line 2")])
def test_a_damaged_record_is_named(run, capsys, content, file, place):
    Path("out/laptop").mkdir(parents=True)
    Path("out", file).write_text("\n" + content)
    assert run("pss") == 2
    assert f"{file}{place} is not a record" in capsys.readouterr().err


def test_records_written_at_once_are_all_kept(tmp_path):
    trials = [Plan(CAN, {}).trial("rest15", "lstm", seed=seed) for seed in range(8)]
    results = {"dev": {"accuracy": 1}, "test": None, "cpu_seconds": 1}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda trial: records.write(tmp_path, trial, results), trials))
    assert {trial.key for trial, _ in Records(tmp_path, ["rest15"]).all} == {
        trial.key for trial in trials
    }


@pytest.mark.parametrize("paper", PAPERS)
def test_the_manual_shows_what_the_records_say(paper, capsys):
    assert main(["reproduce", paper, "--out", str(ROOT / "results")]) == 0
    assert capsys.readouterr().out in (ROOT / f"results/{paper}.md").read_text(encoding="utf-8")
