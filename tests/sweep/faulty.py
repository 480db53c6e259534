"""A backend and functions with faults planted in them, for the tests of the sweep."""

import os
import time
from pathlib import Path

import numpy as np

from gradharness.backends.base import Backend, Implementation

FAULT = np.float32(0.7234567)


def right(x):
    return 0.5 / np.sqrt(x.astype(np.float64))


def planted(x):
    return np.where(x == FAULT, 1.01, 1) * right(x)


def zero_from_two_to_nine(x):
    return np.where((x >= 2) & (x <= 9), 0, right(x))


def logged(x):
    """It notes each call, and dies, once, on the input that a file names."""
    folder = Path(os.environ["SWEEP_TEST_FOLDER"])
    with (folder / "calls").open("a") as calls:
        calls.write(f"{float(x[0])}\n")
    if (folder / "die").exists() and float((folder / "die").read_text()) in x:
        (folder / "die").unlink()
        os._exit(1)
    return zero_from_two_to_nine(x)


def raises(x):
    if (x == FAULT).any():
        raise ValueError("planted")
    return right(x)


def crashes(x):
    os._exit(3)


def hangs(x):
    time.sleep(600)


class Slopes(Backend):
    """Its functions are gradients of sqrt written in numpy, so it starts in no time."""

    name = "slopes"

    def version(self):
        return "1"

    def implementations(self):
        functions = (right, planted, zero_from_two_to_nine, logged, raises, crashes, hangs)
        return [Implementation("sqrt", f, f.__name__, "idiom") for f in functions]

    def evaluate(self, call):
        x = call.args["x"]
        with np.errstate(all="ignore"):
            ways = {"sound": right(x), "own": call.implementation.function(x)}
            return {way: got.astype(x.dtype).reshape(-1, 1, 1) for way, got in ways.items()}

    def reproducer(self, call, way, output, row):
        return f"print({way!r})"
