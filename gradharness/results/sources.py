"""The results files and folders that a command is given, as one run."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError
from gradharness.results.io import read_results
from gradharness.results.merge import merge
from gradharness.results.model import Results

_MAX_NOTICES = 10


def read_sources(
    sources: Sequence[Path], notify: Callable[[str], None], others: Sequence[Path] = ()
) -> Results:
    return combined(read_runs(sources, notify, others))


def combined(runs: Sequence[Results]) -> Results:
    """A single run stays as it was stored."""
    return merge(runs) if len(runs) > 1 else runs[0]


def read_runs(
    sources: Sequence[Path], notify: Callable[[str], None], others: Sequence[Path] = ()
) -> list[Results]:
    """`others` are the other side of a comparison, whose cells must not win the merge of this."""
    files = {file.resolve(): file for source in sources for file in _files(source, others)}
    runs = {file: read_results(file) for file in files.values()}
    # What both sides name, as `runs/* --previous runs/before` does, only fills the gaps.
    named = {other.resolve() for other in others} & {source.resolve() for source in sources}
    shared = [file for file in runs if any(map(file.resolve().is_relative_to, named))]
    own = {key for file, run in runs.items() if file not in shared for key in _judged(run)}
    for file in shared:
        if not own.isdisjoint(_judged(runs[file])):
            notify(f"{file} is left out of the merge: it is the other side of the comparison")
            del runs[file]
    notices = list(_overlaps(runs))
    for notice in notices[:_MAX_NOTICES]:
        notify(notice)
    if len(notices) > _MAX_NOTICES:
        notify(f"and {len(notices) - _MAX_NOTICES} more pairs of files give the same cells")
    return list(runs.values())


def _files(source: Path, others: Sequence[Path]) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = sorted(file for file in source.rglob("*.json") if file.is_file())
    if not files:
        raise UsageError(f"{source}: this folder holds no results (*.json)")
    inner = [other for other in others if not source.resolve().is_relative_to(other.resolve())]
    own = [f for f in files if not any(f.resolve().is_relative_to(x.resolve()) for x in inner)]
    return own or files  # a run may be compared with itself


def _judged(run: Results) -> dict[tuple[Any, ...], str]:
    return {cell.identity: cell.key.id for cell in run.cells if cell.level}


def _overlaps(runs: Mapping[Path, Results]) -> Iterator[str]:
    givers: dict[tuple[Any, ...], Path] = {}
    counts: Counter[tuple[Path, Path]] = Counter()
    examples: dict[tuple[Path, Path], str] = {}
    for file, run in runs.items():
        for identity, name in _judged(run).items():
            if (first := givers.setdefault(identity, file)) != file:
                counts[first, file] += 1
                examples.setdefault((first, file), name)
    for (first, second), count in counts.items():
        more = f" and {count - 1} more" if count > 1 else ""
        example = examples[first, second]
        yield f"{first} and {second} both give the cell {example}{more}; the worse level counts"
