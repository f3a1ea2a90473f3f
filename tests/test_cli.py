import inspect
import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import typer
import xarray as xr
from cases import DATA
from typer.testing import CliRunner

import unswitch as us
from unswitch.cli import app, arguments
from unswitch.cli.output import as_options
from unswitch.studies.design import read_design

GALAXY, FAITHFUL = (DATA / f"evidence/{name}.csv" for name in ("galaxy", "faithful"))
CHAINS = sorted((DATA / "draws/stan_gmm").glob("chain_*.csv"))
DESIGN = """
n = [50, 100]
replicates = 30
seed = 3

[[truth]]
name = "=apart"
weight = [0.4, 0.6]
mean = [0, 4]
variance = 1
shared_variance = true
"""
COMMANDS = {
    "relabel": ["relabel", *CHAINS, "-o", "out.nc"],
    "compare": ["relabel", *CHAINS, "--method", "all"],
    "fit": [
        "fit",
        FAITHFUL,
        "-k",
        2,
        "--family",
        "mvnormal",
        "--covariance",
        "shared",
        "--seed",
        1,
    ],
    "regression": [
        "fit",
        FAITHFUL,
        "-k",
        2,
        "--family",
        "regression",
        "--x",
        "waiting",
        "--seed",
        1,
    ],
    "sample": [
        "sample",
        GALAXY,
        "-k",
        3,
        "-o",
        "out.nc",
        "--draws",
        100,
        "--prior",
        "kind=richardson-green,alpha=2",
        "--seed",
        1,
    ],
    "evidence": ["evidence", DATA / "evidence/galaxy14.csv", "-k", "1-4", "--seed", 1],
    "one evidence": ["evidence", GALAXY, "-k", 2, "--seed", 1],
    "study": ["study", "design.toml", "-o", "out.nc"],
    "bootstrap": [
        "bootstrap",
        FAITHFUL,
        "-k",
        2,
        "-c",
        "waiting",
        "--replicates",
        50,
        "-o",
        "out.csv",
        "--seed",
        1,
    ],
    "align": ["align", "table.csv", "--to", "mean=[5,0]", "-o", "out.csv"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "design.toml").write_text(DESIGN)
    (tmp_path / "table.csv").write_text("run,mean1,mean2\n1,0.1,5.2\n2,4.9,-0.2\n")
    return tmp_path


def call(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_prints_a_table_or_json_and_writes_a_report(name, folder):
    plain = call(*COMMANDS[name])
    machine = call(*COMMANDS[name], "--json", "--report", "page.html")
    assert (plain.exit_code, machine.exit_code) == (0, 0)
    facts = json.loads(machine.stdout)
    assert facts["summary"] and " ".join(plain.stdout.split()).startswith(facts["messages"][0])
    assert facts["settings"].get("seed") == (
        1 if "--seed" in COMMANDS[name] else 3 if name == "study" else None
    )
    assert "data:image/png" in (folder / "page.html").read_text("utf-8")
    assert not [path for path in folder.iterdir() if path.is_dir()]


def test_relabel_writes_what_the_library_returns():
    assert json.loads(call(*COMMANDS["relabel"], "--json").stdout)["verdict"] == "resolved"
    expected = us.relabel(CHAINS).draws["posterior"].to_dataset()
    assert xr.load_datatree("out.nc")["posterior"].to_dataset().identical(expected)
    stated = [
        "--components",
        "mu:0,sigma:0",
        "--components",
        "w",
        "--components",
        "resp:1",
        "--labels",
        "none",
    ]
    assert call("relabel", *CHAINS, *stated, "-o", "out.csv").exit_code == 0
    table = pd.read_csv("out.csv")
    assert (
        table["resp[2,3]"].to_numpy() == pytest.approx(expected["resp"][:, :, 1, 2].values.ravel())
        and "margin__" in table
    )
    assert call("relabel", "out.csv").stdout.startswith("unswitched")


def test_study_writes_both_formats():
    call(*COMMANDS["study"])
    saved = xr.load_datatree("out.nc")
    assert saved["estimates"]["mean"].sizes == {
        "truth": 1,
        "n": 2,
        "scheme": 3,
        "replicate": 30,
        "component": 2,
    }
    assert saved.attrs["format"] == 1 and set(pd.read_csv("out.csv")["truth"]) == {"'=apart"}


def test_a_design_may_fit_another_family_and_k(folder):
    (folder / "design.toml").write_text('k = 3\nfitter = "normal"\n' + DESIGN)
    arguments = read_design("design.toml")
    assert (arguments["k"], arguments["fitter"]) == (3, "normal")
    assert set(arguments) <= set(inspect.signature(us.study).parameters)


def test_align_writes_the_table():
    call(*COMMANDS["align"])
    assert pd.read_csv("out.csv").to_numpy().tolist() == [[1, 5.2, 0.1], [2, 4.9, -0.2]]


@pytest.mark.filterwarnings("ignore")
def test_a_study_on_a_dask_scheduler():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert (
            call("study", "design.toml", "--json", "--scheduler", cluster.scheduler_address).stdout
            == call("study", "design.toml", "--json").stdout
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicates", "replicats", "Did you mean 'replicates'"),
        ("= 30", '= "many"', "replicates cannot be 'many'"),
        ("[0.4, 0.6]", "[0.4, 0.7]", "[[truth]] number 1: weight must sum to one"),
        ("mean =", "means =", "Did you mean 'mean'"),
        ("[50, 100]", "[50, -1]", "n must be a whole number"),
        ("n = [50, 100]", "", "needs n"),
        ("seed = 3", "schemes = ['risky']", "Did you mean 'risk'"),
        ("seed = 3", "seed = true", "It takes a whole number"),
        ("seed = 3", "N = 10", "only in letter case"),
        ("seed = 3", "seed 3", "not TOML"),
    ],
)
def test_a_wrong_design_is_named_before_any_work(old, new, message, folder):
    (folder / "design.toml").write_text(DESIGN.replace(old, new))
    result = call("study", "design.toml", "--seed", 1)
    assert result.exit_code == 2 and message in result.stderr
    assert not (folder / "design.toml.checkpoints").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["relabel", GALAXY], "looks like data"),
        (["relabel", "none.csv"], "no file none.csv"),
        (["relabel", *CHAINS, "-o", "out.txt"], ".nc or .csv"),
        (["relabel", *CHAINS, "-o", "missing/out.nc"], "folder that exists"),
        (["relabel", *CHAINS, "--components", "muu:0"], "Did you mean 'mu'"),
        (["relabel", "table.csv", "-o", "table.csv"], "never overwritten"),
        (["relabel", "jags/CODAindex.txt", "--report", "jags/CODAchain1.txt"], "did not write"),
        (["fit", FAITHFUL, "-k", 2, "--family", "normal", "--seed", 1], "--family mvnormal"),
        (["fit", GALAXY, "-k", 2, "--family", "normal", "--covariance", "full"], "does not apply"),
        (["evidence", GALAXY, "-k", "1 to 8"], "-k takes"),
        (["sample", GALAXY, "-k", 2, "--prior", "kappa=0", "--seed", 1], "improper"),
    ],
)
def test_bad_input_exits_with_two_and_one_message(words, message):
    shutil.copytree(DATA / "draws/jags_poisson", "jags")
    result = call(*words)
    errors = [line for line in result.stderr.splitlines() if not line.startswith("Compiling")]
    assert (result.exit_code, result.stdout, len(errors)) == (2, "", 1) and message in errors[0]


def test_option_text():
    assert arguments.pairs(["trans:0,1,mu=component", "sigma{k},w"]) == {
        "trans": [0, 1],
        "mu": "component",
        "sigma{k}": None,
        "w": None,
    }
    assert arguments.pairs(["scale=[[1,0],[0,2]],df=5", '{"alpha": 2}']) == {
        "scale": [[1, 0], [0, 2]],
        "df": 5,
        "alpha": 2,
    }
    assert arguments.components_range("2,4-6") == [2, 4, 5, 6]
    assert (
        as_options("give components={'s{k}': 0, 't': (0, 1)} or labels={}.")
        == "give --components s{k}:0 --components t:0,1 or --labels none."
    )


def test_help_imports_nothing_heavy():
    code = "import sys, unswitch.cli; print({'numpy', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("quick", "long"),
    [
        (COMMANDS["sample"], ["--warmup", 10**9]),
        (COMMANDS["one evidence"], ["--precision", 1e-6, "--budget", 1e6]),
        (COMMANDS["bootstrap"], ["--replicates", 10**7]),
    ],
)
def test_ctrl_c_stops_the_work_and_leaves_no_file(quick, long, folder):
    """The child runs the command once to load everything, says so, and starts an endless run."""
    code = (
        "import os, signal, sys; from unswitch.cli import app; signal.signal(signal.SIGINT, "
        f"signal.default_int_handler);app({list(map(str, quick))}, standalone_mode=False); "
        "[os.remove(f) for f in os.listdir() if 'out' in f];print('ready', flush=True); "
        f"app({list(map(str, quick + long))})"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert "ready\n" in iter(child.stdout.readline, "")
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == 130
        finally:
            child.kill()
    assert {path.name for path in folder.iterdir()} == {"design.toml", "table.csv"}


@pytest.mark.parametrize(
    ("words", "victim"),
    [
        (["relabel", "--report", "chain_1.csv", *CHAINS[1:]], "chain_1.csv"),
        (["relabel", "-o", "chain_1.csv", *CHAINS[1:]], "chain_1.csv"),
        (["study", "design.toml", "-o", "heights.nc"], "heights.csv"),
        *[([*COMMANDS[name], "--report", "page.html"], "page.html") for name in COMMANDS],
    ],
)
def test_no_command_replaces_a_file_of_the_users(words, victim, folder):
    (folder / victim).write_text("mine")
    before = set(folder.iterdir())
    result = call(*words)
    assert (result.exit_code, result.stdout) == (2, "") and f"{victim} exists" in result.stderr
    assert (folder / victim).read_text() == "mine" and set(folder.iterdir()) == before


def test_a_command_replaces_its_own_output_or_what_it_is_told_to(folder):
    (folder / "out.csv").write_text("mine")
    assert call(*COMMANDS["align"], "--overwrite").exit_code == 0
    assert call(*COMMANDS["align"]).exit_code == 0
    assert "mean1" in (folder / "out.csv").read_text()


def test_every_command_that_writes_or_reads_has_the_options_for_it():
    for name, command in typer.main.get_command(app).commands.items():
        options = {parameter.name for parameter in command.params}
        assert {"overwrite", "as_json", "report"} <= options, name
        assert ("decimal" in options) <= ("encoding" in options), name


def test_running_out_of_memory_gives_one_message(monkeypatch):
    monkeypatch.setattr(us, "fit", lambda *_, **__: np.empty(2**58), raising=False)
    result = call("fit", GALAXY, "-k", 2, "--seed", 1)
    assert result.exit_code == 2 and result.stderr.startswith("Error: Out of memory")
