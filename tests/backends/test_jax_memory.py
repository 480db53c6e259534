import sys

import numpy as np
import pytest

jax = pytest.importorskip("jax")
memory = pytest.importorskip("gradharness.frameworks.jax.calls.memory")


def test_only_new_programs_count_towards_the_limit(monkeypatch):
    """The count hangs on the name of one of JAX's events, which a release could change."""
    monkeypatch.setattr(memory, "_PROGRAMS_KEPT", 2)
    programs, double = memory.Programs(), jax.jit(lambda x: 2 * x)
    for size in (1, 2, 2, 1):
        double(np.ones(size, np.float32))
    assert not programs.are_too_many
    double(np.ones(3, np.float32))
    assert programs.are_too_many


@pytest.mark.skipif(sys.platform != "linux", reason="the resident size is read from /proc")
def test_a_worker_that_has_grown_drops_its_programs(monkeypatch):
    monkeypatch.setattr(memory, "_BYTES_KEPT", 50_000_000)
    programs = memory.Programs()
    assert not programs.are_too_many
    held = np.ones(100_000_000, np.uint8)
    assert programs.are_too_many
    del held
    assert not programs.are_too_many
