"""`tox` in a fresh clone with an empty cache, installation included, and then once more."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.measuring import ROOT, Row, cost_of, empty_cache

_MINUTES = {"from cold": 10, "warm": 3}


def measure() -> Iterator[Row]:
    with empty_cache() as (folder, env):
        subprocess.run(["git", "clone", "--quiet", ROOT, clone := folder / "clone"], check=True)
        for state, limit in _MINUTES.items():
            cost = cost_of([sys.executable, "-m", "tox"], env, clone)
            if not (clone / "reports/site/index.html").is_file():
                raise RuntimeError("tox left no report")
            failure = ", and it failed" if cost.status else ""
            yield Row(
                f"`tox` {state}",
                f"{cost.seconds / 60:.1f} min, {cost.megabytes / 1000:.1f} GB{failure}",
                f"≤ {limit} min, < 4 GB",
                cost.seconds <= 60 * limit and cost.megabytes < 4000 and not failure,
            )
