"""Train a fast student on a saved model's probabilities over unlabelled texts.

  absa distil runs/big unlabelled.txt --train train.csv --out runs/fast

TEXTS are sentences like those that you will predict. A teacher that finds
aspects teaches how likely each is, and the labels of those that it finds.
Another labels the aspects that a text names. If it names none, those are all
the categories, or the terms of --train wherever they stand.

The student has its teacher's labels and categories, and finds terms if the
teacher does. It also takes the teacher's --seed, --dev-fraction, --binary and
--drop, so that neither has learnt from the dev set. Its other defaults are
--epochs 20 --patience 3 --batch-size 64 --dropout 0.3 --penalty-weight 0.01
--warmup 1 --select both --no-blend, and frozen vectors if there are any.

Real sentences are repeated, up to ten times an epoch, until there is one for
every five texts. Texts that the labelled files have are left out, and flags
that name columns describe only those files. Without --train, up to 2,000
model-labelled texts stand in, and dev measures only agreement with the teacher.

The texts and their probabilities are held in memory. A resumed run labels them
again, and needs the same teacher, texts and --precision.
"""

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
