"""SciPy's minimiser on JAX's gradient, with a first step that leaves the domain."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

value_and_slope = jax.value_and_grad(lambda x: jnp.sum(9 * x - jnp.sqrt(x)))


def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
    value, slope = value_and_slope(x)
    return (float(value), np.array(slope, float)) if np.isfinite(value) else (1e3, -np.ones(2))


print(minimize(objective, [0.3, 0.2], jac=True).fun)
