"""How often `relabel` with no options treats each simulated scenario rightly.

python benchmarks/structure.py [seeds]
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import scenarios

seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 100
for group in ("SEPARATE", "OVERLAPPING", "STILL", "BROKEN"):
    total = Counter()
    for scenario in getattr(scenarios, group):
        counts = Counter(scenarios.outcome(scenario, 1000 + seed) for seed in range(seeds))
        print(f"  {scenario.__name__:45}{dict(counts)}")
        total += counts
    print(group, dict(total))
