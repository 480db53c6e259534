import runpy

import pytest
import torch

from tests.diagnosis.runs import Script
from tests.embed.conftest import autograd_user, folder, new_folder  # noqa: F401

PREAMBLES = {
    "torch": "import torch as np\nfrom gradharness.safe import torch as safe\narray = np.tensor",
    "jax": "import jax.numpy as np\nfrom gradharness.safe import jax as safe\narray = np.array",
}


@pytest.fixture(autouse=True)
def one_thread():
    """The steps are tiny, and other workers need the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(params=PREAMBLES)
def backend(request):
    return request.param


@pytest.fixture
def written(backend, tmp_path):
    """A function `f` of `x` in a file of its own, whose body starts on line 5, and `array`."""

    def write(*body):
        path = tmp_path / f"loss{len(list(tmp_path.iterdir()))}.py"
        lines = [*body[:-1], f"return {body[-1]}"]
        path.write_text(f"{PREAMBLES[backend]}\ndef f(x):\n    " + "\n    ".join(lines))
        scope = runpy.run_path(str(path))
        return scope["f"], scope["array"]

    return write


@pytest.fixture
def torch_script(tmp_path):
    return Script(tmp_path, "torch")


@pytest.fixture
def jax_script(tmp_path):
    return Script(tmp_path, "jax")


@pytest.fixture
def warp_script(tmp_path):
    return Script(tmp_path, "warp")
