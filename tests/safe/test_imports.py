import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FRAMEWORKS = ("torch", "jax", "warp")
NOWHERE = {"eigh", "svd", "qr", "matrix_exp"}
NOT_IN_WARP = {
    *("erfcx", "ndtr", "ndtri", "log_ndtr", "lgamma", "digamma", "i0", "i0e", "i1", "i1e"),
    *(
        "betaln",
        "betainc",
        "gammainc",
        "gammaincc",
        "polygamma",
        "cdist",
        "cumprod",
        "logcumsumexp",
    ),
    *(f"complex_{name}" for name in "abs angle sign sqrt log exp pow divide".split()),  # noqa: SIM905
}

PROBE = """
import json, sys
import gradharness.safe.{0} as safe
public = [name for name in vars(safe) if not name.startswith("_")]
print(json.dumps([list(sys.modules), safe.__all__, public]))
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_safe_module_offers_the_specified_ops_and_imports_only_its_framework(framework):
    if find_spec(framework) is None:
        pytest.skip(f"{framework} is not installed")
    command = [sys.executable, "-c", PROBE.format(framework)]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    modules, exported, public = json.loads(output.splitlines()[-1])

    assert {*FRAMEWORKS, "mpmath", "hypothesis"} & set(modules) == {framework}
    ours = {name.split(".")[1] for name in modules if name.startswith("gradharness.")}
    assert ours == {"safe"}
    specified = {path.stem for path in (ROOT / "specs").glob("*.toml")} - NOWHERE
    assert (
        set(exported) == set(public) == specified - (NOT_IN_WARP if framework == "warp" else set())
    )
