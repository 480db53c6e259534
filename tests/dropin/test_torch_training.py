import pytest

pytest.importorskip("torch")
pytest.importorskip("psutil")

from benchmarks.transformer import Size, both


def test_a_transformer_trains_to_the_same_loss_as_with_torchs_ops():
    size = Size(layers=1, width=32, heads=2, tokens=16, length=8, batch=8)
    ours, native = ([training.step() for _ in range(40)] for training in both(size))
    assert native[-1] < 0.9 * native[0]
    assert ours == pytest.approx(native, rel=1e-5)
