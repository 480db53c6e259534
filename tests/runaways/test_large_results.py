from dataclasses import asdict

import pytest

import gradharness
from gradharness.run import trial

torch = pytest.importorskip("torch")

QUICK = {"backend": "torch", "dtype": "float32", "device": "cpu"}


def never_called(*args):
    raise AssertionError


@pytest.mark.parametrize(
    ("args", "value", "mode"),
    [
        *((["v[64]"], "outer(v, v)", mode) for mode in ("reverse", "forward", "masked")),
        (["a[64]", "b[64]"], "outer(a, b)", "value"),
        (["a[8]", "b[8]", "c[8]", "d[8]"], "outer([*a, *b], [*c, *d])", "second"),
    ],
)
def test_too_many_numbers_are_refused_by_the_limit(write, args, value, mode):
    spec = write("big.toml", f'name = "big"\nargs = {args}\nvalue = "{value}"')
    with pytest.raises(gradharness.UsageError, match=f"{mode} mode needs .* the limit of"):
        gradharness.check(never_called, spec, mode=mode, **QUICK)


def test_a_narrow_range_brings_it_under_the_limit(write):
    spec = write("big.toml", 'name = "big"\nargs = ["v[64]"]\nvalue = "outer(v, v)"')
    options = {"where": "all(v == 0)", "mode": "masked", "examples": 0} | QUICK
    results = gradharness.check(lambda v: v[..., None] * v[..., None, :], spec, **options)
    assert results.cells[0].level == "strict"


@pytest.mark.parametrize(
    ("op", "function"),
    [("prod", lambda v: v.prod(-1)), ("norm", lambda v: (v * v).sum(-1).sqrt())],
)
def test_blocks_change_no_result(monkeypatch, op, function):
    whole = gradharness.check(function, op, examples=0, **QUICK)
    monkeypatch.setattr(trial, "_NUMBERS_IN_A_BLOCK", 100)
    parted = gradharness.check(function, op, examples=0, **QUICK)
    assert any(cell.findings for cell in whole.cells) and asdict(parted) == asdict(whole)
