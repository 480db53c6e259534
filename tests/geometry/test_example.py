"""The scripts of docs/geometry.md print what the page says."""

import math
import re
import runpy
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "geometry.md"
SCRIPTS = re.findall(r"```python\n(import (\w+).*?)```", PAGE.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("framework", ["torch", "jax", "warp"])
def test_the_idiom_turns_nan_and_the_safe_op_converges(framework, tmp_path, capsys):
    pytest.importorskip(framework)
    (script,) = [text for text, imported in SCRIPTS if imported == framework]
    path = tmp_path / "fit_a_rotation.py"
    path.write_text(script, "utf-8")
    runpy.run_path(str(path), run_name="fit_a_rotation")
    printed = re.findall(r"^(?:nan|[-\d.]+)(?: \S+){2}$", capsys.readouterr().out, re.MULTILINE)
    third_of_a_turn = f"{2 * math.pi / 3 / math.sqrt(3):.4f}"
    assert printed == ["nan nan nan", " ".join([third_of_a_turn] * 3)]
    assert re.findall(r"^# (.*)", script, re.MULTILINE) == printed
