"""How often `watch` names the right line, beside the frameworks' own tools, and what it costs."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import Row
from benchmarks.scripts import Script, Watched, mended, python, scripts, watch

_RIVALS = {"detect_anomaly": "torch", "debug_nans": "jax", "checkify": "jax"}
_MOST_TIME = {"small-llama": 1.25, "larger-llama": 1.05, "jax": 1.3, "jax-donating": 1.3}
_MOST_MEMORY = 1.3
_LEAST_RIGHT = 0.9


def _tally(tool: str, blamed: dict[Script, list[int] | None]) -> Row:
    """For each script, the lines that the tool names, or None if it raises no alarm."""
    failing = [script for script in blamed if script.line]
    right = sum(script.line in (blamed[script] or ()) for script in failing)
    silent = sum(blamed[script] is None for script in failing)
    alarms = sum(lines is not None for script, lines in blamed.items() if not script.line)
    result = f"{right} of {len(failing)} lines; {silent} silent; "
    result += f"{alarms} of {len(blamed) - len(failing)} false alarms"
    if not tool.startswith("`watch`"):
        return Row(tool, result)
    is_met = right >= _LEAST_RIGHT * len(failing) and not (silent or alarms)
    return Row(tool, result, f"{_LEAST_RIGHT:.0%}; none; none", is_met)


def _rivals(own: list[Script]) -> Iterator[Row]:
    for tool, backend in _RIVALS.items():
        blamed = {}
        for script in (x for x in own if x.backend == backend):
            printed = python("-m", "benchmarks.nan_hunters", tool, script.path).stdout
            _, alarm, lines = printed.partition("alarm")
            blamed[script] = [*map(int, lines.split())] if alarm else None
        yield _tally(f"`{tool}` on {backend}", blamed)


def _lines() -> Iterator[Row]:
    found: dict[Script, Watched] = {}
    for folder in ("training", "further_training"):
        found |= (own := {script: watch(script.path) for script in scripts(folder)})
        yield _tally(f"`watch` on {folder}", {script: x.lines() for script, x in own.items()})
    yield from _rivals(scripts())
    sound = [script for script in found if not script.line]
    alike = sum(python(x.path).stdout.splitlines()[-1] in found[x].printed for x in sound)
    is_met = alike == len(sound)
    yield Row("Sound scripts that print the same digits", f"{alike} of {len(sound)}", "all", is_met)
    offered = {
        k: x.diagnosis["edits"] for k, x in found.items() if k.line and x.diagnosis.get("mend")
    }
    sources = [*filter(None, (mended(script, edits) for script, edits in offered.items()))]
    with TemporaryDirectory() as folder:
        path, cured = Path(folder, "mended.py"), 0
        for source in sources:
            path.write_text(source)
            cured += watch(path).status == 0
    yield Row("Failing scripts that get a mend", f"{len(offered)} of {len(found) - len(sound)}")
    yield Row("Mends that quote the script, and train to the end", f"{cured} of {len(sources)}")


def _step(model: str, *ways: str) -> list[float]:
    return [*map(float, python("-m", "benchmarks.watched_step", model, *ways).stdout.split())]


def _costs() -> Iterator[Row]:
    for model, most_time in _MOST_TIME.items():
        ways = ["plain", "watch", *(["idle_mode", "detect_anomaly"] if "llama" in model else [])]
        plain, *times = _step(model, *ways)[:-1]
        least, peak = (_step(model, way)[-1] for way in ways[:2])
        step, (time, *others) = (
            f"a step of {model}, of {plain * 1000:.1f} ms",
            [x / plain for x in times],
        )
        target = f"≤ {most_time}× and ≤ {_MOST_MEMORY}×"
        is_met = time <= most_time and peak / least <= _MOST_MEMORY
        result = f"{time:.2f}× and {peak / least:.2f}×"
        yield Row(f"Time and memory of `watch` on {step}", result, target, is_met)
        for way, ratio in zip(ways[2:], others, strict=True):
            yield Row(f"Time of `{way}` on the same", f"{ratio:.2f}×")


def measure() -> Iterator[Row]:
    yield from _costs()
    yield from _lines()
