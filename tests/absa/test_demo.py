import re
import subprocess
import sys
from collections import Counter

import pytest

import absa
from absa import demo
from absa.cli import main
from absa.demo.timing import time_steps

ANSWERS = [
    {"food": "positive", "service": "negative"},
    {"food": "negative", "service": "positive"},
    {"ambience": "positive", "price": "positive"},
    {"ambience": "negative", "price": "negative"},
    {"food": "positive", "service": "negative"},
]


def test_the_reviews_are_distinct_balanced_and_leave_out_the_questions():
    reviews = absa.read(demo.REVIEWS)
    texts = {review.text.lower() for review in reviews}
    assert len(texts) == len(reviews) > 400
    assert not texts & {question.lower() for question in demo.QUESTIONS}
    pairs = Counter((a.category, a.label) for r in reviews for a in r.aspects if a.category)
    assert len(pairs) == 8
    assert min(pairs.values()) >= 50


def test_the_demo_reads_new_sentences_sensibly_and_times_a_step(capsys, monkeypatch):
    monkeypatch.setattr("absa.demo.timing.PASSES", 1)
    monkeypatch.setattr("absa.cli.demo.time_steps", lambda reviews: time_steps(reviews[::20]))
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    blocks = [out.partition(question)[2].partition("\n\n")[0] for question in demo.QUESTIONS]
    found = [dict(re.findall(r"(\w+) +(positive|negative) +\d+%", block)) for block in blocks]
    # Rounding differs between machines and training amplifies it, so one slip is allowed.
    assert sum(one != other for one, other in zip(found, ANSWERS, strict=True)) <= 1
    attended = re.findall(r"\[(\S+) \d\.\d\d\]", out)
    assert len(attended) >= 8
    assert all(word.isalpha() and word.lower() not in ("and", "but", "the") for word in attended)
    assert "model-labelled" in out
    assert re.search(r"stock PyTorch +[\d.]+ ms.*\n +absa-kernels +[\d.]+ ms", out)


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is only made for Linux")
def test_a_command_that_has_imported_triton_exits_in_silence():
    """PyTorch's optimisers import it, as in the demo's timing."""
    script = "import triton, absa.cli; raise SystemExit(absa.cli.main())"
    done = subprocess.run([sys.executable, "-c", script, "models"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
