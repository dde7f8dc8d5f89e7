"""Train a fast student on a saved model's probabilities over unlabelled texts."""

from argparse import ArgumentParser, Namespace

from absa.cli import reading, train
from absa.distributed.torchrun import join
from absa.inference.classifier import Classifier
from absa.inference.serving import PRECISIONS
from absa.readers.reader import Reader
from absa.training.distillation import Distilled


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("teacher", metavar="TEACHER", help="a saved model")
    add("texts", metavar="TEXTS", help="unlabelled sentences: one a line, or any other format")
    add("--model", metavar="NAME", help="the student (default: m-can-2ro, or tnet-att for terms)")
    add("--train", metavar="FILE", help="real labels, usually those that the teacher learnt from")
    about = "of the teacher's products; int8 is faster on a CPU, and less exact (default: float32)"
    add("--precision", choices=PRECISIONS, default="float32", help=about)
    train.add_run(parser)


def run(arguments: Namespace) -> None:
    texts = reading.reader(arguments.texts, arguments)
    if arguments.train:  # then the flags describe the labelled files, whose layout is another
        texts = Reader(texts.path, encoding=texts.encoding, skip_bad_rows=texts.skip_bad_rows)
    teacher = Classifier.from_pretrained(arguments.teacher, device=join(arguments.device))
    data = Distilled(train.sources(arguments), teacher, texts, arguments.precision)
    train.carry_out(arguments, arguments.model or teacher.architecture.task.model, data)
