"""The figures of results/encoders.md: pretrained encoders, and the students that they teach.

    python -m benchmarks.encoders DATA VECTORS TEXTS tuned:rest14:0 student:rest14:0 ...

DATA holds the corpora as for `absa reproduce`, and TEXTS has an unlabelled sentence on each line.
A run is KIND:CORPUS:SEED. It adds a line to `--records`, and a run that has one is skipped. Models
are kept in `--folder`, where later runs find their teacher or baseline. It ends by printing the
tables of all the records. The times in them were taken with glibc's allocator set to keep freed
memory and to use huge pages, for stock PyTorch too.

The aims for accuracy are 86.5 on Rest14, 84.5 on REST and 76.5 on LAPTOP with MiniLM, 87 and 82 on
the last two with RoBERTa, and 87 for Rest14's student. Those on REST and LAPTOP are missed. The
aims for detection are an F1 of 89, 83 and 73, and are met.
"""

import json
import random
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch

import absa
from absa.evaluation.significance import bootstrap
from absa.inference.saving import load_metrics, load_predictions
from absa.models.corpus import Sources
from absa.reproduction import cells
from absa.reproduction.papers import CAN, PSS
from absa.training.loop import Fit
from absa.training.run import Run
from benchmarks import stock_encoders
from benchmarks.small_data import cut

MINI = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA = {"encoder": "FacebookAI/roberta-base", "frozen_layers": 6}
ROBERTA_RUN = {"epochs": 3, "find_terms": False, "adversarial": 0}
STUDENT = {"epochs": 4, "precision": "int8"}
TEXTS, SMALL_ROWS = 40_000, 300
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NOUNS = "服务员 牛肉面 环境 咖啡 汤 甜点 价格 音乐 米饭 装修 沙拉 啤酒 "
NOUNS += "菜单 老板 鱼 披萨 饺子 座位 茶 包间"
ADJECTIVES = {
    "positive": "好 棒 不错 出色 完美 优秀 赞 精彩",
    "negative": "差 糟糕 烂 差劲 可怕 恶心 讨厌 坏",
}

CORPORA = {**CAN.corpora, **PSS.corpora}
MODELS = {
    "alone": "The LSTM alone",
    "tuned": "MiniLM",
    "student": "MiniLM's student",
    "roberta": "RoBERTa",
}
SCORES, SPEEDS = ("accuracy", "detection_f1", "pair_f1"), ("float32", "int8", "mb")
_EFFECT = "accuracy on {corpus} by {effect:+.1%} ({low:+.1%} to {high:+.1%})"
TRIALS = {
    "unpenalised": f"CAN's penalties change {_EFFECT}.",
    "pss": f"Two rounds of PSS change {_EFFECT}.",
    "small": "From 300 rows of {corpus}, pair F1 is {pair_f1:.1%}. Logistic regression on the "
    "frozen encoder gets {regression:.1%}.",
    "unspaced": "On invented Chinese sentences, the multilingual MiniLM finds terms with an F1 of "
    "{detection_f1:.1%}. That shows only that text without spaces works.",
    "epoch": "An epoch on {corpus} takes {adversarial_bfloat16:.0f} s in bfloat16, or "
    "{bfloat16:.0f} s without the adversarial pass, against {stock_bfloat16:.0f} s for padded "
    "stock PyTorch without it. In float32 those are {adversarial_float32:.0f}, {float32:.0f} and "
    "{stock_float32:.0f} s.",
}

Record = dict[str, Any]


@dataclass
class Experiment:
    """Each public method is a kind of run, and returns its record."""

    paths: Namespace
    corpus: str
    seed: int

    def __post_init__(self) -> None:
        files = CORPORA[self.corpus]
        self.model = "m-can-2ro" if self.corpus in CAN.corpora else "tnet-att"
        self.train, self.test = self.paths.data / files.train, self.paths.data / files.test

    def tuned(self) -> Record:
        return self._scores("tuned", self._train(self.model, encoder=MINI))

    def roberta(self) -> Record:
        return self._scores("roberta", self._train(self.model, **ROBERTA, **ROBERTA_RUN))

    def alone(self) -> Record:
        """The student's model with no teacher, on the teacher's split."""
        share = self._teacher().settings["dev_fraction"]
        own = self._train(self.model, vectors=self.paths.vectors, dev_fraction=share)
        return self._scores("alone", own)

    def student(self) -> Record:
        texts = random.Random(self.seed).sample(absa.read(self.paths.texts), TEXTS)
        more: Any = {"test": self.test, "vectors": self.paths.vectors, "progress": True, **STUDENT}
        return self._scores(
            "student", absa.distil(self._teacher(), texts, None, self.train, **more)
        )

    def unpenalised(self) -> Record:
        record = self._scores("unpenalised", self._train("m-at-lstm", encoder=MINI))
        return record | self._effect("unpenalised", "tuned")

    def pss(self) -> Record:
        """The tuned model is what PSS would train as its baseline, so that stage is skipped."""
        teacher, metrics = self._teacher(), load_metrics(self._folder("tuned")) or {}
        changes = {"encoder": MINI, "seed": self.seed, "pss": "as", "rounds": 2}
        run = Run(self.model, changes, Sources(self.train, test=self.test), "cpu", progress=True)
        run.stages.baseline = Fit(teacher.module, metrics["best_epoch"], metrics["history"])
        model = run.fit()
        mined = run.score(model).metrics["pss"]
        distances = {key: mined[key] for key in ("baseline_distance", "distance")}
        return self._scores("pss", model) | self._effect("tuned", "pss") | distances

    def small(self) -> Record:
        """Pair F1 from a few rows, beside logistic regression on the frozen encoder."""
        train, _ = cut(absa.read(self.train), SMALL_ROWS, self.seed)
        test = absa.read(self.test)
        model = absa.train(self.model, train, encoder=MINI, seed=self.seed)
        ours = model.evaluate(test)["pairs"]["f1"]
        return {"pair_f1": ours} | stock_encoders.regression(MINI, model, train, test)

    def unspaced(self) -> Record:
        """Terms in invented Chinese sentences, whose nouns and adjectives training never had."""
        draw = random.Random(self.seed)
        train, test = ([_chinese(draw, half) for _ in range(160)] for half in (0, 1))
        model = absa.train("tnet-att", train, encoder=MULTILINGUAL, seed=self.seed, epochs=6)
        scores = model.evaluate(test)
        return {"accuracy": scores["accuracy"], "detection_f1": scores["detection"]["f1"]}

    def speed(self) -> Record:
        """Sentences in a second of one core's time, from plain text, and megabytes of weights."""
        texts = [sentence.text for sentence in absa.read(self.paths.texts)[-10_000:]]
        record = {}
        for kind, count in (("tuned", 1_000), ("student", 10_000), ("alone", 10_000)):
            if (folder := self._folder(kind)).exists():
                model = absa.Classifier.from_pretrained(folder)
                record[f"{kind}_mb"] = (folder / "model.safetensors").stat().st_size / 1e6
                for precision in ("float32", "int8") if model.architecture.finds else ():
                    work = partial(model.predict, texts[:count], precision=precision)
                    record[f"{kind}_{precision}"] = count / _seconds(work)
        return record

    def epoch(self) -> Record:
        """Seconds of one core's time for an epoch, from a tenth of its batches."""
        record = {}
        for name, work in stock_encoders.epochs(self.model, MINI, self.train, every=10).items():
            record[name] = 10 * _seconds(work)
        return record

    def _train(self, model: str, **settings: Any) -> absa.Classifier:
        return absa.train(
            model, self.train, test=self.test, seed=self.seed, progress=True, **settings
        )

    def _folder(self, kind: str) -> Path:
        return self.paths.folder / f"{kind}-{self.corpus}-{self.seed}"

    def _teacher(self) -> absa.Classifier:
        return absa.Classifier.from_pretrained(self._folder("tuned"))

    def _scores(self, kind: str, model: absa.Classifier) -> Record:
        model.save_pretrained(self._folder(kind), overwrite=True)
        assert model.report is not None
        metrics, test = model.report.metrics, model.report.metrics["test"]
        record = {"dev_accuracy": metrics["dev"]["accuracy"], "best_epoch": metrics["best_epoch"]}
        record |= {"accuracy": test["accuracy"], "macro_f1": test["macro_f1"]}
        if "detection" in test:
            record |= {"detection_f1": test["detection"]["f1"], "pair_f1": test["pairs"]["f1"]}
        return record | {key: test["attention"][key] for key in test.get("attention", ())}

    def _effect(self, before: str, after: str) -> Record:
        """The change in accuracy, with the paired bootstrap's 95% interval."""
        runs = zip(*(load_predictions(self._folder(k)) for k in (before, after)), strict=True)
        found = bootstrap([(a["text"], a["gold"], a["label"], b["label"]) for a, b in runs])
        low, high = found["accuracy"]["interval"]
        return {"effect": found["accuracy"]["difference"], "low": low, "high": high}


def _chinese(draw: random.Random, half: int) -> absa.Sentence:
    """Two terms with opposite labels, made of one `half` of the words."""
    text, aspects = draw.choice(["", "我觉得", "今天的", "这家店的"]), list[absa.Aspect]()
    labels = draw.sample(sorted(ADJECTIVES), 2)
    for noun, label in zip(draw.sample(NOUNS.split()[half::2], 2), labels, strict=True):
        text += draw.choice(["，但是", "，不过", "可是"]) if aspects else ""
        aspects.append(absa.Aspect(span=(len(text), len(text + noun)), label=label))
        text += noun + draw.choice(["很", "非常", "真的很"])
        text += draw.choice(ADJECTIVES[label].split()[half::2])
    return absa.Sentence(text + "。", aspects)


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def tables(records: Sequence[Record]) -> str:
    groups: dict[tuple[str, str], dict[int, Record]] = defaultdict(dict)
    for record in records:
        groups[record["kind"], record["corpus"]][record["seed"]] = record
    scores = [
        [title, CORPORA[corpus].title, *(cells.percent(runs, key) for key in SCORES)]
        for corpus, (kind, title) in product(CORPORA, MODELS.items())
        if (runs := groups.get((kind, corpus)))
    ]
    speeds = [
        [title, CORPORA[corpus].title, *(cells.mean(runs, f"{kind}_{k}", digits=0) for k in SPEEDS)]
        for corpus, (kind, title) in product(CORPORA, MODELS.items())
        if cells.values(runs := groups.get(("speed", corpus), {}), f"{kind}_mb")
    ]
    trials = [
        "- " + TRIALS[r["kind"]].format_map(r | {"corpus": CORPORA[r["corpus"]].title})
        for r in records
        if r["kind"] in TRIALS
    ]
    parts = [
        cells.table("Accuracy", "Model | Corpus | Accuracy | Detection F1 | Pair F1", scores),
        cells.table("Prediction", "Model | Corpus | Sentences a second | In int8 | MB", speeds),
        "\n".join(["### MiniLM on one seed", "", *trials]) if trials else "",
    ]
    return "\n\n".join(filter(None, parts))


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("data", "vectors", "texts"):
        parser.add_argument(name, type=Path)
    parser.add_argument("runs", nargs="*", metavar="KIND:CORPUS:SEED")
    parser.add_argument("--folder", type=Path, default=Path("runs/encoders"))
    parser.add_argument("--records", type=Path, default=Path("results/encoders.jsonl"))
    arguments = parser.parse_intermixed_args()

    torch.set_num_threads(1)
    path = arguments.records
    records = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
    for kind, corpus, seed in (name.split(":") for name in arguments.runs):
        run = {"kind": kind, "corpus": corpus, "seed": int(seed)}
        if not any(record.items() >= run.items() for record in records):
            figures = getattr(Experiment(arguments, corpus, int(seed)), kind)()
            records.append(run | {key: round(value, 4) for key, value in figures.items()})
            with path.open("a") as file:
                print(json.dumps(records[-1]), file=file)
    print(tables(records))


if __name__ == "__main__":
    main()
