"""The ops and the mode that a baseline may predate. It lists the ops that it has recorded."""

from gradharness.results.model import Cell
from gradharness.spec.catalogue import BUILT_IN

LATER_KINDS = ("ops", "scaled")

# Every baseline knows these, since the first release had them.
_FIRST_OPS = """
    abs acos acos_clamped acos_extrapolated acosh amax angle_between asin asinh atan atan2 atanh
    cbrt clip copysign cos cosh cosine_similarity digamma distance divide elu entr erf erfc
    erfcx erfinv exp exp2 expm1 floor fmod gelu gelu_tanh hardshrink hardsigmoid hardswish
    hardtanh huber hypot i0 i0e i1 i1e leaky_relu lgamma log log10 log1mexp log1p log2 log_cosh
    log_ndtr log_sigmoid logaddexp logit logsumexp maximum minimum mish ndtr ndtri norm norm_inf
    norm_l1 normalize pow prod quat_to_rotvec reciprocal rel_entr relu relu6 remainder
    rotvec_to_matrix rotvec_to_quat rsqrt selu sigmoid sign silu sin sinc sinh softmax softplus
    softplus_threshold softshrink softsign sqrt square std tan tanh xlog1py xlogy
"""


def _is_of_later_op(cell: Cell) -> bool:
    """A user's own function or spec is never new to the user."""
    is_built_in = cell.kind != "user" and (BUILT_IN / f"{cell.op}.toml").is_file()
    return is_built_in and cell.op not in _FIRST_OPS.split()


def later_kinds(cell: Cell) -> list[str]:
    """The `recorded BACKEND KIND OP...` lines that must name the cell's op."""
    return ["ops"] * _is_of_later_op(cell) + ["scaled"] * (cell.mode == "scaled")
