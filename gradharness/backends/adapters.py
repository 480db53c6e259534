"""Ops that take complex numbers or give factors, as functions from real arrays to one real array.

The adapter is text, so that a reproducer has it too. Parting a complex result into two real ones
leaves no room for a framework's convention of conjugates.
"""

from collections.abc import Mapping
from dataclasses import replace

from gradharness.backends.base import Implementation
from gradharness.backends.running import module_scope
from gradharness.backends.users import UserFunction

_ON_FACTORS = """
        result = function(*args, **params)
        if not isinstance(result, tuple | list):
            return result
"""
_BODIES = {
    "complex": """
        if args[0].dtype.itemsize < 4:
            raise NotImplementedError("there are no complex numbers of half precision")
        result = function(*({complex}(z[..., 0], z[..., 1]) for z in args), **params)
        if "complex" not in str(result.dtype):
            return result
        return {np}.stack([result.real, result.imag], -1)
""",
    "stacked": _ON_FACTORS + "        return {np}.stack(tuple(result), -1)\n",
    "product": _ON_FACTORS
    + """\
        product, *others = result
        for factor in others:  # a vector stands for a diagonal matrix
            is_diagonal = factor.ndim < product.ndim
            product = product * factor[..., None, :] if is_diagonal else product @ factor
        return product
""",
    "similarity": _ON_FACTORS
    + """\
        values, vectors = result
        return vectors * values[..., None, :] @ vectors.mT
""",
}
_ADAPTER = (
    "{imports}\n\ndef adapted(function):\n    def call(*args, **params):{body}    return call\n"
)


def adapted(
    implementation: Implementation, form: str, backend: str, words: Mapping[str, str]
) -> Implementation:
    """The words are the framework's own for `imports`, `np` and `complex`."""
    text = _ADAPTER.format(body=_BODIES[form].format(**words), **words)
    scope = module_scope(f"{__name__}._{backend}")
    exec(compile(text, "<gradharness adapter>", "exec"), scope)
    adapt, own = scope["adapted"], implementation.function
    assert callable(adapt)
    is_users = isinstance(own, UserFunction)
    return replace(
        implementation,
        function=replace(own, function=adapt(own.function)) if is_users else adapt(own),  # type: ignore
        source=f"adapted({implementation.source})",
        preamble=f"{implementation.preamble}\n{text}",
    )
