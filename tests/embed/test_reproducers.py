"""A finding's reproducer stands alone, and prints the numbers that the finding claims."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_a_safe_op_without_its_guard_fails_the_run(folder):
    for part in ("gradharness", "specs"):
        shutil.copytree(ROOT / part, folder.path / "copy" / part)
    folder.env["PYTHONPATH"] = os.fspath(folder.path / "copy")
    formulas = "copy/gradharness/safe/_formulas/powers.py"
    guarded, source = "xp.where(root <= 0, 0, 0.5 / root)", folder.read(formulas)
    assert guarded in source
    folder.write(formulas, source.replace(guarded, "0.5 / root"))

    run = "gradharness run --backend torch --op sqrt --impl safe --dtype float32 --mode reverse"
    (cell,) = folder.results(f"{run} --device cpu", status=1)["cells"]
    (finding,) = (finding for finding in cell["findings"] if finding["outcome"] == "hazard")
    assert (finding["inputs"], finding["got"]) == ({"x": "0.0"}, "inf")
    # Here the function under test is itself a part of gradharness.
    assert folder.reproduce(finding, without_harness=False) == (["inf"], ["inf"])


def test_a_users_function_and_a_native_op_are_reproduced_without_the_harness(autograd_user):
    source = "import autograd.numpy as np\nf = lambda y, x: np.arctan2(y, x) + 1e-2 * x * x"
    autograd_user.write("my angles.py", source)
    check = "gradharness check 'my angles.py:f' --spec atan2 --where 'x == 3 and y == 4'"
    run = "gradharness run --backend autograd --op sinc --impl native"
    for command in (f"{check} --mode second --mode forward", f"{run} --mode value --mode reverse"):
        for cell in autograd_user.results(f"{command} --dtype float32 --device cpu", 1)["cells"]:
            printed, claimed = autograd_user.reproduce(cell["findings"][0])
            assert printed == claimed
