"""Lee and Robert's comparison of six estimators of the evidence, on the galaxy data.

python examples/galaxy_estimators.py [FIGURE.png] [RUNS]
"""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import unswitch as us

FOLDER = Path(__file__).parents[1] / "tests/data/evidence"
METHODS = ["chib", "symmetrised_chib", "importance", "dual", "pruned_dual", "bridge"]
case = next(c for c in json.loads((FOLDER / "cases.json").read_text()) if c["data"] == "galaxy.csv")
runs = int(sys.argv[2]) if len(sys.argv) > 2 else 12

figure = Figure(figsize=(10, 4), layout="constrained")
for axis, k in zip(figure.subplots(1, 3), (3, 4, 6), strict=True):
    reference, values = case["k"][str(k)]["log_evidence"], []
    for method in METHODS:
        found = [
            us.evidence(
                FOLDER / "galaxy.csv",
                k,
                prior=case["prior"],
                method=method,
                precision=0.15,
                budget=10,
                rng=seed,
            )
            for seed in range(runs)
        ]
        values.append([e.log_evidence for e in found])
        flagged = sum(not e.reliable for e in found)
        print(
            f"K={k} {method:17} mean error {np.mean(values[-1]) - reference:+.2f}, flagged in "
            f"{flagged} of {runs}"
        )
    axis.boxplot(values)
    axis.axhline(reference, color="#0072b2", linewidth=1, label="reference")
    axis.set_xticks(range(1, 7), METHODS, rotation=45, ha="right")
    axis.set_title(f"K={k}")
figure.axes[0].set_ylabel("log evidence")
figure.axes[0].legend(frameon=False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "galaxy_estimators.png", dpi=150)
