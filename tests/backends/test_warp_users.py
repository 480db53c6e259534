import inspect
from pathlib import Path
from typing import Any

import pytest

from gradharness.backends.base import BadResult, NotRun

wp = pytest.importorskip("warp")


@pytest.fixture
def bench(bench_for):
    return bench_for("warp")


@wp.func
def scaled(x: float, offset: float = 1.0, gain: float = 1.0):
    return gain * x * x + offset


@wp.func
def stretched(v: Any):
    return v * v[0]


@wp.func
def outer(v: wp.vec2):
    return wp.outer(v, wp.cw_mul(v, v))


@wp.func
def real_part(r: wp.quat):
    return (r * r)[3]


@wp.func
def narrowed(x: Any):
    return wp.float32(x)


@wp.func
def misspelt(x: float):
    return wp.sqr(x)


def test_a_concrete_function_runs_in_its_own_dtype_only(bench):
    mine, point = bench.adopt(scaled), {"args": {"x": [3]}, "params": {"gain": 5.0}}
    bench.expect([[46]], mine, "value", **point)
    bench.expect([[[30]]], mine, "reverse", **point)
    with pytest.raises(NotRun, match="compiles in float32 but not in float64"):
        bench.run(mine, "reverse", dtype="float64", **point)
    with pytest.raises(NotRun, match="jets"):
        bench.run(mine, "forward", **point)


@pytest.mark.slow
def test_a_generic_function_runs_on_jets(bench, assert_reproduced):
    preamble = f"from typing import Any\nimport warp as wp\n{inspect.getsource(stretched)}"
    mine = bench.adopt(stretched, "stretched", preamble)
    point = {"args": {"v": [[2, 3]]}, "dtype": "float64", "result_shape": (2,)}
    # (a², ab)
    bench.expect([[[4, 0], [3, 2]]], mine, "reverse", **point)
    bench.expect([[[4, 0], [3, 2]]], mine, "forward", **point)
    bench.expect([[[[2, 0], [0, 0]], [[0, 1], [1, 0]]]], mine, "second", **point)
    assert_reproduced(bench.backend, [bench.call(mine, "reverse", **point)])


def test_a_matrix_result(bench):
    mine = bench.adopt(outer)
    assert mine.lengths == (2,)
    jacobian = [[[12, 0], [9, 12], [12, 4], [0, 27]]]
    bench.expect(jacobian, mine, "reverse", {"v": [[2, 3]]}, result_shape=(2, 2))


def test_four_numbers_become_the_quaternion_that_a_function_asks_for(bench):
    bench.expect([[[-2, -4, -6, 8]]], bench.adopt(real_part), "reverse", {"v": [[1, 2, 3, 4]]})


def test_a_builtin_in_a_closure_is_not_mistaken_for_another(bench):
    def factory(builtin):
        @wp.func
        def applied(x: float):
            return builtin(x)

        return applied

    bench.expect([[[0.25]]], bench.adopt(factory(wp.sqrt)), "reverse", {"x": [4]})
    bench.expect([[[0.125]]], bench.adopt(factory(wp.log)), "reverse", {"x": [8]})


def test_wrong_shapes_and_dtypes_are_refused(bench):
    with pytest.raises(BadResult, match="wrong shape"):
        bench.run(bench.adopt(stretched), "value", {"v": [[1, 2, 3]]})
    with pytest.raises(BadResult, match="wrong shape"):
        bench.run(bench.adopt(stretched), "value", {"v": [[1, 2, 3]]}, result_shape=(2,))
    with pytest.raises(BadResult, match="wrong dtype"):
        bench.run(bench.adopt(narrowed), "value", {"x": [1]}, "float64")


def test_a_function_that_never_compiles_is_an_error(bench):
    with pytest.raises(Exception, match="sqr") as caught:
        bench.run(bench.adopt(misspelt), "value", {"x": [1]})
    assert not isinstance(caught.value, NotRun)
    with pytest.raises(TypeError, match=r"@wp\.func"):
        bench.run(bench.adopt(lambda x: x), "value", {"x": [1]})


def test_an_edited_header_gets_a_kernel_cache_of_its_own(tmp_path, monkeypatch):
    from gradharness.frameworks.warp.backend import _build_digest

    assert list(Path(wp.__file__).parent.glob("native/builtin.h"))
    header = tmp_path / "native" / "builtin.h"
    header.parent.mkdir()
    monkeypatch.setattr(wp, "__file__", str(tmp_path / "__init__.py"))
    header.write_text("T(1) - ret*ret")
    before = _build_digest()
    header.write_text("T(2) - ret*ret")
    assert _build_digest() != before


def test_warps_settings_are_left_as_they_were(bench, capfd):
    before = wp.config.kernel_cache_dir, wp.config.log_level
    bench.expect([[10]], bench.adopt(scaled), "value", {"x": [3]})
    assert (wp.config.kernel_cache_dir, wp.config.log_level) == before
    assert capfd.readouterr().out == ""
