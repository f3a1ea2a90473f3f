"""The cache never runs old or damaged code. Each check is a new process on a copy of the core."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import unswitch

PROBE = """
from unswitch.constants import FACTOR
from unswitch.core.compiled import kernel

@kernel
def scaled(x):
    return FACTOR * x

print(scaled(3), "cached" if scaled.stats.cache_hits else "compiled")
"""


def test_a_change_anywhere_in_the_package_or_in_an_entry_compiles_again(tmp_path):
    package, cache = tmp_path / "unswitch", tmp_path / "cache"
    core = Path(unswitch.__file__).parent / "core"
    shutil.copytree(core, package / "core", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    (package / "probe.py").write_text(PROBE)

    def run(factor):
        (package / "constants.py").write_text(f"FACTOR = {factor}\n")
        return subprocess.check_output(
            [sys.executable, "-B", "-c", "import unswitch.probe"],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
            text=True,
        ).strip()

    assert [run(2), run(2), run(5)] == ["6 compiled", "6 cached", "15 compiled"]
    (entry,) = cache.rglob("*.nbc")  # the old one was replaced, not kept beside it
    damaged = bytearray(entry.read_bytes())
    damaged[damaged.index(b"scaled") + 1] ^= 1
    entry.write_bytes(damaged)
    assert run(5) == "15 compiled"
