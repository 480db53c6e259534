"""Each backend's answer: its version, where it ran, and how many ops reach each level."""

from collections import Counter
from dataclasses import dataclass

from gradharness.exact.spec.catalogue import BUILT_IN
from gradharness.floats import FORMATS
from gradharness.report.cells import backends_of, conditions, reason_not_run, worst_level
from gradharness.report.legend import NOT_RUN
from gradharness.results.model import Cell, Results, grouped, table
from gradharness.results.wording import backend_facts, plural, version_of
from gradharness.vocabulary import DEVICES, KINDS, LEVELS, MODES, demanded_level, ordered

# All dark enough for white text.
_COLOURS = {
    None: "#5b616b",
    "strict": "#17753f",
    "safe": "#1c64ad",
    "correct": "#8f5c00",
    "failing": "#b92d26",
}
_NAME_COLOUR = "#2b2f36"
_LETTER_WIDTH = 6.2


@dataclass
class Score:
    """An op counts at the lowest level of its cells that ran."""

    level: str | None
    ops: dict[str, int]  # by level, best first

    @property
    def total(self) -> int:
        return sum(self.ops.values())

    def reaching(self, level: str) -> int:
        return sum(self.ops[other] for other in LEVELS[: LEVELS.index(level) + 1])


@dataclass
class Standing:
    """Of one kind of implementation."""

    kind: str
    first_order: Score
    common: Score  # float32 reverse
    second_order: Score
    is_partial: bool  # whether the run left out cells or inputs of first order


@dataclass
class Headline:
    backend: str
    version: str
    standings: list[Standing]
    devices: dict[str, tuple[bool, str]]  # whether each ran, and on what hardware or why not
    notes: list[str]


def headlines(results: Results) -> list[Headline]:
    by_backend = grouped(results.cells, lambda cell: cell.backend)
    return [_headline(results, name, by_backend[name]) for name in backends_of(results.cells)]


def _headline(results: Results, backend: str, cells: list[Cell]) -> Headline:
    by_kind = grouped(cells, lambda cell: cell.kind)
    # Idioms are there to fail, and are not the framework's doing.
    kinds = [kind for kind in ordered(by_kind, KINDS) if kind != "idiom"] or ["idiom"]
    standings = [
        Standing(
            kind,
            _score([c for c in by_kind[kind] if c.mode != "second"]),
            _score([c for c in by_kind[kind] if (c.dtype, c.mode) == ("float32", "reverse")]),
            _score([c for c in by_kind[kind] if c.mode == "second"]),
            _is_partial(kind, by_kind[kind]) or bool(conditions(results, by_kind[kind])),
        )
        for kind in kinds
    ]
    version = str(backend_facts(results, backend).get("version", ""))
    notes = _notes(results, version, [cell for cell in cells if cell.level])
    of_catalogue = [cell for cell in cells if cell.kind in ("native", "safe")]
    if of_catalogue and (missing := _ops_left_out(of_catalogue)):
        notes.append(f"The run left out {plural(len(missing), 'built-in op')}.")
    return Headline(backend, version, standings, _devices(results, backend, cells), notes)


def _ops_left_out(cells: list[Cell]) -> set[str]:
    """Of the built-in ones. A cell that was asked for and could not run is not left out."""
    return {path.stem for path in BUILT_IN.glob("*.toml")} - {cell.op for cell in cells}


def _is_partial(kind: str, cells: list[Cell]) -> bool:
    sampled = [cell for cell in cells if cell.sweep is None and cell.mode != "second"]
    settings = {(cell.op, cell.dtype, cell.mode) for cell in sampled}
    whole = len({cell.op for cell in cells}) * len(FORMATS) * (len(MODES) - 1)
    return len(settings) < whole or (kind in ("native", "safe") and bool(_ops_left_out(cells)))


def _score(cells: list[Cell]) -> Score:
    levels = Counter(map(worst_level, grouped(cells, lambda cell: cell.op).values()))
    return Score(worst_level(cells), {level: levels[level] for level in LEVELS})


def _devices(results: Results, backend: str, cells: list[Cell]) -> dict[str, tuple[bool, str]]:
    hardware = table(backend_facts(results, backend).get("devices"))
    by_device = grouped(cells, lambda cell: cell.device)
    devices = {}
    for name in ordered([*DEVICES, *by_device], DEVICES):
        if name not in by_device:
            devices[name] = False, "not asked for"
        elif any(cell.level for cell in by_device[name]):
            detail = str(hardware.get(name) or "")
            if name == "cpu" and (processor := results.environment.get("cpu")):
                detail = f"{processor} {detail.removeprefix('CPU').strip()}".strip()
            devices[name] = True, detail or "unrecorded hardware"
        else:
            reasons = Counter(reason_not_run([cell]) for cell in by_device[name])
            devices[name] = False, reasons.most_common(1)[0][0]
    return devices


def _notes(results: Results, version: str, ran: list[Cell]) -> list[str]:
    """What a reader would otherwise take for granted."""
    others = {
        ("Sweeps" if cell.sweep is not None else f"{cell.device.upper()} cells", used)
        for cell in ran
        if (used := version_of(results, cell)) != version
    }
    notes = [f"{what} ran on version {used}." for what, used in sorted(others)]
    swept_only = {cell.op for cell in ran} - {cell.op for cell in ran if cell.sweep is None}
    if swept_only:
        notes.append(f"{plural(len(swept_only), 'op')} ran only in sweeps.")
    by_kind = grouped((cell for cell in ran if cell.kind != "idiom"), lambda cell: cell.kind)
    scopes = {kind: _scope(by_kind[kind]) for kind in ordered(by_kind, KINDS)}
    for scope, kinds in grouped(scopes, scopes.__getitem__).items():
        if scope:
            notes.append(f"{' and '.join(kinds).capitalize()} ops ran only in {scope}.")
    return notes


def _scope(cells: list[Cell]) -> str:
    """The dtypes and the modes that ran, where they are not all."""
    axes = (list(FORMATS), {c.dtype for c in cells}), (list(MODES), {c.mode for c in cells})
    return "; ".join(", ".join(ordered(seen, known)) for known, seen in axes if set(known) - seen)


def badge_parts(headline: Headline) -> list[tuple[str, str, int]]:
    """The version, then for each kind how many ops reach the level that a run demands.

    Each part is a text, its colour and its width.
    """
    parts = [(f"{headline.backend} {headline.version}".strip()[:60], _NAME_COLOUR)]
    for standing in headline.standings:
        score, level = standing.first_order, demanded_level(standing.kind)
        verdict = f"{score.reaching(level)}/{score.total} {level}" if score.level else NOT_RUN
        verdict += " (partial)" if score.level and standing.is_partial else ""
        parts.append((f"{standing.kind} ops: {verdict}", _COLOURS[score.level]))
    return [(text, colour, round(len(text) * _LETTER_WIDTH)) for text, colour in parts]
