"""Every public name of `absa` has an example, and every example in the package runs."""

import doctest
import importlib
import inspect
import pkgutil

import pytest

import absa

NAMES = [each.name for each in pkgutil.walk_packages(absa.__path__, "absa.")]
MODULES = [importlib.import_module(name) for name in NAMES if name != "absa.__main__"]
EXAMPLES = [
    test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_gives_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(doctest.script_from_examples(absa.__doc__), names)
    example.globs |= names
    assert not doctest.DocTestRunner().run(example).failed


def test_every_public_name_has_an_example_and_describes_its_arguments():
    public = [getattr(absa, name) for name in absa.__all__ if name != "MODELS"]
    methods = [getattr(absa.Classifier, name) for name in vars(absa.Classifier) if name[0] != "_"]
    for each in [*public, *filter(callable, methods)]:
        assert ">>>" in each.__doc__, each
        if inspect.isroutine(each):
            for name in inspect.signature(each).parameters.keys() - {"self"}:
                assert f"{name}:" in each.__doc__, (each, name)
