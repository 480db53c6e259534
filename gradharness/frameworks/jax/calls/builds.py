"""The packages that hold XLA's compilers: jaxlib for the CPU, and a plugin for the GPU."""

import hashlib
import re
from importlib.metadata import Distribution, distributions

_BINARY = re.compile(r"\.(so|pyd|dylib),")


def gpu_packages() -> list[Distribution]:
    names = (f"jax-cuda{major}-{part}" for major in range(12, 20) for part in ("pjrt", "plugin"))
    return [package for name in names for package in distributions(name=name)]


def digest() -> str:
    """JAX keys its cache by program and version; a rebuilt XLA may keep its version."""
    packages = [*distributions(name="jaxlib"), *gpu_packages()]
    files = (line for each in packages for line in (each.read_text("RECORD") or "").splitlines())
    return hashlib.sha256(repr(sorted(filter(_BINARY.search, files))).encode()).hexdigest()[:16]
