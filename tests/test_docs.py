"""Run the manual's code, page by page, and the examples.

A `python` block runs in its page's namespace. A `console` block's unswitch lines run through the
command line, and its other lines through the shell. A block with `file=NAME` is saved as that.
A `text` block straight after a `python` block is what that prints.
"""

import contextlib
import glob
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
from typer.testing import CliRunner

import unswitch as us
from unswitch.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS = {"pymc": "pymc", "numpyro": "numpyro", "stan": "cmdstanpy", "jags": None}
NEEDS |= {"factor-model": "numpyro", "block-model": "pymc", "emcee": "emcee"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("tests", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual", types.ModuleType("manual"))


def check_printed(printed, shown):
    """The words are the same, and the numbers differ by no more than their rounding."""
    number = r"-?\d+\.\d+"
    assert re.sub(number, "#", printed).split() == re.sub(number, "#", shown).split()
    for got, wanted in zip(re.findall(number, printed), re.findall(number, shown), strict=True):
        last_digit = 10.0 ** -len(wanted.split(".")[1])
        assert float(got) == pytest.approx(float(wanted), abs=1.5 * last_digit)


@pytest.mark.parametrize("printed", ["resolved 2.85", "unresolved 2.81"])
def test_wrong_output_in_the_manual_is_noticed(printed):
    check_printed("resolved   2.82", "resolved 2.81")
    with pytest.raises(AssertionError):
        check_printed(printed, "resolved 2.81")


def run_page(page):
    """The number of blocks run."""
    blocks = re.findall(
        r"^```(\w+)(?: file=(\S+))?\n(.*?)^```(?:\n\n```text\n(.*?)^```)?",
        page.read_text("utf-8"),
        re.DOTALL | re.MULTILINE,
    )
    blocks = [block for block in blocks if block[1] or block[0] in ("python", "console")]
    for language, name, code, shown in blocks:
        if name:
            Path(name).write_text(code)
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, str(page), "exec"), vars(sys.modules["manual"]))
            if shown:
                check_printed(printed.getvalue(), shown)
        for line in code.replace("\\\n", "").splitlines() if language == "console" else ():
            program, *words = shlex.split(line, comments=True)
            if program != "unswitch":
                subprocess.run(line, shell=True, check=True)
                continue
            result = CliRunner().invoke(
                app,
                [w for word in words for w in sorted(glob.glob(word)) or [word]],
                catch_exceptions=False,
            )
            assert result.exit_code == 0, result.stderr
    return len(blocks)


@pytest.mark.parametrize(
    "page",
    [
        p
        for p in PAGES
        if p.stem not in NEEDS and re.search("```(python|console)", p.read_text("utf-8"))
    ],
    ids=lambda p: p.stem,
)
def test_the_manual_runs(page):
    assert run_page(page) > 0


@pytest.mark.samplers
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NEEDS)
def test_the_recipes_run_against_the_real_samplers(name):
    if NEEDS[name]:
        pytest.importorskip(NEEDS[name])
    if (name == "jags" and not shutil.which("jags")) or (
        name == "stan" and "CMDSTAN" not in os.environ
    ):
        pytest.skip(f"{name} is not installed")
    run_page(ROOT / f"docs/recipes/{name}.md")
    result = sys.modules["manual"].result
    assert result.verdict == "resolved" and result.summary()["r_hat"].max() < 1.05


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def example(name, monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", [name, *words])
    return runpy.run_path(str(ROOT / "examples" / name))


def test_heights(monkeypatch):
    women = example("heights.py", monkeypatch)["women"]
    assert (
        women.loc[(50, "weight"), "sd"] > women.loc[(50, "latent"), "sd"]
        and Path("heights.png").exists()
    )


def test_pulses(monkeypatch):
    names = example("pulses.py", monkeypatch)
    theta = names["result"].draws["posterior"]["theta"]
    means = theta.mean(("chain", "draw")).values
    spreads = theta.std(("chain", "draw")).values
    order = means[:, 2].argsort()[[0, 2, 1]]
    assert (abs(means[order] - names["TRUTH"]) < 4 * spreads[order]).all()


def test_puzzles(monkeypatch, capsys):
    names = example("puzzles.py", monkeypatch)
    text = capsys.readouterr().out
    assert (len(names["pairs"]), len(names["many"]), names["pair_bound"](2014)) == (13, 805, 805)
    assert re.findall(r"at least (\d+)", text) == ["11", "17", "28"]
    tables = [set(map(int, table.split())) for table in re.findall(r"\[([\d ]+)\]", text)]
    assert [len(table) for table in tables] == [5] * 24
    assert len({(a, b) for table in tables for a in table for b in table if a < b}) == 190


def test_the_examples_are_copied_without_replacing_a_file():
    Path("demo").mkdir()
    Path("demo/iris.csv").write_text("mine")
    assert CliRunner().invoke(app, ["--examples", "demo"]).exit_code == 0
    assert Path("demo/iris.csv").read_text() == "mine"
    assert Path("demo/galaxy.csv").read_bytes() == Path(us.example("galaxy")).read_bytes()
    assert CliRunner().invoke(app, ["--examples", "demo/iris.csv"]).exit_code == 2


def test_an_unknown_example_gets_a_correction():
    with pytest.raises(us.InputError, match="Did you mean 'galaxy'"):
        us.example("galaxies")
