"""Arrays kept on disk, under a key that covers the code that computed them."""

import hashlib
import io
import itertools
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import mpmath
import numpy as np

from gradharness.errors import UsageError
from gradharness.files import cache_directory, write_atomically
from gradharness.floats import Floats

_PACKAGE = Path(__file__).resolve().parent
_MATHEMATICS = ("floats.py", "store.py", "exact/**/*.py")


@cache
def code_digest(patterns: tuple[str, ...]) -> str:
    digest = hashlib.sha256(mpmath.__version__.encode())
    for pattern in _MATHEMATICS + patterns:
        for path in sorted(_PACKAGE.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class Slot:
    """One array. A cache that is damaged or cannot be written only costs time."""

    def __init__(self, shelf: str, code: tuple[str, ...], key: object) -> None:
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        self.path = cache_directory() / shelf / code_digest(code) / f"{name}.npz"

    def load(self) -> Floats | None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                # First, since numpy believes a damaged shape and stops short of the checksum.
                if archive.testzip():
                    return None
                with archive.open(f"{self.path.stem}.npy") as member:
                    return np.lib.format.read_array(member)
        except Exception:  # what a damaged header raises depends on the bit
            return None

    def save(self, rows: Floats) -> None:
        buffer = io.BytesIO()
        named: dict[str, Any] = {self.path.stem: rows}  # so that no other file can stand in
        np.savez(buffer, **named)
        with suppress(UsageError):
            write_atomically(self.path, buffer.getvalue())

    def get(self, compute: Callable[[], Floats]) -> Floats:
        rows = self.load()
        if rows is None:
            self.save(rows := compute())
        return rows


def row_keys(points: Floats) -> list[bytes]:
    """Each row's bits, so that -0 and +0 differ."""
    rows = np.ascontiguousarray(points, np.float64)
    return rows.view(f"V{8 * rows.shape[1]}").ravel().tolist()


class Memo:
    """The rows of numbers that one function gives for keys of n numbers, each computed once."""

    def __init__(self, slot: Slot | None, n: int, width: int) -> None:
        self._slot, self._n = slot, n
        stored = slot.load() if slot else None
        self._rows = (
            np.empty((0, n + width)) if stored is None else np.require(stored, None, ["C", "O"])
        )
        self._index = dict(zip(row_keys(self._rows[:, :n]), itertools.count()))
        self._saved = len(self._rows)

    def rows(self, keys: Floats, compute: Callable[[int], list[float]]) -> Floats:
        """`compute` is given the place of a key that is new."""
        bits = row_keys(keys)
        try:
            return self._known(bits)
        except KeyError:
            missing = {key: i for i, key in enumerate(bits) if key not in self._index}
        # Grown and filled in place, since the Jacobians may take most of the memory.
        self._rows.resize((len(self._index) + len(missing), self._rows.shape[1]), refcheck=False)
        for key, i in missing.items():
            row = self._rows[len(self._index)]
            row[: self._n], row[self._n :] = keys[i], compute(i)
            self._index[key] = len(self._index)
        return self._known(bits)

    def _known(self, bits: list[bytes]) -> Floats:
        places = np.fromiter(map(self._index.__getitem__, bits), np.intp, len(bits))
        return self._rows[places, self._n :]

    def save(self) -> None:
        if self._slot and len(self._index) > self._saved:
            self._saved = len(self._index)
            self._slot.save(self._rows[: self._saved])
