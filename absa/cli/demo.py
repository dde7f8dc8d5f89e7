"""Train on built-in reviews, read new ones, and time a step against stock PyTorch."""

import time
from argparse import ArgumentParser, Namespace

import torch
from rich.console import Console

from absa import demo
from absa.demo.timing import time_steps
from absa.explain import terminal
from absa.explain.cases import cases
from absa.inference.questions import Question
from absa.readers.reader import read
from absa.readers.records import Sentence
from absa.training.run import train


def configure(parser: ArgumentParser) -> None:
    """The demo takes no options."""


def run(arguments: Namespace) -> None:
    console = Console(highlight=False)
    reviews = read(demo.REVIEWS)
    console.print(f"Training a small model on {len(reviews)} invented, model-labelled reviews:")
    console.print(str(demo.REVIEWS), markup=False, soft_wrap=True)
    start = time.perf_counter()
    with console.status("training"):
        classifier = train(demo.SMALL, reviews)
    assert classifier.report is not None
    metrics = classifier.report.metrics
    console.print(
        f"Done in {time.perf_counter() - start:.0f} s on the {metrics['backend']} back end, "
        "with no pretrained vectors.\n\n"
        "Sentences it has not seen. It finds the aspects itself.\n"
        f"{terminal.key(console)}\n"
    )
    sentences = [Sentence(text) for text in demo.QUESTIONS]
    question = Question(classifier.architecture, classifier.schema)
    for case in cases([classifier], [question], sentences):
        terminal.show_case(console, case, [""], detection=False)

    with console.status("timing"):
        seconds = time_steps(reviews)
    ours = seconds.pop("ours")
    layout = min(seconds, key=seconds.__getitem__)
    console.print(
        "One training step at the paper's size "
        f"(batch 25, width 300, threads: {torch.get_num_threads()}):\n"
        f"  stock PyTorch {seconds[layout] * 1e3:6.1f} ms  ({layout} nn.LSTM, its faster way)\n"
        f"  absa-kernels  {ours * 1e3:6.1f} ms  [bold]{seconds[layout] / ours:.1f}× as fast[/]"
    )
