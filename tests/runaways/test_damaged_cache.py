import numpy as np
import pytest

from gradharness.store import Slot
from gradharness.sweep.journal import Journal
from gradharness.sweep.patterns import Span
from gradharness.sweep.tally import Tally


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADHARNESS_CACHE", str(tmp_path))


def damage(file):
    """Each cut and each flipped bit, within 300 bytes of an end."""
    sound = file.read_bytes()
    for place in (i for i in range(len(sound)) if min(i, len(sound) - i) < 300):
        yield file.write_bytes(sound[:place])
        for bit in range(8):
            yield file.write_bytes(
                sound[:place] + bytes([sound[place] ^ 1 << bit]) + sound[place + 1 :]
            )


def test_a_damaged_array_is_never_believed():
    rows, slot = np.arange(3000.0).reshape(-1, 3), Slot("test", (), "key")
    slot.save(rows)
    assert np.array_equal(slot.load(), rows)
    for _ in damage(slot.path):
        assert (loaded := slot.load()) is None or np.array_equal(loaded, rows)


def test_another_array_cannot_stand_in():
    one, other = Slot("test", (), 1), Slot("test", (), 2)
    other.save(np.zeros((1, 1)))
    other.path.rename(one.path)
    assert one.get(lambda: np.ones((1, 1))) == 1


def test_a_damaged_chunk_is_never_believed(tmp_path):
    journal, span = Journal("cell"), Span(0, 8)
    journal.write(span, Tally({"pass": 8}), {})
    assert journal.read(span).counts == {"pass": 8}
    for _ in damage(next(tmp_path.glob("sweeps/*/*"))):
        assert (tally := journal.read(span)) is None or tally.counts == {"pass": 8}


@pytest.mark.parametrize("backend", ["jax", "warp"])
@pytest.mark.slow
def test_damaged_compiled_code_is_compiled_again(python, tmp_path, backend):
    pytest.importorskip(backend)
    run = f"-m gradharness run --backend {backend} --op abs --impl native --dtype float32 "
    run += "--mode reverse --device cpu --examples 0"
    sound = python(run).stdout
    files = [x for x in (tmp_path / "cache" / backend).rglob("*") if x.is_file()]
    for file in (x for x in files if x.suffix != ".sha256"):
        file.write_bytes(bytes(x ^ (i % 50 == 9) for i, x in enumerate(file.read_bytes())))
    assert files and python(run).stdout == sound
