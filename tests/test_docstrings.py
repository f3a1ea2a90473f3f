"""Run the examples in docstrings, and check that every public name is documented."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import unswitch as us

SOURCE = Path(us.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def public_names():
    for name in us.__all__:
        found = getattr(us, name)
        if inspect.ismodule(found):
            yield from ((f"{name}.{inner}", getattr(found, inner)) for inner in found.__all__)
        else:
            yield name, found


PUBLIC = dict(public_names())


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(importlib.import_module(module)):
        test.globs = {}  # an example must run as a reader would paste it
        runner.run(test)
    assert runner.failures == 0


def test_the_reference_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs/reference.rst").read_text("utf-8")
    assert sorted(re.findall(r"^   ([\w.]+)$", page, re.MULTILINE)) == sorted(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_is_documented(name):
    found = PUBLIC[name]
    sections = set(re.findall(r"^ *(\w+)\n *-+$", found.__doc__, re.MULTILINE))
    if inspect.isfunction(found):
        assert {"Parameters", "Returns", "Examples"} <= sections
        described = re.findall(r"^\*{0,2}\w+(?:, \*{0,2}\w+)*", inspect.getdoc(found), re.MULTILINE)
        assert set(inspect.signature(found).parameters) <= set(re.findall(r"\w+", str(described)))
    else:
        assert "Examples" in sections or issubclass(found, Exception)
