"""How often `watch` names the right line, beside the frameworks' own tools, and what it costs."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import Row
from benchmarks.scripts import Script, mended, python, scripts, watch

_RIVALS = {"detect_anomaly": "torch", "debug_nans": "jax", "checkify": "jax"}
_MOST_TIME = {"torch": 1.15, "jax": 1.5}
_MOST_MEMORY = 1.3


def _tally(tool: str, blamed: dict[Script, list[int] | None]) -> Row:
    """For each script, the lines that the tool names, or None if it raises no alarm."""
    failing = [script for script in blamed if script.line]
    right = sum(script.line in (blamed[script] or ()) for script in failing)
    alarms = sum(lines is not None for script, lines in blamed.items() if not script.line)
    result = (
        f"{right} of {len(failing)} lines; {alarms} of {len(blamed) - len(failing)} false alarms"
    )
    if not tool.startswith("`watch`"):
        return Row(tool, result)
    return Row(tool, result, "all; none", right == len(failing) and not alarms)


def _lines() -> Iterator[Row]:
    found = {script: watch(script.path) for script in scripts()}
    culprits = {script: diagnosis["culprit"] for script, (diagnosis, _) in found.items()}
    for backend in _MOST_TIME:
        own = {s: x and [x["line"]] for s, x in culprits.items() if s.backend == backend}
        yield _tally(f"`watch` on {backend}", own)
    for tool, backend in _RIVALS.items():
        printed = {
            script: python("-m", "benchmarks.nan_hunters", tool, script.path).stdout.partition(
                "alarm"
            )
            for script in found
            if script.backend == backend
        }
        yield _tally(
            f"`{tool}`",
            {s: [*map(int, x[2].split())] if x[1] else None for s, x in printed.items()},
        )
    sound = [script for script in found if not script.line]
    alike = sum(python(script.path).stdout in found[script][1] for script in sound)
    yield Row(
        "Sound scripts that print the same digits",
        f"{alike} of {len(sound)}",
        "all",
        alike == len(sound),
    )
    offered = {script: x["edits"] for script, (x, _) in found.items() if x.get("mend")}
    sources = [*filter(None, (mended(script, edits) for script, edits in offered.items()))]
    with TemporaryDirectory() as folder:
        path, cured = Path(folder, "mended.py"), 0
        for source in sources:
            path.write_text(source)
            cured += watch(path)[0]["culprit"] is None
    yield Row("Failing scripts that get a mend", f"{len(offered)} of {len(found) - len(sound)}")
    yield Row("Mends that quote the source, and train to the end", f"{cured} of {len(sources)}")


def _step(backend: str, *ways: str) -> list[float]:
    return [*map(float, python("-m", "benchmarks.watched_step", backend, *ways).stdout.split())]


def _costs() -> Iterator[Row]:
    for backend, most_time in _MOST_TIME.items():
        ways = ["plain", "watch", *(["detect_anomaly"] if backend == "torch" else [])]
        plain, *times = _step(backend, *ways)[:-1]
        least, *peaks = (_step(backend, way)[-1] for way in ways)
        for way, seconds, peak in zip(ways[1:], times, peaks, strict=True):
            time, memory = seconds / plain, peak / least
            measure = f"Time and memory of `{way}` on a {backend} step of {plain * 1000:.0f} ms"
            target = (
                f"≤ {most_time}× and ≤ {_MOST_MEMORY}×",
                time <= most_time and memory <= _MOST_MEMORY,
            )
            yield Row(
                measure, f"{time:.2f}× and {memory:.2f}×", *(target if way == "watch" else ())
            )


def measure() -> Iterator[Row]:
    yield from _costs()
    yield from _lines()
