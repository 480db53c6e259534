"""The arrays of a step in a file, for a script that replays it and needs nothing of ours."""

from collections.abc import Mapping
from io import BytesIO

import numpy as np

from gradharness.paths import shown_place
from gradharness.record.model import Array
from gradharness.record.sites import Site

LOADING = """\
FOLDER = Path(__file__).parent
load = np.load(FOLDER / "step.npz").get
"""


def array_file(arrays: Mapping[str, Array]) -> bytes:
    """numpy's format has no bfloat16, so that is kept as the float32 that holds it."""
    plain = {
        k: x.astype(np.float32) if x.dtype.name == "bfloat16" else x for k, x in arrays.items()
    }
    np.savez(file := BytesIO(), **plain)
    return file.getvalue()


def place_comment(site: Site) -> str:
    words = [shown_place(site.file, site.line) if site.file else "", site.module]
    return "# " + " ".join(" ".join(words).split())
