"""`tox` in a fresh clone with an empty cache, installation included, against an earlier one."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import ROOT, Cost, Row, cost_of, empty_cache

# Its default `tox` judged what `tox -m quick` does now.
_RELEASE = "e6d87d8"


def _cost_of_tox(clone: Path, env: dict[str, str]) -> Cost:
    cost = cost_of([sys.executable, "-m", "tox"], env, clone)
    if cost.status or not (clone / "reports/site/index.html").is_file():
        raise RuntimeError("tox failed, or left no report")
    return cost


def _from_cold(commit: str) -> Cost:
    with empty_cache() as (folder, env):
        subprocess.run(["git", "clone", "--quiet", ROOT, clone := folder / "clone"], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "--quiet", commit], check=True)
        return _cost_of_tox(clone, env)


def measure() -> Iterator[Row]:
    now, before = _from_cold("HEAD"), _from_cold(_RELEASE)
    ratio = now.cpu_seconds / before.cpu_seconds
    yield Row(
        f"`tox` from cold, against that of {_RELEASE}",
        f"{ratio:.2f}× ({now.cpu_seconds:.0f} against {before.cpu_seconds:.0f} CPU-s), "
        f"{now.seconds / 60:.0f} min, {now.megabytes / 1000:.1f} GB",
        "≤ 2×, < 4 GB",
        ratio <= 2 and now.megabytes < 4000,
    )
