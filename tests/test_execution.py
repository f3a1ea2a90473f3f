"""One seed gives one result, wherever and however the work runs."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cases import MIXTURES
from distributed import Client, LocalCluster

import unswitch as us

TRUTH = MIXTURES["normal"]
HERE = Path(__file__).parent


def run(replicates=300, **options):
    return us.study(TRUTH, 150, replicates, "all", rng=5, **options)


def same(a, b):
    return all(
        getattr(a, part).identical(getattr(b, part))
        for part in ("estimates", "standard_errors", "replicates")
    )


def python(code, **options):
    return subprocess.Popen([sys.executable, "-c", code], cwd=HERE, text=True, **options)


def wait_for(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("timed out")


def fingerprint():
    """Results of every threaded computation."""
    y, _ = TRUTH.simulate(30_000, rng=0)
    tree = us.sample(y[:200], 3, draws=600, allocations=True, rng=0)
    values = [
        us.fit(y, 3, rng=0).log_likelihood,
        float(tree["posterior"]["mean"].sum()),
        us.relabel(tree, method="stephens").details["objective"],
        us.evidence(y[:60], 4, precision=0.2, rng=0).log_evidence,
        float(run(120).replicates["margin"].sum()),
    ]
    return repr(values)


def test_the_number_of_threads_changes_nothing():
    expected = fingerprint()
    for count in ("1", "3"):
        environment = os.environ | {"NUMBA_NUM_THREADS": count, "OPENBLAS_NUM_THREADS": count}
        output, _ = python(
            "import test_execution as t; print(t.fingerprint())",
            env=environment,
            stdout=subprocess.PIPE,
        ).communicate()
        assert output.strip() == expected


def test_executors_give_the_same_numbers():
    expected = run()
    with ThreadPoolExecutor(3) as pool:
        assert same(run(executor=pool), expected)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert same(run(executor=pool), expected)


@pytest.mark.filterwarnings("ignore")  # a killed worker leaves sockets open
def test_dask_gives_the_same_numbers_when_a_worker_is_killed(tmp_path):
    expected, killed = run(3000), []
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))

        def kill():
            wait_for(lambda: len(list(tmp_path.glob("chunk*"))) >= 3)
            os.kill(victim, signal.SIGKILL)
            killed.append(len(list(tmp_path.glob("chunk*"))))

        threading.Thread(target=kill).start()
        assert same(run(3000, executor=client, checkpoints=tmp_path), expected)
    assert killed[0] < 60


def test_a_killed_run_resumes(tmp_path):
    child = python(f"import test_execution as t; t.run(6000, checkpoints={str(tmp_path)!r})")
    wait_for(lambda: len(list(tmp_path.glob("chunk*"))) >= 3)
    child.kill()
    child.wait()
    damaged, *kept = sorted(tmp_path.glob("chunk*"))
    assert len(kept) < 119
    damaged.write_bytes(damaged.read_bytes()[:500])
    stamps = [path.stat().st_mtime_ns for path in kept]
    assert same(run(6000, checkpoints=tmp_path), run(6000))
    assert stamps == [path.stat().st_mtime_ns for path in kept]


def test_a_changed_design_is_not_mixed_with_old_results(tmp_path):
    first = us.study(TRUTH, 100, 20, checkpoints=tmp_path)
    assert same(us.study(TRUTH, 100, 20, checkpoints=tmp_path), first)
    for change, name in (({"n": 101}, "n"), ({"rng": 1}, "seed"), ({"fitter": np.mean}, "fitter")):
        with pytest.raises(us.InputError, match=f"different {name}"):
            us.study(TRUTH, **{"n": 100, "replicates": 20, "checkpoints": tmp_path} | change)


SHIFT = [0.0]


def shifted(y, k, rng):
    return TRUTH.parameters | {"mean": TRUTH.mean + y.mean() * SHIFT[0]}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_fitter_whose_setting_has_changed_is_refused(tmp_path, monkeypatch):
    options = {"fitter": shifted, "checkpoints": tmp_path}
    first, stored = us.study(TRUTH, 50, 12, **options), contents(tmp_path)
    assert same(us.study(TRUTH, 50, 12, **options), first)
    monkeypatch.setitem(globals(), "SHIFT", [1e-5])
    with pytest.raises(us.InputError, match="different fitter"):
        us.study(TRUTH, 50, 12, **options)
    assert contents(tmp_path) == stored


def test_checkpoints_of_an_earlier_format_are_refused_and_kept(tmp_path):
    us.study(TRUTH, 50, 3, checkpoints=tmp_path)
    record = tmp_path / "design.json"
    record.write_text(record.read_text().replace('"format": 2', '"format": 1'))
    stored = contents(tmp_path)
    with pytest.raises(us.InputError, match="numbers differ"):
        us.study(TRUTH, 50, 3, checkpoints=tmp_path)
    assert contents(tmp_path) == stored


def test_a_failed_run_does_not_block_the_corrected_one(tmp_path):
    folder = tmp_path / "kept"
    with pytest.raises(us.InputError, match="loss must"):
        us.study(TRUTH, 50, 3, loss=np.subtract, checkpoints=folder)
    with pytest.raises(us.InputError, match="simulator returned"):
        us.study(lambda n, rng: rng.random(40), [40, 50], 2, k=1, checkpoints=folder)
    assert "3 failed" in repr(us.study(TRUTH, 50, 3, fitter=np.sum, checkpoints=folder))
    assert not folder.exists()
    assert not us.study(TRUTH, 60, 3, fitter=shifted, checkpoints=folder).counts()["failed"].item()
