"""Each faulty function is found for its own fault, and its correct twin passes."""

import os

import pytest

import gradharness
from benchmarks.pairs import pairs_of
from tests.realsize.checking import faults_in

# What the first finding says.
TORCH = {
    "weight_gets_none": "gradient of weight",
    "weight_of_ones_hides_its_factor": "at random values",
    "row_term_spread_over_columns": "at the example",
    "constant_off_by_a_thousandth": "at the example",
    "bias_takes_the_first_row": "x of shape (2, 1)",
    "partial_block_dropped": "x of shape (1, 24)",
    "carried_state_of_a_short_chunk": "gradient of y",
    "cotangent_read_as_contiguous": "cotangent that is transposed",
    "input_read_as_contiguous": "x and y transposed",
    "expanded_cotangent_read_by_rows": "cotangent that is expanded",
    "reshape_taken_for_a_copy": "cotangent that is transposed",
    "gradient_written_with_the_inputs_strides": "transposed",
    "rows_past_the_last_sequence": "gradient of x[29, 0], at the example",
    "sum_divided_as_a_mean": "x of shape (2, ",
    "cotangent_viewed": "backward pass raises RuntimeError: view",
    "gather_overwrites": "repeated indices",
    "rows_scaled_by_the_first_cotangent": "at the example",
    "mean_counts_ignored_labels": "labels ignored",
    "masked_rows_get_a_gradient": "gradient of x[3, 11,",
    "saved_logits_overwritten": "backward pass writes over x",
    "cotangent_overwritten": "writes over its cotangent",
    "input_overwritten": "forward pass writes over x",
    "checkpoint_draws_anew": "at the example",
    "own_checkpoint_draws_anew": "Recompute.backward",
    "truncated_rows_never_written": "x[32, 0], with x of shape (33, 1): got nan, expected 0",
    "weight_summed_in_bfloat16": "a sum in half precision",
    "compiled_pooling": "the compiled gradient differs from the eager one",
    "scatter_product": "the tangent of result",
    "cumprod_divides_by_its_input": "a 0 in x",
    "distance_of_equal_rows": "equal rows in x and y",
    "entropy_under_a_mask": "masked by -inf",
    "tie_pays_both": "shares do not add up",
    "second_result_needs_the_first": "result[1] alone",
    "spectrum_forgets_to_conjugate": "Rule.backward",
    "inside_a_dataclass": "gradient of own.log_scale",
    "under_autocast": "Rule.backward",
    "forward_in_numpy": "99], at the example",
    "custom_op_in_float32": "softcap_True.backward",
    "scale_leaves_as_a_number": "(truth: differences)",
}
JAX = {
    "shared_heads_not_summed": "q of shape (2, 1, 1)",
    "softplus_slope": "softplus.jvp",
    "lookup_sets": "repeated indices",
    "token_weights_outside_the_sum": "params['w']",
    "scan_over_whole_chunks": "got 0",
    "another_key_in_backward": "at the example",
    "carry_in_bfloat16": "a sum in half precision",
    "norm_of_a_zero_row": "sqrt at",
    "linen_weight": "['params']['scale']",
    "nnx_weight": "gradient of scale",
    "equinox_weight": "gradient of scale",
    "around_a_callback": "(truth: differences)",
    "pallas_grid_rounded_down": "gradient of x[8,",
}
WARP = {
    "buffers_swapped": "and then overwritten by launch 3 (sine at",
    "updated_in_place": "x is read by launch 1 (sine at",
    "total_of_a_dynamic_loop": "gradient of scale[0]",
    "scratch_without_a_gradient": "has no requires_grad=True",
    "custom_adjoint": "cube.grad at",
    "length_of_a_zero_vector": "a row of zeros in v",
}
TRITON = {
    "term_left_out": "SwiGLU.backward",
    "grid_rounded_down": "got 0",
    "cotangent_by_its_pointer": "cotangent that is transposed",
    "gradients_in_the_inputs_memory": "backward pass writes over x",
}
NEEDS = {"linen_weight": "flax", "nnx_weight": "flax", "equinox_weight": "equinox"}
SLOW = {"compiled_pooling", "carried_state_of_a_short_chunk", *JAX} - {"around_a_callback"}
CASES = [
    pytest.param(
        family, name, words, id=f"{family}-{name}", marks=[pytest.mark.slow] if name in SLOW else []
    )
    for family, table in {"torch": TORCH, "jax": JAX, "warp": WARP, "triton": TRITON}.items()
    for name, words in table.items()
]


@pytest.mark.parametrize(("family", "name", "words"), CASES)
@pytest.mark.slow
def test_a_fault_is_found_and_its_twin_passes(family, name, words):
    if family == "triton" and os.environ.get("TRITON_INTERPRET") != "1":
        pytest.skip("`tox -e triton` runs it")
    pytest.importorskip(NEEDS.get(name, family))
    make = pairs_of(f"of_{family}")[name].make
    sound, faulty = make(False), make(True)
    assert not faults_in(gradharness.assert_conforms(sound.function, like=sound.like, examples=0))
    with pytest.raises(AssertionError) as failure:
        gradharness.assert_conforms(faulty.function, like=faulty.like, examples=0)
    assert words in "\n".join(str(failure.value).splitlines()[:3])
