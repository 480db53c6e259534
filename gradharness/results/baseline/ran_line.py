"""The cells that ran, as lines: ran BACKEND-IMPL-DEVICE in DTYPES MODES[; ...] for OP...

A variant such as `idiom.clamp` stands under `idiom` as `OP:clamp`. After a mode, `-2` says that
two parts of the cell were left out, and `-?` that an older file did not say.
"""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from gradharness.errors import UsageError, choose
from gradharness.floats import FORMATS
from gradharness.results.model import CellKey, grouped
from gradharness.vocabulary import DEVICES, MODES

Ran = dict[CellKey, int | None]  # how many parts each left out

_LINE = re.compile(r"([^- ]+)-(\S+?)-([^- ]+)(-compiled)? in (.+?) for (.+)")
_MODE = re.compile(r"([a-z]+)(?:-([0-9]{1,6}|\?))?")
_EVERY = "all"
_LONGEST = 2000


def write_ran(ran: Mapping[CellKey, int | None]) -> Iterator[str]:
    ops: dict[str, list[str]] = {}
    rows = grouped(ran, lambda key: (*key[:4], key.compiled))
    for (op, backend, impl, device, compiled), keys in sorted(rows.items()):
        head, dot, variant = impl.partition(".")
        site = f"{backend}-{head}-{device}" + ("-compiled" if compiled else "")
        start = f"ran {site} in {_write_settings(keys, ran)} for "
        ops.setdefault(start, []).append(f"{op}:{variant}" if dot else op)
    for start, names in sorted(ops.items()):
        wrapped = textwrap.wrap(" ".join(names), _LONGEST, break_on_hyphens=False)
        yield from (start + part for part in wrapped)


def _write_settings(keys: Sequence[CellKey], ran: Mapping[CellKey, int | None]) -> str:
    def modes_of(dtype: str) -> str:
        own = {key.mode: ran[key] for key in keys if key.dtype == dtype}
        marks = {mode: "-?" if n is None else f"-{n}" if n else "" for mode, n in own.items()}
        return _listed([mode + marks[mode] for mode in MODES if mode in own], MODES)

    alike = grouped(FORMATS, modes_of)
    return "; ".join(f"{_listed(own, FORMATS)} {modes}" for modes, own in alike.items() if modes)


def _listed(names: list[str], every: Sequence[str] | Mapping[str, object]) -> str:
    return _EVERY if names == list(every) else ",".join(names)


def read_ran(words: Sequence[str]) -> Ran:
    if not (found := _LINE.fullmatch(" ".join(words))):
        raise UsageError(
            "write 'ran BACKEND-IMPL-DEVICE in float32,float64 value,reverse for OP...'"
        )
    backend, head, device, compiled, settings, ops = found.groups()
    choose("device", device, DEVICES)
    return {
        CellKey(
            op, backend, head + (colon and ".") + variant, device, dtype, mode, bool(compiled)
        ): n
        for dtype, mode, n in _read_settings(settings)
        for op, colon, variant in (word.partition(":") for word in ops.split())
    }


def _read_settings(text: str) -> Iterator[tuple[str, str, int | None]]:
    for part in text.split(";"):
        dtypes, _, modes = re.sub(" ?, ?", ",", part.strip()).partition(" ")
        for word in MODES if modes == _EVERY else modes.split(","):
            mode, count = found.groups() if (found := _MODE.fullmatch(word)) else (word, None)
            left_out = None if count == "?" else int(count or 0)
            for dtype in FORMATS if dtypes == _EVERY else dtypes.split(","):
                yield choose("dtype", dtype, FORMATS), choose("mode", mode, MODES), left_out
