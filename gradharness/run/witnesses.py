"""Reproducers for findings at real size: writing one, and running it."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gradharness.backends.base import Implementation
from gradharness.blame.culprit import quietly
from gradharness.errors import describe
from gradharness.files import cache_directory, write_atomically
from gradharness.realsize.drawing import cotangents_for
from gradharness.realsize.forward import tangents_for
from gradharness.realsize.numbers import wide
from gradharness.realsize.recipe import Recipe
from gradharness.realsize.subject import Draw, Request, Role, Subject
from gradharness.recording import recorder_of
from gradharness.run.quoting import path_in_script, quote
from gradharness.run.target import adopt_function

_MOST_INLINE = 200_000  # characters; a longer setting goes to a file of its own
_MOST_NUMBERS = 1 << 26


class Witnesses:
    def __init__(
        self,
        subject: Subject,
        request: Request,
        user: Implementation,
        backend: str,
        out: Path | None,
    ) -> None:
        self._subject, self._request, self._user = subject, request, user
        self._backend, self._out = backend, out
        self._latest: tuple[Draw | None, str] = None, ""

    def script(self, draw: Draw, shown: dict[str, Any]) -> str:
        if sum(x.size for x in draw.arrays.values()) > _MOST_NUMBERS:
            return (
                f"# Its arrays are too large to keep. Run the check again with seed {draw.seed}.\n"
            )
        if self._latest[0] is not draw:
            self._latest = draw, self._setting(draw)
        subject = self._subject
        keywords = {
            "backend": self._backend,
            "names": list(self._request.names),
            "wrt": [leaf.name for leaf in subject.moving],
            "compiled": self._request.compiled,
            "seed": draw.seed,
            "layouts": dict(draw.layouts),
            "cotangent_layout": draw.cotangent_layout,
        }
        listed = "".join(f"    {name}={x!r},\n" for name, x in (keywords | shown).items())
        return f"{self._latest[1]}\ngradharness.reproduce(\n    checked,\n    *arrays,\n{listed})\n"

    def _setting(self, draw: Draw) -> str:
        leaves = self._subject.leaves
        owned = {
            k: np.asarray(x) for k, x in draw.arrays.items() if leaves[k].role is not Role.ARGUMENT
        }
        source, preamble = quote(
            (self._subject.arguments(replace(draw, layouts={})), owned), "arrays"
        )
        user = self._user
        text = "\n".join(
            [user.preamble, f"checked = {user.source}", preamble, f"arrays = {source}", ""]
        )
        if len(text) <= _MOST_INLINE:
            return f"import gradharness\n\n{text}"
        name = hashlib.sha256(text.encode()).hexdigest()[:16]
        write_atomically(
            file := (self._out or cache_directory()) / "witnesses" / f"{name}.py", text
        )
        return (
            "import os\nimport runpy\n\nimport gradharness\n\n"
            f"setting = runpy.run_path({path_in_script(file)})\n"
            'checked, arrays = setting["checked"], setting["arrays"]\n'
        )


def reproduce(
    function: Callable[..., Any],
    like: tuple[Any, ...],
    owned: dict[str, Any],
    *,
    backend: str,
    names: list[str],
    wrt: list[str],
    compiled: bool,
    seed: int,
    layouts: dict[str, str],
    cotangent_layout: str,
    mode: str,
    array: str,
    index: int | None,
    again: bool,
    cotangent: str,
    result: int | None,
) -> None:
    """Make the call of a finding's recipe, and print the number or the fault that it reported."""
    adopted = adopt_function(function, "", backend)[1].function
    request = Request(
        getattr(adopted, "function", adopted), like, tuple(names), tuple(wrt), compiled
    )
    subject = (recorder := recorder_of(backend)) and recorder.subject(request)
    assert subject
    arrays = {name: leaf.example for name, leaf in subject.leaves.items()} | owned
    recipe = Recipe(cotangent=cotangent, cotangent_layout=cotangent_layout, result=result)
    draw = Draw(arrays, cotangents_for(recipe, seed), seed, layouts, cotangent_layout, False)
    with quietly():
        if mode == "forward":
            numbers = subject.tangents(draw, tangents_for(subject, draw, {}))
        else:
            step = subject.step(draw, twice=True)
            for name, by in step.writes:
                print(f"the {by} pass wrote over {name}")
            if step.error and mode == "reverse":
                print(f"the backward pass raised {describe(step.error)}")
            gradients = {k: np.zeros(x.shape) for k, x in arrays.items()} | step.gradients
            numbers = step.values if mode == "value" else gradients | (step.second if again else {})
    if array in numbers:
        print(wide(numbers[array]) if index is None else wide(numbers[array].flat[index]).item())
