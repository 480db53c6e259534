import pytest

import gradharness


@pytest.fixture
def checked(tmp_path):
    """The one cell of a function against a bare spec, or against a built-in op."""

    def check(function, value, *args, more="", **options):
        spec = tmp_path / "mine.toml" if args else value
        if args:
            spec.write_text(f'name = "mine"\nargs = {list(args)}\nvalue = "{value}"\n{more}')
        defaults = {"backend": "torch", "dtype": "float32", "mode": "reverse", "examples": 0}
        (cell,) = gradharness.check(function, spec, device="cpu", **defaults | options).cells
        return cell

    return check
