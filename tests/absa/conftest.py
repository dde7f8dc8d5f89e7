import shutil

import pytest

import absa
from tests.absa import applying, tiny, toy


@pytest.fixture(scope="session")
def _models(tmp_path_factory):
    applying.save_models(folder := tmp_path_factory.mktemp("models"))
    return folder


@pytest.fixture
def desk(_models, tmp_path, monkeypatch):
    """A working folder with the models multi, single, pss and blind, and test.xml."""
    monkeypatch.chdir(shutil.copytree(_models, tmp_path / "desk"))
    monkeypatch.setenv("COLUMNS", "200")
    toy.write_xml(tmp_path / "desk" / "test.xml", toy.sentences(12, seed=1))


@pytest.fixture
def reviews(tmp_path):
    """`reviews(content)` is the path of a file with that content, and no suffix to go by."""

    def write(content):
        path = tmp_path / "reviews"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny BERT with random weights."""
    pytest.importorskip("transformers")
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def finder():
    """An LSTM model that has learnt to find the toy task's terms and to label them."""
    settings, _ = toy.learnable("tnet-att", find_terms=True, epochs=8)
    return absa.train("tnet-att", tiny.reviews(120), **settings)
