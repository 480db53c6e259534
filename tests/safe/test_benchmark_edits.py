import inspect
import sys

from benchmarks.mutants import CORRECT, FAULTS
from gradharness.safe._formulas import ops_for


def test_each_edit_of_the_benchmark_still_finds_its_place_in_a_formula():
    ops = ops_for("torch")
    for edit in FAULTS + CORRECT:
        source = inspect.getsource(sys.modules[ops[edit.op].formula.__module__])
        assert source.count(edit.old) == 1, edit
