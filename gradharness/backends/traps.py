"""Why each idiom breaks, and what to write instead. Both are the same in every framework."""

CLAMP_TO_ONE = "The clamp lets ±1 through, where the slope is infinite."
CLAMP_ROUNDS_TO_ONE = "Below float64, 1 - 1e-8 rounds to 1, so the clamp lets ±1 through."
CLAMP_IN_FLOAT32 = "The bound holds in float32, but in half precision 1 - 1e-7 rounds to 1."
SINC_GUARD = "The guard covers only 0. Near it the quotient rule cancels, and x² underflows."
ROOT_OF_SQUARES = "At 0 an infinite slope meets a zero. The squares also overflow and underflow."
SINGLE_WHERE = "The branch that is not selected is still differentiated, and 0 × ∞ is NaN."
EXP_OVERFLOWS = "exp overflows long before the result does, and ∞ / ∞ is NaN."
ONE_MINUS_EXP = "Near 0, exp(x) rounds to 1, and the difference loses every digit."
ZERO_TIMES_LOG = "At x = 0 and y = 0 it is 0 × ∞, which is NaN."
COSH_OVERFLOWS = "cosh overflows long before the result does, and rounds to 1 near 0."
SUM_OF_EXPS = "Both exponentials overflow, or both underflow, long before the result does."
SIGMOID_UNDERFLOWS = "The sigmoid underflows to 0, whose logarithm is -∞."
WARP_CLAMP = "Warp's acos clamps already, so this adds nothing, and hides a domain error."
DIVIDES_BY_LENGTH = "The zero vector gives 0 / 0, and the length overflows and underflows early."
ACOS_OF_COSINE = "For parallel vectors the slope of acos is infinite, and rounding can pass 1."
ROOT_OF_CROSS = "For parallel vectors it is the length of a zero vector, and the products overflow."
UNSHIFTED_EXPS = "The exponentials overflow, or all underflow, long before the result does."
ROOT_OF_VARIANCE = "For equal entries an infinite slope meets a zero. The squares also overflow."
DIVIDES_BY_ANGLE = "At the identity the axis is 0 / 0, and near it the derivatives cancel."
AXIS_AND_ANGLE = "The identity has no axis, so the guarded builtins give a Jacobian of 0 there."
ACOS_OF_W = "Near the identity w rounds to 1, which loses the angle and makes the axis 0 / 0."
WARP_ACOS_OF_COSINE = "The cosine of a small angle rounds to 1, which loses the angle."

# For each op that is finite at an end of its domain: the same op, finite just beyond that end too.
PAST_THE_END = {
    "acos": "safe.acos_clamped(x, 0.0)",
    "acosh": "safe.acosh(safe.maximum(x, 1.0))",
    "asin": "safe.asin(safe.clip(x, -1.0, 1.0))",
    "betainc": "safe.betainc(safe.clip(x, 0.0, 1.0), a, b)",
    "entr": "safe.entr(safe.relu(x))",
    "sqrt": "safe.sqrt(safe.relu(x))",
}
