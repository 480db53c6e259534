"""The paths, signatures and imports of the torch drop-ins."""

import inspect
import pickle
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

import gradharness.dropin.torch.nn.functional as F  # noqa: E402
from gradharness import dropin  # noqa: E402
from gradharness.frameworks.torch.tables.native import NATIVE  # noqa: E402
from gradharness.safe import torch as safe  # noqa: E402

PATHS = [
    prefix + name
    for prefix in ("", "linalg.", "special.", "nn.functional.")
    for name in attrgetter(f"torch.{prefix}__all__")(dropin)
]
OURS = [p for p in PATHS if attrgetter(p)(dropin.torch) is not attrgetter(p)(torch)]


def test_every_native_twin_of_a_safe_op_has_a_dropin():
    offered = {
        *(f"torch.{path}" for path in PATHS),
        *(f"torch.distributions.{name}" for name in dropin.torch.distributions.__all__),
    }
    functions = [attrgetter(path.removeprefix("torch."))(torch) for path in offered]

    def calls_a_dropin(binding):
        binding = getattr(binding, "function", binding)
        if binding in functions:
            return True
        # A wrapper in the table: its names spell a path, as in ("F", "gelu").
        names = [{"F": "torch.nn.functional"}.get(n, n) for n in binding.__code__.co_names]
        spelled = {".".join(names[i : i + n]) for i in range(len(names)) for n in (2, 3)}
        return bool(spelled & offered)

    twins = [name for name in NATIVE if name.split(".")[0] in safe.__all__]
    assert len(twins) > 100
    assert [name for name in twins if not calls_a_dropin(NATIVE[name])] == []


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def test_where_torch_has_a_python_signature_it_is_ours():
    paths = [path for path in OURS if inspect.isfunction(attrgetter(path)(torch))]
    assert "nn.functional.cross_entropy" in paths
    for path in paths:
        assert parameters(attrgetter(path)(dropin.torch)) == parameters(attrgetter(path)(torch))


def test_a_builtins_keywords_are_ours():
    builtins = [path for path in OURS if inspect.isbuiltin(attrgetter(path)(torch))]
    assert "linalg.solve" in builtins
    for path in builtins:
        ours = inspect.signature(attrgetter(path)(dropin.torch)).parameters
        for schema in torch._C._jit_get_schemas_for_operator(
            f"aten::{attrgetter(path)(torch).__name__}"
        ):
            # The rest are TorchScript's overloads for plain numbers.
            if any(str(argument.type) == "Tensor" for argument in schema.arguments):
                names = {a.name for a in schema.arguments if not a.is_out} - {"self"}
                assert names <= set(ours), schema


def test_numpys_keywords_work_as_in_torch():
    x = torch.tensor([[1.0, 3.0], [2.0, 6.0]])
    assert dropin.torch.var(x=x, axis=1, keepdims=True).tolist() == [[2], [8]]


def test_any_other_name_is_torchs_own():
    assert F.linear is torch.nn.functional.linear
    assert dropin.torch.nn.Linear is torch.nn.Linear
    assert dropin.torch.linalg.eigh is torch.linalg.eigh
    assert dropin.torch.__version__ == torch.__version__
    assert "linear" in dir(F)
    assert "linear" not in F.__all__
    with pytest.raises(AttributeError, match="lgo"):
        dropin.torch.lgo  # noqa: B018


def test_dropins_pickle_by_name():
    for path in OURS:
        function = attrgetter(path)(dropin.torch)
        assert f"{function.__module__}.{function.__name__}" == f"gradharness.dropin.torch.{path}"
        assert pickle.loads(pickle.dumps(function)) is function


PROBE = """
import sys
from gradharness import dropin
assert "torch" not in sys.modules
dropin.torch.nn.functional.gelu
print(*sys.modules)
"""


def test_the_dropins_import_only_torch_and_the_safe_ops():
    command, root = [sys.executable, "-c", PROBE], Path(__file__).parents[2]
    modules = subprocess.check_output(command, cwd=root, text=True).split()
    assert not {"jax", "warp", "hypothesis", "mpmath", "torch._dynamo"} & set(modules)
    assert {m.split(".")[1] for m in modules if m.startswith("gradharness.")} == {"dropin", "safe"}
