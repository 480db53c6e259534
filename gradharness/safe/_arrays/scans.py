"""Running products and running logsumexps, in memory that grows as the length."""

from collections.abc import Callable

from gradharness.safe._arrays.interface import Array, Arrays
from gradharness.safe._arrays.scaling import balanced, ldexp


def cumprod(xp: Arrays, v: Array) -> Array:
    """No running product is lost to the overflow or the underflow of an earlier one."""
    np, fixed = xp.np, xp.detach(v)
    steps, sums = balanced(xp, v)
    near_one = np.cumprod(ldexp(xp, v, -steps), -1)
    limit = 960 if np.finfo(v.dtype).bits == 64 else 96
    held = xp.detach(near_one)
    result = ldexp(xp, np.where(abs(sums) <= limit, near_one, held), sums)
    # Beyond the limit a cotangent would leave the range before it is divided by an entry.
    is_ordinary = (fixed != 0) & np.isfinite(fixed)
    change = np.where(is_ordinary, v, 0) - np.where(is_ordinary, fixed, 0)
    shares = change / np.where(is_ordinary, ldexp(xp, fixed, -steps), 1)
    held = np.where(np.isfinite(held), held, 0)
    for shift in (-2 * limit, 2 * limit):
        moving = held * np.cumsum(ldexp(xp, shares, shift - steps), -1)
        is_beyond = sums > limit if shift > 0 else sums < -limit
        result = result + ldexp(
            xp, np.where(is_beyond, moving, 0), np.clip(sums - shift, None, limit)
        )
    return result


def running(xp: Arrays, join: Callable[[Array, Array], Array], v: Array) -> Array:
    """Joining neighbours halves the length, and gives the results at the odd places."""
    np, pairs = xp.np, v.shape[-1] // 2
    if not pairs:
        return v
    even, odd = v[..., ::2], v[..., 1::2]
    at_odd = running(xp, join, join(even[..., :pairs], odd))
    later = [join(at_odd[..., : even.shape[-1] - 1], even[..., 1:])] if even.shape[-1] > 1 else []
    at_even = np.concatenate([even[..., :1], *later], -1)
    woven = np.stack([at_even[..., :pairs], at_odd], -1).reshape(*v.shape[:-1], 2 * pairs)
    return np.concatenate([woven, at_even[..., pairs:]], -1)
