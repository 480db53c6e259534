"""All of `tox` in a fresh clone with an empty cache, installation included."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.measuring import ROOT, Row, cost_of, empty_cache


def measure() -> Iterator[Row]:
    with empty_cache() as (folder, env):
        subprocess.run(["git", "clone", "--quiet", ROOT, clone := folder / "clone"], check=True)
        cost = cost_of([sys.executable, "-m", "tox"], env, clone)
        if not (clone / "reports/site/index.html").is_file():
            raise RuntimeError("tox left no report")
    failure = ", and it failed" if cost.status else ""
    yield Row(
        "All of `tox` from cold",
        f"{cost.seconds / 60:.1f} min, {cost.megabytes / 1000:.1f} GB{failure}",
        "≤ 15 min, < 4 GB",
        cost.seconds <= 900 and cost.megabytes < 4000 and not failure,
    )
